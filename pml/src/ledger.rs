//! All of the layer's state but its modules, and how a request ends.

use std::collections::VecDeque;
use std::task::Waker;

use rankwire_ptl::{Error, Header, PeerId, PeerMap, Region, RemoteKey, Token};

use crate::alarm::Alarm;
use crate::buffer::Buffer;
use crate::credit::Budget;
use crate::envelope::Envelope;
use crate::failure::Failure;
use crate::handle::{MessageId, RequestId};
use crate::handler::Handler;
use crate::message::{Messages, Offer};
use crate::posted::Posted;
use crate::remote::{Outgoing, Remote};
use crate::request::{Fate, NOBODY, Request, Requests, Role, State};
use crate::spares::Spares;
use crate::unexpected::Unexpected;

/// What a [`Pml`](crate::Pml) is told at its start.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// This rank's own slot.
    pub me: PeerId,
    /// The job's ranks have the slots below this. Higher ones are programs that connected later.
    pub job_size: u32,
    /// The bytes of messages that may wait here for their receives.
    pub budget: usize,
    /// Whether the owner can find out if a rank that never answered has finalized. See [`News::silent`].
    pub has_referee: bool,
}

/// What the layer's owner has to act on.
#[derive(Debug, Default)]
pub struct News {
    /// The wakers of requests that are done, to be woken outside the engine.
    pub wakers: Vec<Waker>,
    /// Peers that were lost, and why.
    pub losses: Vec<(PeerId, Error)>,
    /// Peers that are to be dialled once the directory knows them. That may block, so the owner asks it, outside
    /// the engine, and then calls [`Pml::looked_up`](crate::Pml::looked_up).
    pub look_ups: Vec<PeerId>,
    /// Ranks of the job whose links failed before any word came from them, and why. The owner finds out whether
    /// they have finalized, and then calls [`Pml::excuse`](crate::Pml::excuse) or [`Pml::lose`](crate::Pml::lose).
    pub silent: Vec<(PeerId, Error)>,
    /// The peer of the first link that has healed. Later ones are only counted, by their modules.
    pub healed: Option<PeerId>,
}

/// Work that a sink or a handler could not do on the spot.
pub(crate) enum Errand {
    Read(RequestId, Offer),
    Deregister(usize, Region),
    Release(usize, RemoteKey),
    ActiveToSelf(u32),
    /// Tells the handler of this number that a loan has ended.
    Ended(u8, Token, Option<Box<Failure>>),
    /// Tells all handlers.
    Gone(PeerId, Box<Failure>),
}

pub(crate) struct Ledger {
    pub config: Config,
    /// How each module is named in a cause.
    pub labels: Vec<String>,
    pub requests: Requests,
    pub messages: Messages,
    pub posted: Posted,
    pub unexpected: Unexpected,
    /// Probes with no message yet.
    pub probes: Vec<u32>,
    pub remotes: PeerMap<Remote>,
    /// By number. One is taken out while it runs.
    pub handlers: Vec<Option<Box<dyn Handler>>>,
    /// The longest active message that all modules carry whole.
    pub longest_whole: usize,
    pub budget: Budget,
    pub spares: Spares,
    /// Counts the messages that arrived.
    pub arrivals: u64,
    /// Messages of starved senders, to be fetched when the reserve has room.
    pub starved: VecDeque<MessageId>,

    /// Peers with something to send or settle.
    pub agenda: Vec<PeerId>,
    pub errands: VecDeque<Errand>,
    /// The slot of the request that the current turn is for.
    pub awaited: u32,
    pub news: News,
    pub has_news: bool,
    pub has_healed: bool,
    /// How many requests have a waker.
    pub watched: usize,

    pub alarms: Vec<Alarm>,
    /// We mean to close with every peer, those yet to dial us included.
    pub closing: bool,
    /// The requests that wait for peers to end.
    pub closers: Vec<u32>,
    /// The peers in `remotes` that are not disconnected.
    pub connected: usize,
}

