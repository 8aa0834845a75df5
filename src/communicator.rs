//! Communicators, and the making of new ones.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_runtime::{Call, Comm};

use crate::{Error, Result};

const DEFAULT_LIMIT: usize = 1 << 30;

/// A group of ranks whose messages are apart from those of every other communicator.
///
/// Messages from one rank to another are received in the order they were sent, where a receive
/// matches both. Any number of threads may send and receive at once. A clone is another handle on
/// the same communicator, for a thread or a task to own.
///
/// Every rank must call a communicator's *collectives* in the same order, and so from one thread at
/// a time. Where the ranks disagree on a length, those whose result it would spoil get an error.
#[derive(Clone)]
pub struct Communicator {
    pub(crate) raw: Arc<Comm>,
    deadline: Option<Instant>,
    pub(crate) limit: usize,
}

impl Communicator {
    pub(crate) fn new(raw: impl Into<Arc<Comm>>) -> Self {
        Self { raw: raw.into(), deadline: None, limit: DEFAULT_LIMIT }
    }

    /// The program's call, with this handle's deadline.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn call(&self, name: &'static str) -> Call {
        Call::here(name).until(self.deadline)
    }

    /// This rank's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.raw.rank() as usize
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.raw.partners().size() as usize
    }

    /// A handle whose blocking sends, receives, probes and scopes give up at `deadline`, with
    /// [`TimedOut`](crate::ErrorKind::TimedOut).
    ///
    /// The deadline holds until the match: an operation that times out has moved no message, and
    /// one that has matched runs to its end. Collectives, futures and owned requests do not heed it.
    #[must_use]
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self.clone() }
    }

    /// As [`Communicator::with_deadline`], for a deadline that is `timeout` from now.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(timeout), ..self.clone() }
    }

    /// A handle on which the receives that allocate, such as [`Communicator::recv_vec`], refuse a
    /// message of more than `bytes`. The limit is otherwise 1 GiB.
    #[must_use]
    pub fn with_limit(&self, bytes: usize) -> Self {
        Self { limit: bytes, ..self.clone() }
    }

    /// A new communicator of the same ranks, whose messages never meet this one's. It is a collective.
    #[track_caller]
    pub fn dup(&self) -> Result<Self> {
        Ok(Self::new(self.raw.dup(&Call::here("dup"))?))
    }

    /// A new communicator of the ranks that give the same `color`, numbered in the order of their
    /// `key`s and then of their ranks. It is a collective.
    #[track_caller]
    pub fn split(&self, color: usize, key: usize) -> Result<Self> {
        // A rank with a bad argument still takes part, so that the others do not wait for it.
        let (raw_color, raw_key) = i32::try_from(color).ok().zip(i32::try_from(key).ok()).unzip();
        let made = self.raw.split(raw_color, raw_key.unwrap_or(0), &Call::here("split"))?;
        made.map(Self::new).ok_or_else(|| {
            Error::invalid_argument(format!("color {color} and key {key} must be from 0 to {}", i32::MAX))
        })
    }

    /// A new communicator of the ranks on this host, in their present order. It is a collective.
    #[track_caller]
    pub fn split_by_host(&self) -> Result<Self> {
        let made = self.raw.split_shared(Some(0), &Call::here("split_by_host"))?;
        made.map(Self::new)
            .ok_or_else(|| Error::invalid_argument("the other end of the connection is on another host"))
    }

    /// Ends every rank of this rank's job, members or not, with `code` as the exit code if it says failure.
    pub fn abort(&self, code: i32) -> ! {
        if self.raw.worker().is_forked() {
            std::process::exit((code & 0xff).max(1));
        }
        self.raw.abort(code)
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Communicator");
        fields.field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}
