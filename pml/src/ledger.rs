//! All of the layer's state but its modules, and how a request ends.

use std::collections::VecDeque;

use rankwire_ptl::{Header, PeerId, PeerMap};

use crate::credit::Budget;
use crate::ending::Alarm;
use crate::message::Messages;
use crate::posted::Posted;
use crate::remote::{Outgoing, Remote};
use crate::rendezvous::Errand;
use crate::request::{Express, Fate, Requests, State};
use crate::spares::Spares;
use crate::unexpected::Unexpected;
use crate::{Config, Failure, MessageId, News, RequestId};

pub(crate) struct Ledger {
    pub config: Config,
    pub requests: Requests,
    pub messages: Messages,
    pub posted: Posted,
    pub unexpected: Unexpected,
    /// Probes with no message yet.
    pub probes: Vec<u32>,
    pub remotes: PeerMap<Remote>,
    pub budget: Budget,
    pub spares: Spares,
    /// Counts the messages that arrived.
    pub arrivals: u64,
    /// Messages of starved senders, to be fetched when the reserve has room.
    pub starved: VecDeque<MessageId>,

    /// Peers with something to send or settle.
    pub agenda: Vec<PeerId>,
    /// Calls to memory domains that a sink could not make.
    pub errands: VecDeque<Errand>,
    /// The slot of the request that the current turn is for.
    pub awaited: u32,
    pub news: News,
    pub has_news: bool,
    /// How many requests have a waker.
    pub watched: usize,

    /// Some receives are bound to fail: see `alarms`, and the peers that have ended.
    pub troubled: bool,
    pub alarms: Vec<Alarm>,
    /// We mean to close with every peer, those yet to dial us included.
    pub closing: bool,
    /// The requests that wait for peers to end.
    pub closers: Vec<u32>,
    /// The peers in `remotes` that are not disconnected.
    pub connected: usize,
    /// A bit for each module that has had a link.
    pub used_modules: u64,
}

impl Ledger {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            requests: Requests::default(),
            messages: Messages::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            probes: Vec::new(),
            remotes: PeerMap::default(),
            budget: Budget::new(config.budget, config.job_size),
            spares: Spares::default(),
            arrivals: 0,
            starved: VecDeque::new(),
            agenda: Vec::new(),
            errands: VecDeque::new(),
            awaited: u32::MAX,
            news: News::default(),
            has_news: false,
            watched: 0,
            troubled: false,
            alarms: Vec::new(),
            closing: false,
            closers: Vec::new(),
            connected: 0,
            used_modules: 0,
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

    /// The one module that has had any link, if there is just one.
    #[inline]
    pub fn only_module(&self) -> Option<usize> {
        self.used_modules.is_power_of_two().then(|| self.used_modules.trailing_zeros() as usize)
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
    #[inline]
    pub fn complete(&mut self, slot: u32) {
        self.requests.incomplete -= 1;
        let request = &mut self.requests[slot];
        request.state = State::Done;
        if request.waker.is_some() || request.fate != Fate::Wanted {
            self.follow_up(slot);
        } else if request.has_plain_outcome() {
            request.express =
                if request.buffer.layout.is_none() { Express::Taking } else { Express::Dropping };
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
        request.moved = 0;
        let (peer, is_send) = (request.peer, request.is_send());
        let remote = self.remote(peer);
        *(if is_send { &mut remote.sending } else { &mut remote.receiving }) -= 1;
        if remote.parting.begun() || remote.ended.is_some() {
            self.attend(peer);
        }
        self.complete(slot);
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
        }
    }
}