impl Ledger {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            labels: Vec::new(),
            requests: Requests::default(),
            messages: Messages::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            probes: Vec::new(),
            remotes: PeerMap::default(),
            handlers: Vec::new(),
            longest_whole: usize::MAX,
            budget: Budget::new(config.budget, config.job_size),
            spares: Spares::default(),
            arrivals: 0,
            starved: VecDeque::new(),
            agenda: Vec::new(),
            errands: VecDeque::new(),
            awaited: u32::MAX,
            news: News::default(),
            has_news: false,
            has_healed: false,
            watched: 0,
            alarms: Vec::new(),
            closing: false,
            closers: Vec::new(),
            connected: 0,
        }
    }

    #[inline]
    pub fn remote(&mut self, peer: PeerId) -> &mut Remote {
        self.remotes.get_or_insert_with(peer, || {
            self.connected += 1;
            let mut remote = Remote::default();
            remote.parting.closing = self.closing;
            remote
        })
    }

    /// Has the peer looked at before the current call returns.
    pub fn attend(&mut self, peer: PeerId) {
        if !std::mem::replace(&mut self.remote(peer).on_agenda, true) {
            self.agenda.push(peer);
        }
    }

    /// Queues a control frame, unless the peer has ended.
    pub fn reply(&mut self, peer: PeerId, header: Header, payload: Option<RequestId>) {
        if let Some(remote) = self.remotes.get_mut(peer).filter(|remote| remote.ended.is_none()) {
            remote.backlog.push_back(Outgoing::Control(header, payload));
            self.attend(peer);
        }
    }

    /// Ends a request that no peer counts.
    #[inline(always)]
    pub fn complete(&mut self, slot: u32) {
        let is_followed = self.requests[slot].end();
        self.note_end(slot, is_followed);
    }

    /// The second half of [`Ledger::complete`], for a caller that has the request at hand.
    #[inline(always)]
    pub fn note_end(&mut self, slot: u32, is_followed: bool) {
        self.requests.incomplete -= 1;
        if is_followed {
            self.follow_up(slot);
        }
    }

    pub fn fail(&mut self, slot: u32, failure: Failure) {
        self.requests[slot].failure = Some(Box::new(failure));
        self.complete(slot);
    }

    /// Ends a send to a peer, or a receive whose bytes came after its match.
    pub fn complete_transfer(&mut self, slot: u32) {
        self.release_registration(slot);
        let request = &mut self.requests[slot];
        request.moved = Default::default();
        let (peer, is_send) = (request.peer, request.is_send());
        let remote = self.remote(peer);
        *(if is_send { &mut remote.sending } else { &mut remote.receiving }) -= 1;
        if remote.parting.begun() || remote.ended.is_some() {
            self.attend(peer);
        }
        self.complete(slot);
    }

    pub fn promise(&mut self) -> RequestId {
        self.requests.open(Role::Promise, State::Dependent, NOBODY, Envelope::default(), Buffer::EMPTY)
    }

    pub fn fulfil(&mut self, id: RequestId, failure: Option<Failure>) {
        let is_open = |request: &Request| request.role == Role::Promise && request.state != State::Done;
        if self.requests.get(id).is_some_and(is_open) {
            self.requests[id.slot()].failure = failure.map(Box::new);
            self.complete(id.slot());
        }
    }

    pub fn wake(&mut self, slot: u32) {
        if let Some(waker) = self.requests[slot].waker.take() {
            self.watched -= 1;
            self.news.wakers.push(waker);
            self.has_news = true;
        }
    }

    #[inline(never)]
    fn follow_up(&mut self, slot: u32) {
        self.wake(slot);
        match self.requests[slot].fate {
            Fate::Wanted | Fate::Holds => {}
            Fate::Detached => drop(self.requests.discard(slot)),
            Fate::Feeds(heir) => self.hand_over(slot, heir),
            Fate::Handled(handler, token) => {
                let failure = self.requests.discard(slot).failure;
                self.errands.push_back(Errand::Ended(handler, token, failure));
            }
        }
    }
}
