//! What this rank has under way at a window's other members, and the calls that wait for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rankwire_pml::{Affairs, Breach, Buffer, Failure, Port, Promised, Reason, RequestId};
use rankwire_ptl::{PeerId, RemoteKey, Token};
use rankwire_runtime::{Error, ErrorKind};
use slab::Slab;

use crate::common::{Common, Part};
use crate::lock::LockKind;
use crate::wire::{self, Body, Header, Place, Refusal, Side};

/// What a message or a transfer is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// An access, or the confirmation of some. A flush waits for it.
    Access,
    /// The same, by the transport's own write or read.
    Native {
        is_write: bool,
        place: Place,
    },
    Lock(LockKind),
    Key,
    /// Nobody waits for it, and its failure does no harm.
    Notice,
}

/// A message that is not answered or has not left, or a transfer that has not ended.
pub struct Pending {
    pub peer: PeerId,
    pub purpose: Purpose,
    /// Where the answer lands, or the memory of a transfer.
    pub buffer: Buffer,
    pub awaits_answer: bool,
    pub loans: u8,
    serial: u64,
    /// Its place among `Origin::joins`, if it has one.
    pub join: Option<usize>,
    failure: Option<Failure>,
}

/// How far the transport's own way to a target has come.
#[derive(Default)]
pub enum Reach {
    #[default]
    Unasked,
    /// There is none, or none yet.
    Closed,
    /// The target's answer, and the module that it came by.
    Granted(usize, Vec<u8>),
    /// The part has no address.
    Open(usize, RemoteKey, Part),
}

/// Our dealings with one target.
#[derive(Default)]
pub struct Partner {
    /// How many of its pending entries a flush waits for.
    pub outstanding: usize,
    /// Whether it was sent an access that no answer will vouch for.
    pub is_unconfirmed: bool,
    /// The first failure since the last flush.
    failure: Option<Failure>,
    pub reach: Reach,
}

/// The entries of one call that has a request of its own.
#[derive(Default)]
struct Join {
    remaining: usize,
    /// There is none while the call is still adding entries.
    promise: Option<RequestId>,
    failure: Option<Failure>,
}

/// A wait for the entries before a serial number, at one target or at all.
struct Flush {
    peer: Option<PeerId>,
    before: u64,
    remaining: usize,
    promise: RequestId,
}

pub struct Origin {
    pub common: Arc<Common>,
    pub partners: BTreeMap<PeerId, Partner>,
    /// An entry's index is its message's ticket.
    pub pending: Slab<Pending>,
    serials: u64,
    joins: Slab<Join>,
    flushes: Vec<Flush>,
    /// The members that were lost, by rank.
    pub lost: BTreeMap<i32, Failure>,
}

/// The error of an access that leaves its target's part, of `len` bytes unless the window is dynamic.
#[cold]
pub fn outside(common: &Common, peer: PeerId, displacement: i64, len: Option<u64>) -> Error {
    let member = common.member(peer);
    let message = match len {
        Some(len) => format!("an access at displacement {displacement} leaves the {len} bytes of {member}"),
        None => {
            format!("an access at address {displacement:#x} leaves the memory that {member} has attached")
        }
    };
    Error::new(ErrorKind::OutsideWindow, message)
}

impl Purpose {
    fn is_access(self) -> bool {
        matches!(self, Self::Access | Self::Native { .. })
    }
}

impl Origin {
    pub fn new(common: Arc<Common>) -> Self {
        let (partners, pending, joins, flushes, lost) = Default::default();
        Self { common, partners, pending, serials: 0, joins, flushes, lost }
    }

    #[inline]
    pub fn partner(&mut self, peer: PeerId) -> &mut Partner {
        self.partners.entry(peer).or_default()
    }

    pub fn token(&self, ticket: usize) -> Token {
        wire::token(self.common.id, Side::Origin, ticket)
    }

    /// Makes an entry. The caller says what it waits for, or has it [settled](Origin::settle).
    pub fn open(&mut self, peer: PeerId, purpose: Purpose, buffer: Buffer, join: Option<usize>) -> usize {
        self.partner(peer).outstanding += usize::from(purpose.is_access());
        join.inspect(|&join| self.joins[join].remaining += 1);
        self.serials += 1;
        let serial = self.serials;
        self.pending.insert(Pending {
            peer,
            purpose,
            buffer,
            awaits_answer: false,
            loans: 0,
            serial,
            join,
            failure: None,
        })
    }

