//! What a run waits for, and how it hears of the outcome.

use rankwire_p2p::{Buffer, Completion, Error, ErrorKind, Request};

use super::{Run, Work};
use crate::schedule::Peer;
use crate::slots::Need;
use crate::tag;

/// What a run waits for.
#[derive(Clone, Copy)]
pub enum Stall {
    /// A request, whose outcome goes to [`Run::settle`].
    Request(Pending),
    /// A rank at the other end of a slot. [`Run::doze`] makes a request of that.
    Slot(Need, Peer, usize),
}

#[derive(Clone, Copy)]
pub struct Pending {
    pub request: Request,
    pub purpose: Purpose,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Send {
        to: u32,
    },
    Receive {
        from: u32,
        len: usize,
    },
    /// Word from the rank with this index in the slots.
    Wake(usize),
    Turn,
}

impl Run {
    /// Whether a [`Stall::Slot`] is over.
    #[inline(always)]
    pub fn is_ready(&self, work: &Work<'_>, need: Need, mate: usize) -> bool {
        // SAFETY: the run has its turn.
        self.has_slots && unsafe { Self::slots(work) }.has(need, mate)
    }

    /// Makes the next stall a request that ends after a [`Stall::Slot`], unless that is over.
    #[cold]
    pub fn doze(&mut self, work: &Work<'_>, need: Need, peer: Peer, mate: usize) {
        // SAFETY: the run has its turn.
        if self.has_slots && unsafe { Self::slots(work) }.ask_for_word(need, mate, self.tag | tag::WAKE) {
            // SAFETY: the buffer is empty.
            match unsafe { work.channel.irecv(peer.place as i32, self.tag | tag::WAKE, Buffer::EMPTY) } {
                Ok(request) => self.awaited = Some(Pending { request, purpose: Purpose::Wake(mate) }),
                Err(error) => self.fail(work, error),
            }
        }
    }

    /// Takes the outcome of the request of the last stall.
    pub fn settle(&mut self, work: &Work<'_>, outcome: Result<Completion, Error>) {
        let awaited = self.awaited.take();
        let Some(Pending { purpose, .. }) = awaited.or_else(|| self.workspace().pending.pop_front()) else {
            return;
        };
        if let Purpose::Wake(mate) = purpose {
            // SAFETY: a run that has dozed has its turn.
            unsafe { Self::slots(work) }.withdraw(mate);
        }
        self.has_landed = awaited.is_some() && matches!(purpose, Purpose::Receive { .. });
        match (purpose, outcome) {
            (Purpose::Receive { from, len }, Ok(got)) if got.len != len => {
                self.note_length(work, from, len, Some(got.len))
            }
            (Purpose::Receive { from, len }, Err(error)) if error.kind() == ErrorKind::Truncated => {
                self.note_length(work, from, len, None);
            }
            (_, Err(error)) => self.fail(work, error),
            (_, Ok(_)) => {}
        }
    }

    /// Notes an error after which the run goes on with empty messages, unless it has had one before.
    #[cold]
    pub fn spoil(&mut self, work: &Work<'_>, error: Error) {
        if self.error.is_some() { self.fail(work, error) } else { self.error = Some(error) }
    }

    /// Calls the run off. It still has to be advanced until its requests have ended.
    #[cold]
    pub fn fail(&mut self, work: &Work<'_>, error: Error) {
        self.error.get_or_insert(error);
        self.next = usize::MAX;
        if !std::mem::replace(&mut self.has_failed, true) {
            let pending = self.workspace.iter().flat_map(|workspace| &workspace.pending).chain(&self.awaited);
            let transfers = pending.filter(|pending| !matches!(pending.purpose, Purpose::Turn));
            transfers.for_each(|pending| work.channel.worker().cancel(pending.request));
        }
    }
}
