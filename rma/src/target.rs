//! What this rank does for the window's other members: it serves their accesses, and queues them for its lock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rankwire_pml::{Buffer, Failure, Port, RequestId};
use rankwire_ptl::{Access, PeerId, Region, Token};
use slab::Slab;

use crate::access::Operation;
use crate::common::{Common, Flavor};
use crate::exposure::{Denial, Exposure};
use crate::lock::LockKind;
use crate::shared;
use crate::update::{Action, Update};
use crate::wire::{self, Body, Grant, Header, Place, Refusal, Side};

/// Whom an answer goes to.
#[derive(Clone, Copy)]
pub struct Asker {
    pub peer: PeerId,
    pub window: u32,
    pub ticket: Option<u32>,
}

impl Asker {
    fn header(self, body: Body) -> Header {
        Header { window: self.window, ticket: self.ticket, body }
    }

    pub fn answer(self, bytes: &[u8], port: &mut Port<'_>) {
        if self.ticket.is_some() {
            self.header(Body::Answer).address(self.peer, false, |message| port.send(message, bytes));
        }
    }

    pub fn refuse(self, refusal: Refusal, port: &mut Port<'_>) {
        self.header(Body::Refusal(refusal)).address(self.peer, false, |message| port.send(message, &[]));
    }
}

/// What goes on after a message was handled.
enum Errand {
    /// A put is landing.
    Put(Asker),
    /// The answer to a get is leaving.
    Get,
    /// A key is to be made by this module.
    Key(Asker, Option<usize>),
}

pub struct Target {
    common: Arc<Common>,
    pub exposure: Exposure,
    /// The ranks of the peers that were heard from.
    ranks: BTreeMap<PeerId, i32>,
    errands: Slab<Errand>,
    /// Promises, each of which ends with some errands.
    drains: Vec<(RequestId, BTreeSet<usize>)>,
    /// Our part, as each module has registered it.
    regions: BTreeMap<usize, Region>,
    queue: VecDeque<(Asker, i32, LockKind)>,
    /// The holders of our lock that have no access to its word.
    holders: BTreeMap<i32, LockKind>,
    lost: BTreeSet<i32>,
    old_values: Vec<u8>,
}

impl Target {
    pub fn new(common: Arc<Common>) -> Self {
        let exposure = match common.flavor {
            Flavor::Dynamic => Exposure::Attached(BTreeSet::new()),
            _ => Exposure::Part(common.own),
        };
        let (ranks, errands, drains, regions, queue, holders, lost, old_values) = Default::default();
        Self { common, exposure, ranks, errands, drains, regions, queue, holders, lost, old_values }
    }

    /// The rank of a peer, unless it is no member.
    pub fn rank_of(&mut self, peer: PeerId) -> Result<i32, Denial> {
        if let Some(&rank) = self.ranks.get(&peer) {
            return Ok(rank);
        }
        let rank = self.common.group.rank_of(peer).ok_or(Denial::Refused(Refusal::NoWindow))?;
        Ok(*self.ranks.entry(peer).or_insert(rank))
    }

    fn start(&mut self, errand: Errand) -> Token {
        wire::token(self.common.id, Side::Target, self.errands.insert(errand))
    }

    /// Acts on a whole message.
    pub fn serve(
        &mut self,
        asker: Asker,
        body: Body,
        payload: &[u8],
        port: &mut Port<'_>,
    ) -> Result<(), Denial> {
        let rank = self.rank_of(asker.peer)?;
        let split = |place: Place| {
            payload
                .split_at_checked(place.table as usize)
                .ok_or("a window's message is shorter than its datatype")
        };
        let (place, len, operation) = match body {
            Body::Put(place) => {
                let data = split(place)?.1;
                (place, data.len(), Operation::Put(Buffer::of(data)))
            }
            Body::Get(place, len) => {
                let memory = self.exposure.locate(place, split(place)?.0, len as usize)?;
                let token = self.start(Errand::Get);
                // SAFETY: the memory is exposed, and is not withdrawn or detached before the errand has ended.
                let lend =
                    |message: rankwire_pml::ActiveMessage<'_>| unsafe { port.lend(message, memory, token) };
                asker.header(Body::Answer).address(asker.peer, false, lend);
                return Ok(());
            }
            Body::Accumulate(place, code) | Body::GetAccumulate(place, code) => {
                let data = split(place)?.1;
                let update =
                    Update::from_code(code).filter(|update| data.len().is_multiple_of(update.size()));
                let update = update.ok_or("an accumulate names no operation on its data")?;
                let result = matches!(body, Body::GetAccumulate(..)).then(|| self.room_for_old(data.len()));
                (place, data.len(), Operation::Accumulate { update, operand: Buffer::of(data), result })
            }
            Body::AtomicGet(place, len, code) if len as usize <= wire::LONGEST_PIECE => {
                let update = Update::from_code(code).filter(|update| update.action == Action::Keep);
                let update = update.ok_or("an atomic get names no element")?;
                let result = Some(self.room_for_old(len as usize));
                (place, len as usize, Operation::Accumulate { update, operand: Buffer::EMPTY, result })
            }
            Body::CompareAndSwap(place)
                if place.table == 0 && payload.len() <= 2 * Operation::LONGEST_SWAP =>
            {
                let (new, expected) = payload.split_at(payload.len() / 2);
                let (expected, result) = (Buffer::of(expected), self.room_for_old(new.len()));
                (place, new.len(), Operation::CompareAndSwap { new: Buffer::of(new), expected, result })
            }
            _ => return self.synchronise(asker, rank, body, port),
        };
        let memory = self.exposure.locate(place, split(place)?.0, len)?;
        // SAFETY: the memory is exposed, and the operation's buffers are the payload and our own, of that length.
        unsafe { shared::perform(&operation, &memory, self.common.own_entry()) };
        let fetches = !matches!(body, Body::Put(_) | Body::Accumulate(..));
        asker.answer(if fetches { &self.old_values[..len] } else { &[] }, port);
        Ok(())
    }

