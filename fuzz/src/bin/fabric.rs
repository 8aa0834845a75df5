//! The libfabric transport: its side channel, and the window that orders its messages.

#[path = "../../../ptl-fabric/src/transport/side.rs"]
mod side;
#[path = "../../../ptl-fabric/src/transport/window.rs"]
mod window;

use std::time::Duration;

use rankwire_connect::{Channel, Event};
use rankwire_fuzz::{Input, Pair, Target};
use side::Record;
use window::{Prefix, Window};

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "fabric-side", heap_kib: 256, run: side },
        Target { name: "fabric-window", heap_kib: 512, run: window },
    ]);
}

fn side(mut input: Input) {
    let mut channel = None;
    let (mut connector, mut counterpart) = Pair(0).dialled();
    while counterpart.speak(&mut input) {
        connector.poll();
        while let Some(event) = connector.next_event() {
            if let Event::Up(up) = event {
                assert!(counterpart.proved);
                channel =
                    Channel::new(up.socket, up.peer.id, Duration::from_secs(30), &connector.reactor).ok();
            }
        }
        while let Some(Ok(Some(_))) = channel.as_mut().map(Record::receive) {}
    }
}

fn window(mut input: Input) {
    let mut window = Window::default();
    while let Some(step) = input.step(3) {
        if step == 0 && !window.is_full() {
            let prefix = window.send(Default::default(), input.number() as usize % (1 << 17));
            assert_eq!(Prefix::decode(&prefix.encode()), prefix);
            continue;
        }
        let (sequence, ack, frame) = (input.number() as u16, input.number() as u16, input.chunk());
        window.acknowledge(ack);
        if window.accept(sequence, frame.len()) {
            while window.next_kept().is_some() {}
        } else if window.keep(sequence, frame).is_err() {
            break;
        }
    }
}
