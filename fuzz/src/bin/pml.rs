//! A live PML, whose peers send any frames while its program makes any calls.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};

use rankwire_fuzz::{Guarded, Input, Pair, Target};
use rankwire_pml::{
    ActiveMessage, Breach, Buffer, Config, Context, Envelope, Failure, Handler, Mode, Pml, Port, Rank,
    RequestId, Tag,
};
use rankwire_ptl::{Arm, Error, Header, Module, Peer, PeerId, Placement, Profile, Sent, Sink, Token, Turn};

/// Rank 1 is in the job, and peer 2 is a program that connected later.
const PEERS: [PeerId; 2] = [PeerId(1), PeerId(2)];
const RAILS: usize = 2;
const MOST_STEPS: usize = 200;
const MOST_BYTES: usize = 5000;

fn main() {
    rankwire_fuzz::main(&[Target { name: "pml", heap_kib: 4096, run }]);
}

enum Event {
    Up,
    /// With `place`, the payload lands a turn after its header.
    Frame {
        header: Header,
        payload: Vec<u8>,
        place: bool,
    },
    Failure,
}

#[derive(Default)]
struct Link {
    events: VecDeque<Event>,
    landing: Option<(Placement, Vec<u8>)>,
    dialled: bool,
    up: bool,
    /// Whether the link ended in the middle of the landing.
    cut: bool,
    busy: bool,
}

impl Link {
    fn dial(&mut self) {
        if !std::mem::replace(&mut self.dialled, true) {
            // The peer's first credit follows.
            let header = (15u128 | 256 << 16).to_le_bytes();
            self.events.extend([Event::Up, Event::Frame { header, payload: Vec::new(), place: false }]);
        }
    }

    /// It may be dialled again.
    fn end(&mut self) {
        self.events.clear();
        (self.dialled, self.up, self.cut) = (false, false, self.landing.is_some());
    }

    fn deliver(&mut self, peer: PeerId, sink: &mut dyn Sink) {
        if let Some((placement, payload)) = self.landing.take() {
            // SAFETY: the placement has room for the payload.
            unsafe { placement.destination.copy_from(payload.as_ptr(), payload.len()) };
            sink.landed(placement.token, !std::mem::take(&mut self.cut));
        }
        while self.landing.is_none() {
            match self.events.pop_front() {
                None => return,
                Some(Event::Up) => {
                    self.up = true;
                    sink.up(peer);
                }
                Some(Event::Frame { header, payload, place }) => {
                    match place.then(|| sink.shelter(peer, &header, payload.len())).flatten() {
                        Some(placement) => self.landing = Some((placement, payload)),
                        None => _ = sink.frame(peer, &header, &payload),
                    }
                }
                Some(Event::Failure) => {
                    self.end();
                    sink.failed(peer, Error::new("the link ended"));
                }
            }
        }
    }
}

/// A rail's links, in the order of `PEERS`.
type Links = Arc<Mutex<[Link; 2]>>;

struct Scripted(Profile, Links);

// SAFETY: it borrows no payload, and reports each placement once.
unsafe impl Module for Scripted {
    fn profile(&self) -> &Profile {
        &self.0
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn reaches(&self, _: &Peer) -> Result<(), Error> {
        Ok(())
    }

    fn connect(&mut self, peer: &Arc<Peer>) {
        self.1.lock().unwrap()[peer.id.index() - 1].dial();
    }

    fn disconnect(&mut self, peer: PeerId) {
        self.1.lock().unwrap()[peer.index() - 1].end();
    }

    fn send(&mut self, peer: PeerId, _: &Header, payload: &[u8], _: bool) -> Sent {
        assert!(payload.len() <= self.0.max_payload());
        let link = &self.1.lock().unwrap()[peer.index() - 1];
        if link.up && !link.busy { Sent::Gone } else { Sent::Busy }
    }

    fn pages_from(&self, _: PeerId) -> Option<usize> {
        Some(300)
    }

    fn poll(&mut self, sink: &mut dyn Sink, _: bool) -> Turn {
        self.1.lock().unwrap().iter_mut().zip(PEERS).for_each(|(link, peer)| link.deliver(peer, sink));
        Turn { moved: true, pending: true }
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        unreachable!("nothing sleeps here")
    }

    fn arm(&mut self) -> Arm {
        Arm::Busy
    }
}

/// Lands all active messages in one place, and answers each.
struct Answerer(Guarded);

impl Default for Answerer {
    fn default() -> Self {
        Self(Guarded::new(MOST_BYTES / 2))
    }
}

// SAFETY: the memory lives as long as the handler.
unsafe impl Handler for Answerer {
    fn receive(
        &mut self,
        peer: PeerId,
        header: &[u8],
        bytes: &[u8],
        port: &mut Port<'_>,
    ) -> Result<(), Breach> {
        port.send(ActiveMessage { peer, header, hold: false }, bytes);
        Ok(())
    }

    fn place(&mut self, _: PeerId, _: &[u8], len: usize, is_whole: bool) -> Option<(Buffer, Token)> {
        (!is_whole || len <= MOST_BYTES / 2)
            .then(|| (Buffer::contiguous(self.0.start(), MOST_BYTES / 2), Token(0)))
    }

