//! How our dealings with a peer end: by goodbye, or by its loss.
//!
//! We say goodbye once our matched receives from the peer are done. It answers with a farewell once
//! it has all that we sent, or is closing too and will never receive the rest. Only then are the
//! links dropped, as closing a socket sooner can lose what is in it.

use rankwire_ptl::{Error, PeerId};

use crate::alarm::{Alarm, Reach};
use crate::buffer::Buffer;
use crate::credit::Charge;
use crate::envelope::{Context, Envelope};
use crate::failure::Failure;
use crate::frame::{self, Breach, Kind};
use crate::handle::RequestId;
use crate::layer::Pml;
use crate::ledger::{Errand, Ledger};
use crate::message::Body;
use crate::remote::Outgoing;
use crate::request::{NOBODY, Request, Role, State};
use crate::send::SELF_EAGER_LIMIT;

impl Pml {
    /// Says goodbye to one peer, or to all. The request is done when they have all that we sent,
    /// or are lost. Receives that wait for them fail.
    pub fn close(&mut self, peer: Option<PeerId>) -> RequestId {
        let ledger = &mut self.ledger;
        ledger.closing |= peer.is_none();
        let peers =
            peer.map_or_else(|| ledger.remotes.iter().map(|(peer, _)| peer).collect(), |peer| vec![peer]);
        for &peer in &peers {
            let remote = ledger.remote(peer);
            remote.parting.closing = true;
            remote.direct = 0;
            ledger.attend(peer);
        }
        let failure = Failure::Closed(peer.unwrap_or(ledger.config.me));
        ledger.fail_posted(&failure, |request| peer.is_none_or(|peer| request.peer == peer));
        let subject = peer.unwrap_or(NOBODY);
        let id =
            ledger.requests.open(Role::Close, State::Dependent, subject, Envelope::default(), Buffer::EMPTY);
        ledger.closers.push(id.slot());
        self.serve();
        self.ledger.settle_closers();
        id
    }

    /// Gives a peer up, on word from elsewhere. Messages that have arrived from it stay readable.
    pub fn lose(&mut self, peer: PeerId, cause: Error) {
        if peer != self.ledger.config.me {
            self.ledger.lose(peer, cause);
            self.serve();
        }
    }

    /// Takes a peer of [`News::silent`](crate::News::silent) to have finalized, as if it had said goodbye.
    pub fn excuse(&mut self, peer: PeerId) {
        if self.ledger.remote(peer).ended.is_none() {
            self.ledger.on_goodbye(peer);
            self.ledger.end(peer, Failure::Closed(peer));
            self.serve();
        }
    }

    /// Why nothing more can be sent to a peer, if so.
    pub fn standing(&self, peer: PeerId) -> Option<Failure> {
        self.ledger.standing(peer)
    }

    /// Drops a peer whose close is done, with its unclaimed messages, so that its slot can be used
    /// again. Returns `false`, and does nothing, while it is still closing.
    pub fn forget(&mut self, peer: PeerId) -> bool {
        let ledger = &mut self.ledger;
        if !ledger.is_closed(peer) {
            return false;
        }
        for slot in ledger.messages.select(|message| message.peer == peer) {
            let message = &mut ledger.messages[slot];
            if !message.claimed {
                ledger.withdraw(slot);
            } else if let Charge::Share(_) = message.charge {
                message.charge = Charge::Nothing;
            }
        }
        self.serve_if_needed();
        if let Some(remote) = self.ledger.remotes.remove(peer) {
            self.ledger.budget.close(&remote.account);
        }
        true
    }

    /// Fails receives on `context` that a lost peer may have been meant to match.
    pub fn alarm(&mut self, context: Context, reach: Reach, failure: Failure) {
        let ledger = &mut self.ledger;
        let alarm = Alarm { context, reach, failure };
        let failed =
            ledger.fail_posted(&alarm.failure, |request| alarm.covers(request.peer, &request.envelope));
        if reach == Reach::Everything {
            for slot in
                ledger.messages.select(|message| message.envelope.context == context && !message.claimed)
            {
                ledger.unexpected.remove(slot);
                ledger.discard(slot);
            }
        }
        if reach != Reach::NextWildcard || failed == 0 {
            ledger.alarms.push(alarm);
        }
        self.serve_if_needed();
    }

    /// The loss by which all receives on `context` fail, if there has been one.
    pub fn breakage(&self, context: Context) -> Option<Failure> {
        self.ledger.breakage(context).cloned()
    }

    /// Forgets the alarms of a context that is no longer used.
    pub fn retire(&mut self, context: Context) {
        self.ledger.alarms.retain(|alarm| alarm.context != context);
    }

