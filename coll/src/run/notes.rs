//! How a run finds that the ranks disagree.

use super::{Run, Work};
use crate::fault;
use crate::note::{self, Signature};
use crate::schedule::{Peer, Span};

impl Run {
    fn signature(work: &Work<'_>) -> Signature {
        let operation = if work.channel.worker().is_strict() { work.reduction.combine.name() } else { "" };
        Signature::new(work.channel.rank() as u32, work.name, operation, work.schedule.terms)
    }

    #[inline(never)]
    pub(super) unsafe fn write_note(&mut self, work: &Work<'_>, span: Span) {
        let calls = self
            .conflict
            .as_deref()
            .cloned()
            .unwrap_or_else(|| [Self::signature(work), Self::signature(work)]);
        // SAFETY: the span is scratch of its own.
        note::write(&calls, unsafe { &mut *self.part(work, span).bytes() });
    }

    #[inline(never)]
    pub(super) fn compare(&mut self, work: &Work<'_>, from: Peer, bytes: &[u8]) {
        let Some([one, other]) = note::read(bytes) else {
            return self.note_length(work, from.place, bytes.len(), Some(bytes.len()));
        };
        let mut calls = if one.agrees_with(&other) { [Self::signature(work), other] } else { [one, other] };
        if self.conflict.is_none() && !calls[0].agrees_with(&calls[1]) {
            calls.sort_by_key(|call| call.place);
            self.conflict = Some(Box::new(calls));
        }
    }

    #[inline(always)]
    pub(super) fn judge(&mut self, work: &Work<'_>) {
        if let Some(calls) = self.conflict.take() {
            self.error = Some(fault::conflict(work.channel, work.name, self.tag, &calls));
        }
        if self.error.is_some() {
            self.next = usize::MAX;
        }
    }

    #[cold]
    pub(super) fn note_length(&mut self, work: &Work<'_>, from: u32, expected: usize, got: Option<usize>) {
        self.error.get_or_insert_with(|| fault::wrong_length(work.channel, work.name, from, expected, got));
    }
}