    fn room_for_old(&mut self, len: usize) -> Buffer {
        self.old_values.resize(self.old_values.len().max(len), 0);
        Buffer::of_mut(&mut self.old_values[..len])
    }

    fn synchronise(
        &mut self,
        asker: Asker,
        rank: i32,
        body: Body,
        port: &mut Port<'_>,
    ) -> Result<(), Denial> {
        let word = &self.common.own_entry().locks.word;
        match body {
            Body::Flush => asker.answer(&[], port),
            Body::Key | Body::Lock(_) if matches!(self.exposure, Exposure::Withdrawn) => {
                asker.refuse(Refusal::NoWindow, port);
            }
            Body::Key => {
                let token = self.start(Errand::Key(asker, port.module(asker.peer)));
                port.defer(token);
            }
            Body::Lock(kind) if !self.holders.contains_key(&rank) && self.queue.len() < self.ranks.len() => {
                self.queue.push_back((asker, rank, kind));
                word.set_queued(true);
                self.grant(port);
            }
            Body::Unlock | Body::Vacated => {
                if let Body::Unlock = body {
                    let kind = self.holders.remove(&rank).ok_or(Denial::Refused(Refusal::NoWindow))?;
                    let _ = word.release(kind, rank);
                }
                asker.answer(&[], port);
                self.grant(port);
            }
            _ => return Err("a window's message breaks its limits".into()),
        }
        Ok(())
    }

    /// Gives the lock to those at the front of the queue that can have it, and refuses those that never may.
    fn grant(&mut self, port: &mut Port<'_>) {
        let (table, word) = (&self.common.table, &self.common.own_entry().locks.word);
        while let Some(&(asker, rank, kind)) = self.queue.front() {
            // A word does not say which of the host's ranks share the lock.
            let may_hold = |&&lost: &&i32| match word.owner() {
                Some(owner) => owner == lost,
                None => table.entry(lost).is_here() || self.holders.contains_key(&lost),
            };
            if word.grant(kind, rank) {
                if !table.entry(rank).is_here() {
                    self.holders.insert(rank, kind);
                }
                asker.answer(&[], port);
            } else if let Some(&lost) = self.lost.iter().find(may_hold) {
                asker.refuse(Refusal::HolderLost(lost), port);
            } else {
                return;
            }
            self.queue.pop_front();
        }
        word.set_queued(false);
    }

    /// Says where the bytes of a put land.
    pub fn place(&mut self, asker: Asker, place: Place, len: usize) -> Result<(Buffer, Token), Denial> {
        self.rank_of(asker.peer)?;
        Ok((self.exposure.locate(place, &[], len)?, self.start(Errand::Put(asker))))
    }

    pub fn ended(&mut self, index: usize, outcome: Result<(), Failure>, port: &mut Port<'_>) {
        match self.errands.remove(index) {
            Errand::Put(asker) if outcome.is_ok() => asker.answer(&[], port),
            Errand::Put(..) | Errand::Get => {}
            Errand::Key(asker, module) => {
                let grant = module.and_then(|module| self.make_grant(asker.peer, module, port));
                asker.answer(&grant.unwrap_or_default(), port);
            }
        }
        let is_over = |(_, errands): &mut (_, BTreeSet<_>)| errands.remove(&index) && errands.is_empty();
        self.drains.extract_if(.., is_over).for_each(|(promise, _)| port.fulfil(promise, None));
    }

    fn make_grant(&mut self, peer: PeerId, module: usize, port: &mut Port<'_>) -> Option<Vec<u8>> {
        let Exposure::Part(part) = self.exposure else { return None };
        let domain = port.domain(module).filter(|domain| part.len != 0 && domain.serves(peer, part.len))?;
        let region = match self.regions.get(&module) {
            Some(&region) => region,
            // SAFETY: the part stays valid until `withdraw` has deregistered it.
            None => unsafe { domain.register(part.base, part.len, Access::ReadWrite) }.ok()?,
        };
        self.regions.insert(module, region);
        let mut key = Vec::new();
        domain.pack_key(region, peer, &mut key);
        postcard::to_stdvec(&Grant { len: part.len as u64, unit: part.unit as u64, key: &key }).ok()
    }

    /// A member is lost.
    pub fn lose(&mut self, rank: i32, port: &mut Port<'_>) {
        self.lost.insert(rank);
        self.queue.retain(|&(_, waiter, _)| waiter != rank);
        self.grant(port);
    }

    /// A promise that ends when the accesses that are now under way have, if any are.
    pub fn drain(&mut self, port: &mut Port<'_>) -> Option<RequestId> {
        let promise = (!self.errands.is_empty()).then(|| port.promise())?;
        self.drains.push((promise, self.errands.iter().map(|(index, _)| index).collect()));
        Some(promise)
    }

    /// Refuses all further accesses. Those under way are for [`Target::drain`].
    pub fn withdraw(&mut self, port: &mut Port<'_>) {
        self.exposure = Exposure::Withdrawn;
        for (module, region) in std::mem::take(&mut self.regions) {
            port.domain(module).into_iter().for_each(|domain| domain.deregister(region));
        }
        self.queue.drain(..).for_each(|(asker, ..)| asker.refuse(Refusal::NoWindow, port));
    }
}
