//! The datagram transports: their protocol, and the lifeline beside it.

#[path = "../../../ptl-ud/src/lifeline.rs"]
mod lifeline;
#[path = "../../../ptl-ud/src/medium.rs"]
mod medium;
#[allow(unused_imports)]
#[path = "../../../ptl-ud/src/protocol/mod.rs"]
mod protocol;

use std::time::{Duration, Instant};

use lifeline::{Event, Lifelines};
use protocol::{Flow, HEAD_LEN, Limits, Packet, Session, Tally};
use rankwire_fuzz::{CheckingSink, Input, Pair, Target};
use rankwire_ptl::PeerId;

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "ud-datagrams", heap_kib: 2048, run: datagrams },
        Target { name: "ud-lifeline", heap_kib: 256, run: lifeline },
    ]);
}

/// A session that sends, while it gets datagrams whose counters are mostly near the true ones.
fn datagrams(mut input: Input) {
    let ours = Limits { mtu: 1500, segments: 512, bytes: 64 << 10 };
    let [mtu, segments, bytes] = [(); 3].map(|()| input.number() as u32);
    let path = ours.shared_with(Limits { mtu, segments, bytes });
    let flow = Flow { tag: 0, first: input.number() as u32 };
    let mut session = Session::new(PeerId(1), flow, flow, path, ours);
    let (mut now, mut tally, mut sink) = (Instant::now(), Tally::default(), CheckingSink::default());
    while let Some(step) = input.step(8) {
        match step {
            0 => _ = session.push(&[0; 16], &vec![0; input.number() as usize % 20_000], &mut tally),
            1 => {
                while let Some(transmit) = session.poll_transmit(now, &mut tally) {
                    assert!(session.parts(&transmit).concat().len() <= path.mtu as usize);
                    if input.flag() {
                        session.take_back(&transmit);
                        break;
                    }
                }
            }
            2 => {
                now += Duration::from_micros(input.number() % (1 << 32));
                session.handle_timeout(now, &mut tally);
            }
            3 => _ = (session.shrink(), session.deadline(), session.hasten_ack()),
            _ => {
                let mut datagram = vec![0; HEAD_LEN];
                for counter in datagram[8..].chunks_exact_mut(4) {
                    counter.copy_from_slice(&flow.first.wrapping_add(input.number() as u32).to_le_bytes());
                }
                datagram[HEAD_LEN - 1] = input.byte() % 5;
                datagram.extend(input.chunk());
                let packet = Packet::parse(if step == 4 { input.chunk() } else { &datagram });
                if packet
                    .is_some_and(|packet| session.handle_packet(now, &packet, &mut sink, &mut tally).is_err())
                {
                    break;
                }
            }
        }
    }
    session.remainder(now).iter().for_each(|transmit| _ = session.parts(transmit));
    sink.end(session.abandon());
}

fn lifeline(mut input: Input) {
    let (connector, counterpart) = Pair(0).dialled();
    let (mut lifelines, mut counterpart) = (Lifelines::new(connector, Duration::from_secs(30)), counterpart);
    while counterpart.speak(&mut input) {
        lifelines.connector.poll();
        while let Some(event) = lifelines.next_event() {
            assert!(counterpart.proved);
            if matches!(event, Event::Ended(..)) {
                return;
            }
        }
    }
}
