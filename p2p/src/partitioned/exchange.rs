//! The handler of partitioned messages, which pairs sends with offers and keeps both ends' state.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use rankwire_pml::{Affairs, Breach, Buffer, Failure, Handler, Port, Promised, RequestId};
use rankwire_ptl::{PeerId, Token};

use super::receive::{Receiving, Run};
use super::send::{Offer, Sending};
use super::wire::{Header, Key, mismatch};

#[derive(Default)]
pub struct Exchange {
    /// Sends, receives and landings are numbered together, and a token is such a number.
    numbers: u64,
    /// Each with the number of its peer's receive, once they are paired.
    sends: BTreeMap<u64, (Sending, Option<u64>)>,
    receives: BTreeMap<u64, Receiving>,
    landings: BTreeMap<u64, (u64, Run)>,
    /// Each with our send, once they are paired.
    offers: BTreeMap<(PeerId, u64), (Offer, Option<u64>)>,
    /// Sends, and offers, that are not paired. One that is freed keeps its place.
    unpaired: BTreeMap<Key, [VecDeque<u64>; 2]>,
    /// Those that go when their round ends.
    freed: BTreeSet<u64>,
}

const FORKED: &str = "the request belongs to the parent process";

impl Exchange {
    fn number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub fn add(
        &mut self,
        key: Key,
        (buffer, partitions): (Buffer, usize),
        is_send: bool,
        port: &mut Port<'_>,
    ) -> u64 {
        let (id, (peer, context, tag)) = (self.number(), key);
        if is_send {
            self.sends.insert(id, (Sending::new(key, buffer, partitions), None));
            self.pair(key, 0, id, port);
        } else {
            Header::Offer { receive: id, context, tag, len: buffer.len as u64 }.send(peer, port);
            self.receives.insert(id, Receiving::new(key, buffer, partitions));
        }
        id
    }

    /// Adds a send to queue 0, or an offer to queue 1, and pairs the first of each.
    fn pair(&mut self, key: Key, queue: usize, id: u64, port: &mut Port<'_>) {
        let queues = self.unpaired.entry(key).or_default();
        queues[queue].push_back(id);
        let (Some(&send), Some(&receive)) = (queues[0].front(), queues[1].front()) else { return };
        queues.iter_mut().for_each(|queue| _ = queue.pop_front());
        if queues.iter().all(VecDeque::is_empty) {
            self.unpaired.remove(&key);
        }
        match (self.sends.get_mut(&send), self.offers.get_mut(&(key.0, receive))) {
            (Some(ours), Some(theirs)) => (ours.1, theirs.1) = (Some(receive), Some(send)),
            _ => _ = self.offers.remove(&(key.0, receive)),
        }
        self.advance(send, port);
    }

    pub fn start(&mut self, id: u64, port: &mut Port<'_>) -> Result<RequestId, &'static str> {
        let promise = match (self.sends.get_mut(&id), self.receives.get_mut(&id)) {
            (Some((send, _)), _) if send.promise.is_none() => send.start(port),
            (_, Some(receive)) if receive.promise.is_none() => receive.start(id, port),
            (None, None) => return Err(FORKED),
            _ => return Err("the request is still active"),
        };
        self.advance(id, port);
        Ok(promise)
    }

    pub fn ready(
        &mut self,
        id: u64,
        partitions: Range<usize>,
        port: &mut Port<'_>,
    ) -> Result<(), &'static str> {
        self.sends.get_mut(&id).ok_or(FORKED)?.0.mark(partitions).map(|()| self.advance(id, port))
    }

    pub fn has_arrived(&self, id: u64, partition: usize) -> Result<bool, Failure> {
        self.receives.get(&id).map_or(Ok(true), |receive| receive.has_arrived(partition))
    }

    pub fn free(&mut self, id: u64, port: &mut Port<'_>) {
        self.freed.insert(id);
        self.advance(id, port);
    }

    fn advance(&mut self, id: u64, port: &mut Port<'_>) {
        if let Some((send, receive)) = self.sends.get_mut(&id) {
            let theirs = receive.map(|receive| (send.key.0, receive));
            let offer = theirs.and_then(|theirs| self.offers.get_mut(&theirs));
            send.advance(offer.map(|(offer, _)| offer), Token(id), port);
            if send.promise.is_none() && self.freed.remove(&id) {
                self.sends.remove(&id);
                theirs.map(|theirs| self.offers.remove(&theirs));
            }
        } else if let Some(receive) = self.receives.get_mut(&id) {
            receive.advance(port);
            if receive.promise.is_none() && self.freed.remove(&id) {
                Header::Withdrawal { receive: id }.send(receive.key.0, port);
                self.receives.remove(&id);
            }
        }
    }

