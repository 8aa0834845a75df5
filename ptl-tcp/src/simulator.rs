//! Two links, with the test as the network between them. It cuts the connection, or changes it, at each byte.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use rankwire_connect::{Records, noise};
use rankwire_ptl::conformance::{Frame, Recorder};
use rankwire_ptl::{FreeList, PeerId, Sink};

use crate::connection::Connection;
use crate::inbox::Receiving;
use crate::link::Link;
use crate::outbox::Sending;
use crate::replay::{Budget, Replay};
use crate::splice::Splicer;
use crate::stream::Stream;

const PEER: PeerId = PeerId(0);
const BUDGET: usize = 60_000;

/// Frames, each with whether it is lent.
type Script = [(Frame, bool)];

struct End {
    link: Link,
    sending: Sending,
    receiving: Receiving,
    sink: Recorder,
    budget: Budget,
    /// The network's end of its socket.
    tap: UnixStream,
    sent: usize,
}

fn connection(is_encrypted: bool) -> [(socket2::Socket, Records, UnixStream); 2] {
    let records = if is_encrypted { noise::pair().unwrap().map(Records::new) } else { Default::default() };
    records.map(|records| {
        let (socket, tap) = UnixStream::pair().unwrap();
        socket.set_nonblocking(true).and(tap.set_nonblocking(true)).unwrap();
        (socket.into(), records, tap)
    })
}

impl End {
    fn new((socket, records, tap): (socket2::Socket, Records, UnixStream)) -> Self {
        let (budget, mut sink) = (Budget::new(BUDGET), Recorder::default());
        sink.up(PEER);
        sink.placing = true;
        let stream = Stream::new(socket, records, Some(Replay::new(budget.clone())));
        Self {
            link: Link::new(stream, Connection::new(([127, 0, 0, 1], 1).into())),
            sending: Sending::new(FreeList::new(1, 1, 1), Splicer::Off),
            receiving: Receiving::new(FreeList::new(1, 1, 1)),
            sink,
            budget,
            tap,
            sent: 0,
        }
    }

    /// Sends the next frame if it can, and reads. Says whether the connection still works.
    fn step(&mut self, script: &Script) -> bool {
        if let Some((frame, is_lent)) = script.get(self.sent) {
            // The recorder overwrites a loan as it returns.
            let (token, memory) = (self.sink.token(), frame.payload.clone());
            let taken = if *is_lent {
                // SAFETY: the sink keeps the memory until its token returns.
                unsafe { self.link.lend((&frame.header, &memory), (token, false), &mut self.sending) }
                    .map(|lent| lent.is_some())
            } else {
                self.link.send((&frame.header, &memory), (true, 0), &mut self.sending)
            };
            if taken.unwrap() {
                self.sent += 1;
                is_lent.then(|| self.sink.expect_return(token, memory));
            }
        }
        let read = self.link.read(PEER, (&mut self.receiving, &mut self.sending.returned), &mut self.sink);
        let outcome = read.and(self.link.write(&mut self.sending));
        self.sending.returned.drain(..).for_each(|token| self.sink.returned(token, Ok(())));
        assert!(self.budget.used() <= 2 * BUDGET, "{} bytes are kept", self.budget.used());
        outcome.inspect_err(|error| assert!(self.link.can_heal(error), "{error}")).is_ok()
    }
}

/// What the network does after so many more bytes from end 0.
#[derive(Clone, Copy, Debug)]
enum Fault {
    Cut(usize),
    Change(usize),
}

/// Has both ends send the script, with one fault for each connection while they last. Gives the number that struck.
fn run(script: &Script, is_encrypted: bool, faults: &[Fault]) -> usize {
    let (mut ends, mut faults, mut struck) = (connection(is_encrypted).map(End::new), faults.iter(), 0);
    let (mut fault, mut carried, mut waiting) = (faults.next(), 0, [Vec::new(), Vec::new()]);
    for _ in 0..100_000 {
        let mut works = ends.each_mut().map(|end| end.step(script)) == [true; 2];
        let is_done = |end: &End| end.sink.frames(PEER).len() == script.len() && end.sink.outstanding() == 0;
        if ends.iter().all(is_done) {
            for end in &ends {
                assert!(end.sink.frames(PEER).iter().eq(script.iter().map(|(frame, _)| frame)), "{fault:?}");
            }
            return struck;
        }
        for from in 0..2 {
            let (start, bytes) = (waiting[from].len(), &mut waiting[from]);
            let _ = ends[from].tap.read_to_end(bytes);
            let new = carried..carried + bytes.len() - start;
            match fault.filter(|_| from == 0) {
                Some(Fault::Cut(at)) if new.contains(at) => {
                    bytes.truncate(start + at - carried);
                    works = false;
                }
                Some(Fault::Change(at)) if new.contains(at) => bytes[start + at - carried] ^= 1 << (at % 8),
                _ => {}
            }
            carried = if from == 0 { new.end } else { carried };
            bytes.drain(..ends[1 - from].tap.write(bytes).unwrap_or(0));
        }
        if !works {
            for (end, (socket, records, tap)) in ends.iter_mut().zip(connection(is_encrypted)) {
                // It reads what did arrive, and then writes to a connection that is gone.
                end.tap = tap;
                (0..3).take_while(|_| end.step(script)).count();
                end.link.stream.go_down();
                end.link.stream.resume(socket, records, &mut end.sending.writing);
            }
            (fault, carried, waiting, struck) = (faults.next(), 0, Default::default(), struck + 1);
        }
    }
    panic!("the links never finish after {fault:?}");
}

fn script(frames: &[(usize, bool)]) -> Vec<(Frame, bool)> {
    frames
        .iter()
        .enumerate()
        .map(|(number, &(len, is_lent))| (Frame::numbered(number, len), is_lent))
        .collect()
}

fn short_script() -> Vec<(Frame, bool)> {
    script(&[(8, false), (0, false), (90, true), (1030, false), (1, true), (33, false)])
}

#[test]
fn a_cut_at_any_byte_loses_and_doubles_nothing() {
    let script = short_script();
    for is_encrypted in [false, true] {
        // The second cut falls into the new connection's count, or into what is sent again.
        let cuts =
            (0..).take_while(|&at| run(&script, is_encrypted, &[Fault::Cut(at), Fault::Cut(at % 61)]) > 0);
        assert!(cuts.count() > 1300);
    }
}

#[test]
fn a_change_of_any_encrypted_byte_is_noticed_and_healed() {
    let script = short_script();
    let changes =
        (0..).take_while(|&at| run(&script, true, &[Fault::Change(at), Fault::Change(at % 61)]) > 0);
    assert!(changes.count() > 1400);
}

#[test]
fn long_frames_survive_many_cuts_within_the_budget() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let frame = |rng: &mut fastrand::Rng| match rng.u8(..3) {
            0 => (rng.usize(..200), false),
            1 => (rng.usize(..30_000), false),
            _ => (rng.usize(..300_000), true),
        };
        let script = script(&(0..30).map(|_| frame(&mut rng)).collect::<Vec<_>>());
        let faults: Vec<_> = (0..20).map(|_| Fault::Cut(rng.usize(..150_000))).collect();
        assert!(run(&script, seed % 2 == 0, &faults) > 3, "seed {seed}");
    }
}
