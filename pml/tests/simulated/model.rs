//! Random programs, checked against the plainest reading of MPI's matching rules.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use rankwire_pml::{Context, Envelope, Failure, Found, Mode, Outcome, Pml, Rank, RequestId, Tag};
use rankwire_ptl::PeerId;

use crate::memory::Memory;
use crate::network::{Net, Shape, settle};

struct Message {
    from: usize,
    envelope: Envelope,
    len: usize,
    synchronous: bool,
    send: Option<(RequestId, Memory)>,
    arrival: usize,
    was_matched: bool,
    received: bool,
}

struct Receive {
    rank: usize,
    pattern: Envelope,
    id: RequestId,
    memory: Memory,
    /// It is a claim, to be followed by a receive.
    claims: bool,
    /// What the model matched it with.
    message: Option<usize>,
}

struct Run {
    rng: Rng,
    net: Net,
    ranks: Vec<Pml>,
    messages: Vec<Message>,
    /// In the order they were posted.
    receives: Vec<Receive>,
    unexpected: Vec<Vec<usize>>,
    /// For each pair, the messages on their way, in the order they were sent.
    in_flight: BTreeMap<(usize, usize), VecDeque<usize>>,
    arrivals: usize,
}

fn take(pml: &mut Pml, id: RequestId) -> Option<Outcome> {
    let found = pml.take_found(id);
    let Some(Found { source, tag, len }) = found else { return pml.take(id) };
    Some(Outcome { source, tag, len, cancelled: false, message: None, failure: None })
}

impl Run {
    fn length(&mut self) -> usize {
        let limit = [1, 20, 400, 5000, 20_000][self.rng.usize(..5)];
        self.rng.usize(..limit)
    }

    fn send(&mut self, from: usize) {
        let (to, number, len) = (self.rng.usize(..self.ranks.len()), self.messages.len(), self.length());
        let (context, tag) = (Context(self.rng.u32(..2)), Tag(self.rng.i32(0..6)));
        let envelope = Envelope { context, source: Rank(from as i32), tag };
        let mode = [Mode::Prompt, Mode::Batched, Mode::Batched, Mode::Synchronous][self.rng.usize(..4)];
        let mut memory = Memory::message(number, len, self.rng.u8(..4) == 0);
        // SAFETY: the memory is kept until the request is done.
        let id = unsafe { self.ranks[from].send(PeerId(to as u32), envelope, memory.buffer(), mode) };
        let (synchronous, send) = (mode == Mode::Synchronous, id.map(|id| (id, memory)));
        assert!(!synchronous || send.is_some());
        self.messages.push(Message {
            from,
            envelope,
            len,
            synchronous,
            send,
            arrival: 0,
            was_matched: false,
            received: false,
        });
        if to == from {
            self.arrive(to, number)
        } else {
            self.in_flight.entry((from, to)).or_default().push_back(number)
        }
    }

    fn arrive(&mut self, rank: usize, number: usize) {
        self.arrivals += 1;
        self.messages[number].arrival = self.arrivals;
        self.offer(rank, number);
    }

    /// The oldest receive that matches takes the message.
    fn offer(&mut self, rank: usize, number: usize) {
        let message = &mut self.messages[number];
        let waits = |receive: &&mut Receive| {
            receive.rank == rank && receive.message.is_none() && receive.pattern.matches(&message.envelope)
        };
        if let Some(receive) = self.receives.iter_mut().find(waits) {
            receive.message = Some(number);
            message.was_matched = true;
        } else {
            self.unexpected[rank].push(number);
            self.unexpected[rank].sort_by_key(|&number| self.messages[number].arrival);
        }
    }

    fn pattern(&mut self) -> Envelope {
        let source =
            if self.rng.u8(..3) == 0 { Rank::ANY } else { Rank(self.rng.i32(0..self.ranks.len() as i32)) };
        let tag = if self.rng.u8(..4) == 0 { Tag::ANY } else { Tag(self.rng.i32(0..6)) };
        Envelope { context: Context(self.rng.u32(..2)), source, tag }
    }

    /// A receive takes the oldest message that matches.
    fn receive(&mut self, rank: usize, pattern: Envelope) {
        let at =
            self.unexpected[rank].iter().position(|&number| pattern.matches(&self.messages[number].envelope));
        let message = at.map(|at| self.unexpected[rank].remove(at));
        let peer = u32::try_from(pattern.source.0).ok().map(PeerId);
        let seen =
            self.ranks[rank].peek(peer, pattern).unwrap().map(|found| (found.source, found.tag, found.len));
        let expected = message.map(|number| &self.messages[number]);
        assert_eq!(
            seen,
            expected.map(|message| (message.envelope.source, message.envelope.tag, message.len))
        );
        message.inspect(|&number| self.messages[number].was_matched = true);

        let capacity = if self.rng.u8(..6) == 0 { self.length() } else { 20_000 };
        let (mut memory, claims) = (Memory::blank(capacity, self.rng.u8(..4) == 0), self.rng.u8(..6) == 0);
        let pml = &mut self.ranks[rank];
        let buffer = memory.buffer();
        let id = if claims {
            pml.claim(peer, pattern)
        } else {
            // SAFETY: the memory is kept until the request is done.
            unsafe { pml.receive(peer, pattern, buffer) }
        };
        self.receives.push(Receive { rank, pattern, id, memory, claims, message });
    }