    fn ended(&mut self, _: Token, _: Result<(), Failure>, _: &mut Port<'_>) {}

    fn gone(&mut self, _: PeerId, _: &Failure, _: &mut Port<'_>) {}

    fn is_listening(&self) -> bool {
        true
    }
}

/// A handle that is likely to name a request.
fn handle(input: &mut Input) -> u64 {
    input.number() ^ RequestId::LOWEST_BITS ^ input.pick(&[0, 0, 1, 2, 0xc0]) << 24
}

/// Any frame, and most likely one that is well formed.
fn frame(input: &mut Input) -> Event {
    let kind = u64::from(input.byte() % 20);
    let (first, second) = match kind {
        15.. => (input.number() & 0xff_ffff, 0),
        ..=4 => (input.number(), input.number() << 32),
        _ => (handle(input), input.number()),
    };
    let mut header = (u128::from(kind | first << 8) | u128::from(second) << 64).to_le_bytes();
    if input.flag() {
        header.iter_mut().rev().zip(input.chunk()).for_each(|(byte, noise)| *byte ^= noise);
    }
    let mut payload = [handle(input), input.number()].map(u64::to_le_bytes).concat();
    payload.resize((input.number() as usize ^ 16) % MOST_BYTES, 0);
    Event::Frame { header, payload, place: input.flag() }
}

struct Program {
    // It comes first, so that it is dropped before the buffers.
    pml: Pml,
    buffers: Vec<Guarded>,
    requests: Vec<RequestId>,
}

impl Program {
    fn buffer(&mut self, input: &mut Input) -> Buffer {
        let len = input.number() as usize % MOST_BYTES;
        let mut memory = Guarded::new(len);
        let buffer = Buffer::contiguous(memory.start(), len);
        self.buffers.push(memory);
        buffer
    }

    fn start(&mut self, peer: PeerId, input: &mut Input) {
        let envelope = Envelope { context: Context(0), source: Rank(0), tag: Tag(input.pick(&[0, 1])) };
        let wildcards = Envelope { source: Rank::ANY, tag: Tag::ANY, ..envelope };
        let (from, pattern) = input.pick(&[(Some(peer), envelope), (None, wildcards)]);
        let (buffer, pml) = (self.buffer(input), &mut self.pml);
        // SAFETY: each buffer serves one request, and outlives the PML.
        self.requests.extend(unsafe {
            match input.byte() % 7 {
                0 => pml.send(peer, envelope, buffer, Mode::Prompt),
                1 => pml.send(peer, envelope, buffer, Mode::Synchronous),
                2 => Some(pml.receive(from, pattern, buffer)),
                3 => pml.with_handler(0, |_: &mut Answerer, port| {
                    port.lend(ActiveMessage { peer, header: &[1], hold: false }, buffer, Token(0));
                    None
                }),
                4 => Some(pml.claim(from, pattern)),
                5 => Some(pml.probe(from, pattern)),
                _ => Some(pml.close(Some(peer))),
            }
        });
    }

    fn end(&mut self, input: &mut Input) {
        let at = usize::from(input.byte()) % self.requests.len().max(1);
        let Some(&id) = self.requests.get(at) else { return };
        match input.byte() % 4 {
            0 => return self.pml.cancel(id),
            1 => self.pml.detach(id, None),
            2 => self.pml.forsake(id, None),
            _ => {
                let Some(outcome) = self.pml.take(id) else { return };
                if let Some(message) = outcome.message {
                    let buffer = self.buffer(input);
                    // SAFETY: the buffer serves one request, and outlives the PML.
                    self.requests.extend(unsafe { self.pml.receive_claimed(message, buffer) });
                }
            }
        }
        self.requests.remove(at);
    }
}

fn run(mut input: Input) {
    let config =
        Config { me: PeerId(0), job_size: 2, budget: input.pick(&[1 << 20, 20_000, 0]), has_referee: false };
    let (mut pml, rails) = (Pml::new(config, Arc::new(Pair(0))), <[Links; RAILS]>::default());
    for links in &rails {
        let mut profile = Profile::new("scripted", "rail", 1);
        (profile.eager_limit, profile.frag_size) = (256, 1000);
        assert!(pml.add_module(Box::new(Scripted(profile, links.clone()))).is_ok());
    }
    pml.with_handler(0, |_: &mut Answerer, _| ());
    let mut program = Program { pml, buffers: Vec::new(), requests: Vec::new() };
    for _ in 0..MOST_STEPS {
        let Some(choice) = input.step(u8::MAX).map(usize::from) else { break };
        let (peer, links) = (choice >> 7, &rails[choice >> 6 & 1]);
        match choice % 16 {
            0..=3 => program.start(PEERS[peer], &mut input),
            4 | 5 => program.end(&mut input),
            6 => links.lock().unwrap()[peer].busy ^= true,
            step => {
                let link = &mut links.lock().unwrap()[peer];
                link.dial();
                link.events.push_back(if step == 7 { Event::Failure } else { frame(&mut input) });
            }
        }
        if choice & 32 == 0 {
            program.pml.progress(u64::MAX, None);
        }
    }
    // Whatever the peers said, every request ends once their links have failed.
    program.requests.push(program.pml.close(None));
    for _ in 0..MOST_STEPS {
        for links in &rails {
            let mut links = links.lock().unwrap();
            links
                .iter_mut()
                .filter(|link| link.dialled)
                .for_each(|link| link.events.push_back(Event::Failure));
        }
        program.pml.progress(u64::MAX, None);
        program.requests.retain(|&id| program.pml.take(id).is_none());
        if program.requests.is_empty() {
            return;
        }
    }
    panic!("requests hang: {:?}", program.pml.requests());
}