    /// Sends a message that is answered into `into`, and copies its payload if need be.
    pub fn ask(
        &mut self,
        (peer, purpose, join): (PeerId, Purpose, Option<usize>),
        (body, hold, payload): (Body, bool, &[u8]),
        into: Buffer,
        port: &mut Port<'_>,
    ) {
        let ticket = self.open(peer, purpose, into, join);
        if let Some(failure) = port.standing(peer) {
            return self.fail(ticket, failure, port);
        }
        self.pending[ticket].awaits_answer = true;
        self.partner(peer).is_unconfirmed &= !purpose.is_access();
        let header = Header { window: self.common.id, ticket: Some(ticket as u32), body };
        header.address(peer, hold, |message| port.send(message, payload));
    }

    /// Runs `work` with a join, and gives a promise for the entries that it adds, unless they have all ended well.
    pub fn joined(
        &mut self,
        port: &mut Port<'_>,
        work: impl FnOnce(&mut Self, usize, &mut Port<'_>),
    ) -> Option<RequestId> {
        let index = self.joins.insert(Join::default());
        work(self, index, port);
        if self.joins[index].remaining != 0 {
            return Some(*self.joins[index].promise.insert(port.promise()));
        }
        self.joins.remove(index).failure.map(|failure| failed(failure, port))
    }

    /// The entry that an answer with this ticket is for.
    pub fn answered(&mut self, peer: PeerId, ticket: Option<u32>) -> Result<(usize, &mut Pending), Breach> {
        let found = ticket.and_then(|ticket| Some((ticket as usize, self.pending.get_mut(ticket as usize)?)));
        found.filter(|(_, it)| it.peer == peer && it.awaits_answer).ok_or("it answered what was not asked")
    }

    pub fn on_answer(
        &mut self,
        peer: PeerId,
        ticket: Option<u32>,
        bytes: &[u8],
        port: &mut Port<'_>,
    ) -> Result<(), Breach> {
        let (ticket, pending) = self.answered(peer, ticket)?;
        match pending.purpose {
            Purpose::Key => {
                let granted = port.module(peer).map(|module| Reach::Granted(module, bytes.into()));
                self.partner(peer).reach = granted.unwrap_or(Reach::Closed);
            }
            // SAFETY: the buffer is writable while its entry lives, and has this length.
            _ if bytes.len() == pending.buffer.len => unsafe { pending.buffer.write(0, bytes) },
            _ => return Err("an answer has the wrong length"),
        }
        self.pending[ticket].awaits_answer = false;
        self.settle(ticket, port);
        Ok(())
    }

    pub fn on_refusal(
        &mut self,
        peer: PeerId,
        ticket: Option<u32>,
        refusal: Refusal,
        port: &mut Port<'_>,
    ) -> Result<(), Breach> {
        let member = self.common.member(peer);
        let error = match refusal {
            Refusal::NoWindow => Error::new(ErrorKind::Closed, format!("{member} has freed the window")),
            Refusal::Outside { displacement, len } => outside(&self.common, peer, displacement, len),
            Refusal::HolderLost(rank) => Error::new(
                ErrorKind::PeerLost,
                format!("cannot lock {member}: rank {rank} was lost, and may hold the lock"),
            ),
        };
        let failure = Failure::Own(Reason(Arc::new(error)));
        if ticket.is_none() {
            self.partner(peer).failure.get_or_insert(failure);
        } else {
            let (ticket, _) = self.answered(peer, ticket)?;
            self.fail(ticket, failure, port);
        }
        Ok(())
    }

    /// Notes that an entry gets no answer, or no good one.
    pub fn fail(&mut self, ticket: usize, failure: Failure, port: &mut Port<'_>) {
        self.pending[ticket].awaits_answer = false;
        self.pending[ticket].failure.get_or_insert(failure);
        self.settle(ticket, port);
    }

    /// Ends an entry that waits for nothing more.
    pub fn settle(&mut self, ticket: usize, port: &mut Port<'_>) {
        if self.pending[ticket].awaits_answer || self.pending[ticket].loans != 0 {
            return;
        }
        let Pending { peer, purpose, serial, join, mut failure, .. } = self.pending.remove(ticket);
        if let Some(index) = join {
            let join = &mut self.joins[index];
            (join.remaining, join.failure) = (join.remaining - 1, join.failure.take().or(failure.take()));
            if let (0, Some(promise)) = (join.remaining, join.promise) {
                port.fulfil(promise, self.joins.remove(index).failure);
            }
        }
        if !purpose.is_access() {
            return;
        }
        let partner = self.partner(peer);
        (partner.outstanding, partner.failure) =
            (partner.outstanding - 1, partner.failure.take().or(failure));
        let covers = |flush: &&mut Flush| serial < flush.before && flush.peer.is_none_or(|only| only == peer);
        self.flushes.iter_mut().filter(covers).for_each(|flush| flush.remaining -= 1);
        while let Some(at) = self.flushes.iter().position(|flush| flush.remaining == 0) {
            let Flush { peer, promise, .. } = self.flushes.swap_remove(at);
            port.fulfil(promise, self.take_failure(peer));
        }
    }

    /// One partner, or all.
    #[inline]
    fn partners_of(&mut self, peer: Option<PeerId>) -> impl Iterator<Item = &mut Partner> {
        let (one, all) = match peer {
            Some(peer) => (self.partners.get_mut(&peer), None),
            None => (None, Some(self.partners.values_mut())),
        };
        one.into_iter().chain(all.into_iter().flatten())
    }

    /// The first failure at one target or at any, where a loss counts as long as its target is open.
    fn take_failure(&mut self, peer: Option<PeerId>) -> Option<Failure> {
        let first = self.partners_of(peer).fold(None, |first, partner| first.or(partner.failure.take()));
        let common = &self.common;
        let is_meant =
            |rank| peer.map_or_else(|| common.epoch.is_open(rank), |peer| common.peer(rank) == peer);
        first.or_else(|| {
            self.lost.iter().find(|&(&rank, _)| is_meant(rank)).map(|(_, failure)| failure.clone())
        })
    }

    /// A promise for the accesses so far to one target or to all, unless they have all ended well. It ends when their
    /// buffers are free, and if it `confirms`, when they have taken effect.
    pub fn flush(&mut self, peer: Option<PeerId>, confirms: bool, port: &mut Port<'_>) -> Option<RequestId> {
        match peer {
            _ if !confirms => {}
            Some(peer) => self.confirm(peer, port),
            None => {
                let unconfirmed = self.partners.iter().filter(|(_, partner)| partner.is_unconfirmed);
                let peers: Vec<_> = unconfirmed.map(|(&peer, _)| peer).collect();
                peers.into_iter().for_each(|peer| self.confirm(peer, port));
            }
        }
        let remaining = self.partners_of(peer).map(|partner| partner.outstanding).sum();
        if remaining == 0 {
            return self.take_failure(peer).map(|failure| failed(failure, port));
        }
        let promise = port.promise();
        self.flushes.push(Flush { peer, before: self.serials + 1, remaining, promise });
        Some(promise)
    }

    /// Asks a target to answer for the accesses that no other answer will vouch for.
    fn confirm(&mut self, peer: PeerId, port: &mut Port<'_>) {
        if self.partners.get_mut(&peer).is_some_and(|partner| std::mem::take(&mut partner.is_unconfirmed)) {
            self.ask((peer, Purpose::Access, None), (Body::Flush, false, &[]), Buffer::EMPTY, port);
        }
    }

    /// No answer will come from a peer any more.
    pub fn gone(&mut self, peer: PeerId, failure: &Failure, port: &mut Port<'_>) {
        let unanswered = self.pending.iter().filter(|(_, it)| it.peer == peer && it.awaits_answer);
        for ticket in unanswered.map(|(ticket, _)| ticket).collect::<Vec<_>>() {
            self.fail(ticket, failure.clone(), port);
        }
    }

    pub fn report(&self, affairs: &mut Affairs) {
        let common = &self.common;
        for (_, Pending { peer, purpose, join, .. }) in &self.pending {
            match (purpose, join.and_then(|join| self.joins[join].promise)) {
                (Purpose::Lock(kind), Some(id)) => {
                    let what = format!("wait for {kind} on {}", common.member(*peer));
                    affairs.promises.insert(id, Promised { what, needs: common.group.peers().collect() });
                }
                _ => affairs.is_moving = true,
            }
        }
        for &Flush { peer, promise: id, .. } in &self.flushes {
            let targets = peer.map_or_else(|| common.title(), |peer| common.member(peer));
            affairs
                .promises
                .insert(id, Promised { what: format!("wait for accesses to {targets}"), needs: Vec::new() });
        }
    }
}

/// A promise that has failed already.
fn failed(failure: Failure, port: &mut Port<'_>) -> RequestId {
    let promise = port.promise();
    port.fulfil(promise, Some(failure));
    promise
}