    /// Drops a receive that has room for any message, so that its message can be put back whole.
    fn forsake(&mut self) {
        let at = self.rng.usize(..self.receives.len().max(1));
        if self.receives.get(at).is_some_and(|receive| receive.memory.len == 20_000) {
            let Receive { rank, id, memory, message, .. } = self.receives.remove(at);
            self.ranks[rank].forsake(id, Some(Box::new(memory)));
            message.inspect(|&number| self.offer(rank, number));
        }
    }

    fn cancel(&mut self, at: usize) {
        let Some(&Receive { rank, id, message, .. }) = self.receives.get(at) else { return };
        self.ranks[rank].cancel(id);
        if message.is_none() {
            assert!(self.ranks[rank].take(id).unwrap().cancelled);
            assert!(self.receives.remove(at).memory.holds(0, 0));
        }
    }

    /// Tells the model what has arrived, and checks every request that is done.
    fn check(&mut self) {
        for rank in 0..self.ranks.len() {
            let arrivals = std::mem::take(&mut self.net.lock().arrivals[rank]);
            for (from, envelope) in arrivals {
                let number = self.in_flight.get_mut(&(from as usize, rank)).unwrap().pop_front().unwrap();
                assert_eq!(envelope, self.messages[number].envelope, "a message overtook another");
                self.arrive(rank, number);
            }
        }
        for message in &mut self.messages {
            if let Some(outcome) =
                message.send.as_ref().and_then(|(id, _)| self.ranks[message.from].take(*id))
            {
                assert_eq!((outcome.failure, outcome.cancelled), (None, false));
                assert!(
                    !message.synchronous || message.was_matched,
                    "a synchronous send ended before its match"
                );
                message.send = None;
            }
        }
        self.receives.retain_mut(|receive| {
            let pml = &mut self.ranks[receive.rank];
            // Some are left a while, to be forsaken when they are done.
            let Some(outcome) = self.rng.bool().then(|| take(pml, receive.id)).flatten() else { return true };
            let number = receive.message.expect("a receive ended that matches nothing");
            let message = &mut self.messages[number];
            assert_eq!((outcome.source, outcome.tag), (message.envelope.source, message.envelope.tag));
            if std::mem::take(&mut receive.claims) {
                assert_eq!(outcome.len, message.len);
                // SAFETY: the memory is kept until the request is done.
                receive.id =
                    unsafe { pml.receive_claimed(outcome.message.unwrap(), receive.memory.buffer()) }
                        .unwrap();
                return true;
            }
            let (len, capacity) = (message.len, receive.memory.len);
            assert_eq!(
                outcome.failure,
                (len > capacity).then(|| Box::new(Failure::Truncated { len, capacity }))
            );
            assert_eq!(outcome.len, len.min(capacity));
            assert!(receive.memory.holds(number, outcome.len), "message {number} arrived damaged");
            assert!(!std::mem::replace(&mut message.received, true));
            false
        });
    }

    fn step(&mut self, send_weight: u8) {
        let rank = self.rng.usize(..self.ranks.len());
        match self.rng.u8(..20) {
            0..12 if self.rng.u8(..10) < send_weight => self.send(rank),
            0..12 => {
                let pattern = self.pattern();
                self.receive(rank, pattern);
            }
            12 => self.forsake(),
            13 => {
                let at = self.rng.usize(..=self.receives.len());
                self.cancel(at);
            }
            _ => _ = self.ranks[rank].progress(0, None),
        }
        self.check();
    }

    /// Receives all that is left, and closes.
    fn finish(mut self) {
        settle(&mut self.ranks);
        self.check();
        (0..self.receives.len()).rev().for_each(|at| self.cancel(at));
        for rank in 0..self.ranks.len() {
            while let Some(&number) = self.unexpected[rank].last() {
                self.receive(rank, Envelope { source: Rank::ANY, ..self.messages[number].envelope });
            }
        }
        for _ in 0..100 {
            settle(&mut self.ranks);
            self.check();
            if self.receives.is_empty() {
                break;
            }
        }
        self.check();
        assert!(self.messages.iter().all(|message| message.received && message.send.is_none()));
        let mut closes = Vec::new();
        for rank in 0..self.ranks.len() {
            assert!(self.ranks[rank].requests().is_empty());
            closes.push(self.ranks[rank].close(None));
            for _ in 0..self.rng.usize(..8) {
                let any = self.rng.usize(..self.ranks.len());
                self.ranks[any].progress(0, None);
            }
        }
        settle(&mut self.ranks);
        for (pml, close) in self.ranks.iter_mut().zip(closes) {
            assert!(pml.take(close).is_some(), "a close never ended");
            assert!(pml.take_news().losses.is_empty(), "a goodbye was taken for a loss");
        }
        let net = self.net.lock();
        assert_eq!((net.regions.len(), net.keys), (0, 0));
    }
}

#[test]
fn random_programs_match_as_the_model_does() {
    crate::for_each_seed(150, |seed| {
        let mut rng = Rng::with_seed(seed);
        let size = rng.u32(1..=4);
        let (net, ranks) = Net::start(size, Shape::random(&mut rng), seed);
        let unexpected = vec![Vec::new(); size as usize];
        let (messages, receives, in_flight) = Default::default();
        let mut run = Run { rng, net, ranks, messages, receives, unexpected, in_flight, arrivals: 0 };
        // Phases that mostly send or mostly receive make each queue deep enough to be indexed.
        for _ in 0..4 {
            let send_weight = [1, 5, 9][run.rng.usize(..3)];
            (0..150).for_each(|_| run.step(send_weight));
        }
        run.finish();
    });
}
