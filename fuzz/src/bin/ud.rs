//! The datagram transports: their protocol, and the TCP line beside it.

#[path = "../../../ptl-ud/src/lifeline/line.rs"]
mod line;
#[path = "../../../ptl-ud/src/medium.rs"]
mod medium;
#[allow(unused_imports)]
#[path = "../../../ptl-ud/src/protocol/mod.rs"]
mod protocol;

use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use line::{Line, Record, Step};
use protocol::{Flow, HEAD_LEN, Limits, Packet, Session, Tally};
use rankwire_fuzz::{CheckingSink, Counterpart, Input, Pair, Target};
use rankwire_ptl::PeerId;
use rankwire_ptl::handshake::Role;

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "ud-datagrams", heap_kib: 2048, run: datagrams },
        Target { name: "ud-line", heap_kib: 256, run: line },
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

fn line(mut input: Input) {
    static LISTENER: LazyLock<TcpListener> = LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, timeout, directory) = (LISTENER.local_addr().unwrap(), Duration::from_secs(30), Pair(0));
    let role = input.pick(&[Role::Dialler, Role::Acceptor]);
    let (mut line, theirs) = if role == Role::Dialler {
        let theirs = TcpStream::connect(address).unwrap();
        let (ours, from) = LISTENER.accept().unwrap();
        (Line::accepted(ours, from, timeout).unwrap(), theirs)
    } else {
        (Line::dial(&directory.other(), address, timeout).unwrap(), LISTENER.accept().unwrap().0)
    };
    // It is dropped first, and its reset leaves no port waiting.
    socket2::SockRef::from(&theirs).set_linger(Some(Duration::ZERO)).unwrap();
    theirs.set_nonblocking(true).and(theirs.set_nodelay(true)).unwrap();
    let mut counterpart = Counterpart::new(theirs, role, 0);
    while counterpart.speak(&mut input) {
        loop {
            match line.step(&directory) {
                Err(_) => return,
                Ok(None) => break,
                Ok(Some(Step::Connected | Step::Other)) => {}
                Ok(Some(step)) => {
                    assert!(counterpart.proved);
                    if matches!(step, Step::Applied(_)) {
                        let _ = line.send(Record::Accept);
                    }
                }
            }
        }
    }
}