    fn receive_from(&mut self, peer: PeerId, id: u64) -> Result<&mut Receiving, Breach> {
        self.receives.get_mut(&id).filter(|it| it.key.0 == peer).ok_or("a partition names no receive")
    }

    fn change_offer(&mut self, theirs: (PeerId, u64), change: fn(&mut Offer), port: &mut Port<'_>) {
        if let Some((offer, send)) = self.offers.get_mut(&theirs) {
            change(offer);
            if let Some(send) = *send {
                self.advance(send, port);
            }
        }
    }
}

// SAFETY: data lands within the buffer of a receive, whose round does not end while it counts the loan.
unsafe impl Handler for Exchange {
    fn receive(
        &mut self,
        peer: PeerId,
        header: &[u8],
        bytes: &[u8],
        port: &mut Port<'_>,
    ) -> Result<(), Breach> {
        match Header::parse(header)? {
            Header::Offer { receive, context, tag, len } => {
                self.offers
                    .insert((peer, receive), (Offer { receive, len, clears: 0, is_withdrawn: false }, None));
                self.pair((peer, context, tag), 1, receive, port);
            }
            Header::Clear { receive } => self.change_offer((peer, receive), |offer| offer.clears += 1, port),
            Header::Withdrawal { receive } => {
                self.change_offer((peer, receive), |it| it.is_withdrawn = true, port)
            }
            Header::Data { receive: id, first, count, partitions } => {
                let receive = self.receive_from(peer, id)?;
                let (place, run) = receive.accept([first, count, partitions].map(u64::from), bytes.len())?;
                // SAFETY: the place is in the buffer of a round that is under way, and has this length.
                unsafe { place.write(0, bytes) };
                receive.landed(run, Ok(()));
                self.advance(id, port);
            }
            Header::Mismatch { receive: id, len } => {
                let receive = self.receive_from(peer, id)?;
                receive.failure = Some(mismatch(len, receive.buffer.len as u64));
                self.advance(id, port);
            }
        }
        Ok(())
    }

    fn place(&mut self, peer: PeerId, header: &[u8], len: usize, is_whole: bool) -> Option<(Buffer, Token)> {
        let Header::Data { receive: id, first, count, partitions } = Header::parse(header).ok()? else {
            return None;
        };
        let receive =
            self.receive_from(peer, id).ok().filter(|it| !is_whole || it.buffer.layout.is_none())?;
        let (place, run) = receive.accept([first, count, partitions].map(u64::from), len).ok()?;
        let landing = self.number();
        self.landings.insert(landing, (id, run));
        Some((place, Token(landing)))
    }

    fn ended(&mut self, Token(mut id): Token, outcome: Result<(), Failure>, port: &mut Port<'_>) {
        const KEPT: &str = "a request outlives its loans";
        match self.landings.remove(&id) {
            Some((receive, run)) => {
                self.receives.get_mut(&receive).expect(KEPT).landed(run, outcome);
                id = receive;
            }
            None => self.sends.get_mut(&id).expect(KEPT).0.returned(outcome),
        }
        self.advance(id, port);
    }

    fn gone(&mut self, peer: PeerId, failure: &Failure, port: &mut Port<'_>) {
        let sends = (self.sends.iter_mut().map(|(id, (send, _))| (id, send)))
            .filter(|(_, send)| send.key.0 == peer && send.promise.is_some() && send.has_more())
            .map(|(&id, send)| (id, &mut send.failure));
        let receives = (self.receives.iter_mut())
            .filter(|(_, receive)| receive.key.0 == peer && receive.promise.is_some() && receive.has_more())
            .map(|(&id, receive)| (id, &mut receive.failure));
        let fail = |(id, slot): (u64, &mut Option<Failure>)| {
            slot.get_or_insert_with(|| failure.clone());
            id
        };
        for id in sends.chain(receives).map(fail).collect::<Vec<_>>() {
            self.advance(id, port);
        }
        // The peer's slot may be given to another.
        self.offers.retain(|theirs, _| theirs.0 != peer);
        self.unpaired.retain(|key, _| key.0 != peer);
    }

    /// A round that is under way has a promise, which keeps the progress thread near.
    fn is_listening(&self) -> bool {
        false
    }

    fn report(&self, affairs: &mut Affairs) {
        let sends = self.sends.values().map(|(send, _)| ("send", send.key, send.promise, send.has_more()));
        let receives = self.receives.values().map(|it| ("receive", it.key, it.promise, it.has_more()));
        for (kind, (peer, _, tag), promise, has_more) in sends.chain(receives) {
            let (what, needs) =
                (format!("partitioned {kind} with tag {tag}"), Vec::from_iter(has_more.then_some(peer)));
            affairs.promises.extend(promise.map(|id| (id, Promised { what, needs })));
        }
    }
}
