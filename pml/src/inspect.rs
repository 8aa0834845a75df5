//! What the layer is doing, for status and deadlock reports.

use rankwire_ptl::PeerId;

use crate::envelope::Envelope;
use crate::failure::Failure;
use crate::handle::RequestId;
use crate::layer::Pml;
use crate::remote::members;
use crate::request::{Fate, NOBODY, Role, State};

/// A request as it stands.
#[derive(Clone, Debug)]
pub struct RequestReport {
    /// Its id.
    pub id: RequestId,
    /// What it does.
    pub role: Role,
    /// Its peer, unless it has none or takes any.
    pub peer: Option<PeerId>,
    /// Its pattern, or its message's envelope. A send has its receiver's context.
    pub envelope: Envelope,
    /// The length of its buffer.
    pub len: usize,
    /// Whether only the peer's program can advance it, by a matching call.
    pub unmatched: bool,
    /// Whether it is done.
    pub done: bool,
    /// Whether nobody will wait for it.
    pub detached: bool,
    /// Whether its end wakes a task or a thread.
    pub watched: bool,
}

/// A message that waits for its receive.
#[derive(Clone, Debug)]
pub struct WaitingMessage {
    /// Its sender.
    pub peer: PeerId,
    /// Its envelope.
    pub envelope: Envelope,
    /// Its length.
    pub len: usize,
}

/// Our dealings with one peer.
#[derive(Clone, Debug)]
pub struct PeerReport {
    /// The peer.
    pub peer: PeerId,
    /// The modules whose links to it are up, the primary first.
    pub modules: Vec<usize>,
    /// The frames that modules took for it.
    pub frames_sent: u64,
    /// The frames that were handled from it.
    pub frames_handled: u64,
    /// Whether a frame waits to leave for it, or a matched transfer is under way.
    pub busy: bool,
    /// Whether it has said goodbye.
    pub left: bool,
    /// Why its links are gone, if they are.
    pub ended: Option<Failure>,
}

/// The lengths of the queues, now and at their greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Depths {
    pub posted: usize,
    pub posted_peak: usize,
    pub unexpected: usize,
    pub unexpected_peak: usize,
}

impl Pml {
    /// A request, unless `id` names none.
    pub fn report(&self, id: RequestId) -> Option<RequestReport> {
        let request = self.ledger.requests.get(id)?;
        Some(RequestReport {
            id,
            role: request.role,
            peer: Some(request.peer).filter(|&peer| peer != NOBODY),
            envelope: request.envelope,
            len: request.buffer.len,
            unmatched: matches!(request.state, State::Posted | State::Announced | State::Local)
                && request.role != Role::Active,
            done: request.state == State::Done,
            detached: request.fate == Fate::Detached,
            watched: request.waker.is_some(),
        })
    }

    /// Every request that the program started and has not taken.
    pub fn requests(&self) -> Vec<RequestReport> {
        let requests = &self.ledger.requests;
        let slots = requests.select(|request| matches!(request.fate, Fate::Wanted | Fate::Detached));
        slots.into_iter().filter_map(|slot| self.report(requests.id(slot))).collect()
    }

    /// The messages that wait for a receive, oldest first.
    pub fn waiting_messages(&self) -> impl Iterator<Item = WaitingMessage> {
        self.ledger.unexpected.iter().map(|slot| {
            let message = &self.ledger.messages[slot];
            WaitingMessage { peer: message.peer, envelope: message.envelope, len: message.len }
        })
    }

    /// Every peer in use.
    pub fn peers(&self) -> impl Iterator<Item = PeerReport> {
        self.ledger.remotes.iter().map(|(peer, remote)| PeerReport {
            peer,
            modules: (remote.primary.into_iter())
                .chain(members(remote.up).filter(|&module| Some(module) != remote.primary))
                .collect(),
            frames_sent: remote.frames_sent,
            frames_handled: remote.frames_handled,
            busy: remote.on_agenda || !remote.backlog.is_empty() || remote.receiving != 0,
            left: remote.parting.heard_goodbye,
            ended: remote.ended.clone(),
        })
    }

    /// The lengths of the queues.
    pub fn depths(&self) -> Depths {
        let (posted, unexpected) = (&self.ledger.posted, &self.ledger.unexpected);
        Depths {
            posted: posted.len(),
            posted_peak: posted.peak,
            unexpected: unexpected.len,
            unexpected_peak: unexpected.peak,
        }
    }
}