    /// Takes the next step of a goodbye, if one is due.
    pub(crate) fn part(&mut self, peer: PeerId) {
        let remote = self.ledger.remote(peer);
        let parting = remote.parting;
        if remote.ended.is_some() || !parting.begun() || remote.receiving != 0 {
            return;
        }
        let unlinked = remote.primary.is_none() && remote.up == 0 && remote.sending == 0;
        if parting.closing && (unlinked || (parting.said_farewell && remote.backlog.is_empty())) {
            self.ledger.end(peer, Failure::Closed(peer));
        } else if parting.heard_goodbye {
            if !parting.said_farewell && (remote.offers == 0 || parting.closing) {
                remote.parting.said_farewell = true;
                self.ledger.reply(peer, frame::bare(Kind::Farewell), None);
            }
        } else if !parting.said_goodbye {
            remote.parting.said_goodbye = true;
            self.ledger.reply(peer, frame::bare(Kind::Goodbye), None);
        }
    }

    /// Drops the links of a peer that has ended.
    pub(crate) fn disconnect(&mut self, peer: PeerId) {
        let remote = self.ledger.remote(peer);
        if !remote.disconnected || remote.up != 0 {
            self.modules.iter_mut().for_each(|module| module.disconnect(peer));
            self.pending = true;
            (remote.up, remote.dialling) = (0, 0);
            self.ledger.connected -= usize::from(!std::mem::replace(&mut remote.disconnected, true));
        }
        self.ledger.settle_closers();
    }
}

impl Ledger {
    #[inline]
    pub fn standing(&self, peer: PeerId) -> Option<Failure> {
        let remote = self.remotes.get(peer)?;
        remote.ended.clone().or(remote.parting.begun().then_some(Failure::Closed(peer)))
    }

    pub fn on_goodbye(&mut self, peer: PeerId) {
        let remote = self.remote(peer);
        remote.parting.heard_goodbye = true;
        remote.direct = 0;
        let failure = Failure::Closed(peer);
        remote.backlog.retain(|entry| !matches!(entry, Outgoing::Send(_)));
        if remote.sending != 0 {
            let unmatched =
                |send: &Request| send.peer == peer && matches!(send.state, State::Queued | State::Announced);
            for slot in self.requests.select(unmatched) {
                self.abort_transfer(slot, &failure);
            }
        }
        // A receive from a rank that has finalized stays, for the deadlock report to explain.
        if !self.is_in_job(peer) {
            self.fail_posted(&failure, |request| request.peer == peer);
        }
        self.errands.push_back(Errand::Gone(peer, Box::new(failure)));
        self.attend(peer);
    }

    pub fn on_farewell(&mut self, peer: PeerId) -> Result<(), Breach> {
        if !self.remote(peer).parting.said_goodbye {
            return Err("it answered a goodbye that was not said");
        }
        self.end(peer, Failure::Closed(peer));
        Ok(())
    }

    /// A peer's links have failed, or none could be made. A rank that has finalized looks just like that.
    pub fn suspect(&mut self, peer: PeerId, cause: Error) {
        let may_ask = self.config.has_referee && self.is_in_job(peer);
        let remote = self.remote(peer);
        if !may_ask
            || remote.frames_handled != 0
            || remote.ended.is_some()
            || remote.sending == 0 && remote.parting.begun()
        {
            self.lose(peer, cause);
        } else if !std::mem::replace(&mut remote.is_suspect, true) {
            self.news.silent.push((peer, cause));
            self.has_news = true;
        }
    }

    /// A peer's links have failed. After a goodbye from either end, that is no loss.
    pub fn lose(&mut self, peer: PeerId, cause: Error) {
        let remote = self.remote(peer);
        if remote.ended.is_some() {
            return;
        }
        if remote.parting.said_farewell || (remote.parting.said_goodbye && remote.sending == 0) {
            return self.end(peer, Failure::Closed(peer));
        }
        self.news.losses.push((peer, cause.clone()));
        self.has_news = true;
        self.end(peer, Failure::Lost { peer, cause });
    }

    fn end(&mut self, peer: PeerId, failure: Failure) {
        let remote = self.remote(peer);
        remote.ended = Some(failure.clone());
        remote.direct = 0;
        remote.primary = None;
        remote.credit_due = false;
        (remote.backlog, remote.streams, remote.staged) = Default::default();
        let (transfers, offers) = (remote.sending + remote.receiving, remote.offers);
        if offers != 0 {
            self.remote(peer).offers = 0;
            for slot in self
                .messages
                .select(|message| message.peer == peer && matches!(message.body, Body::Offered(_)))
            {
                self.messages.replace_body(slot, Body::Failed(failure.clone()));
            }
        }
        if transfers != 0 {
            let moving = [State::Queued, State::Announced, State::Streaming, State::Reading];
            for slot in
                self.requests.select(|request| request.peer == peer && moving.contains(&request.state))
            {
                self.abort_transfer(slot, &failure);
            }
        }
        if !self.is_in_job(peer) || matches!(failure, Failure::Lost { .. }) {
            self.fail_posted(&failure, |request| request.peer == peer);
        }
        self.errands.push_back(Errand::Gone(peer, Box::new(failure)));
        self.attend(peer);
    }

    /// Ends a transfer with a peer that takes no more part in it, once its loans are back.
    pub fn abort_transfer(&mut self, slot: u32, failure: &Failure) {
        let in_job = self.is_in_job(self.requests[slot].peer) && !self.closing;
        let request = &mut self.requests[slot];
        // Had the rank finalized a moment later, a short send that it never receives would have
        // succeeded. Programs that work on other MPIs have such sends.
        let excused = in_job
            && matches!(failure, Failure::Closed(_))
            && request.role == Role::Send
            && request.len <= SELF_EAGER_LIMIT;
        // A peer closes only when its matched receives are done. The end of a loan may lag behind that, on another link.
        let has_arrived = matches!(failure, Failure::Closed(peer) if *peer == request.peer)
            && (request.is_send()
                && request.state == State::Streaming
                && request.moved.prefix == request.len);
        if !request.cancelled && !excused && !has_arrived {
            request.failure = Some(Box::new(failure.clone()));
        }
        request.state = State::Failing;
        if request.loans == 0 {
            self.complete_transfer(slot);
        }
    }

    fn fail_posted(&mut self, failure: &Failure, filter: impl Fn(&Request) -> bool) -> usize {
        if self.posted.len() == 0 && self.probes.is_empty() {
            return 0;
        }
        let slots = self.requests.select(|request| request.state == State::Posted && filter(request));
        for &slot in &slots {
            self.unpost(slot);
            self.fail(slot, failure.clone());
        }
        slots.len()
    }

    /// Whether it is plain that [`Ledger::doom`] has nothing against a receive from `peer`.
    #[inline(always)]
    pub fn is_sound(&self, peer: PeerId) -> bool {
        !self.closing
            && self.alarms.is_empty()
            && self.remotes.get(peer).is_none_or(|remote| remote.direct != 0)
    }

    /// Why a receive that finds no message would wait in vain.
    pub fn doom(&mut self, peer: PeerId, pattern: &Envelope) -> Option<Failure> {
        if self.closing {
            return Some(Failure::Closed(self.config.me));
        }
        match self.remotes.get(peer).map(|remote| (&remote.ended, remote.parting.begun())) {
            Some((Some(lost @ Failure::Lost { .. }), _)) => return Some(lost.clone()),
            Some((_, true)) if !self.is_in_job(peer) => return Some(Failure::Closed(peer)),
            _ => {}
        }
        let at = self.alarms.iter().position(|alarm| alarm.covers(peer, pattern))?;
        let once = self.alarms[at].reach == Reach::NextWildcard;
        Some(if once { self.alarms.remove(at).failure } else { self.alarms[at].failure.clone() })
    }

    pub fn breakage(&self, context: Context) -> Option<&Failure> {
        let is_total = |alarm: &&Alarm| alarm.context == context && alarm.reach == Reach::Everything;
        self.alarms.iter().find(is_total).map(|alarm| &alarm.failure)
    }

    fn is_in_job(&self, peer: PeerId) -> bool {
        peer.0 < self.config.job_size
    }

    fn is_closed(&self, peer: PeerId) -> bool {
        self.remotes
            .get(peer)
            .is_none_or(|remote| remote.disconnected && remote.sending + remote.receiving == 0)
    }

    fn settle_closers(&mut self) {
        for slot in std::mem::take(&mut self.closers) {
            let done = match self.requests[slot].peer {
                NOBODY => self.connected == 0 && self.remotes.iter().all(|(peer, _)| self.is_closed(peer)),
                peer => self.is_closed(peer),
            };
            if done { self.complete(slot) } else { self.closers.push(slot) }
        }
    }

    /// Ends everything, once the modules and so their loans are gone.
    pub fn abandon(&mut self) {
        let closed = Failure::Closed(self.config.me);
        self.closing = true;
        for slot in self.requests.select(|request| request.loans != 0) {
            self.requests[slot].loans = 0;
            if self.requests[slot].state == State::Failing {
                self.complete_transfer(slot);
            }
        }
        for peer in self.remotes.iter().map(|(peer, _)| peer).collect::<Vec<_>>() {
            if self.remote(peer).ended.is_none() {
                self.end(peer, closed.clone());
            }
            let remote = self.remote(peer);
            (remote.up, remote.disconnected, remote.on_agenda) = (0, true, false);
        }
        self.fail_posted(&closed, |_| true);
        self.connected = 0;
        self.settle_closers();
        self.agenda.clear();
        self.errands.retain(|errand| matches!(errand, Errand::Ended(..) | Errand::Gone(..)));
    }
}
