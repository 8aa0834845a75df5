//! The regions, keys and transfers of the memory domain.

use std::collections::VecDeque;
use std::time::Instant;

use rankwire_ptl::{Error, PeerId, Token};
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::window::Tag;
use crate::constants::MAX_PAYLOAD;
use crate::ofi::{Info, Registration, Remote};

/// The end of a transfer, which the next turn tells the sink.
pub struct Report(pub Token, pub Result<(), Error>);

/// The longest piece. Its completion shows that the link is alive.
const MAX_PIECE: usize = 8 << 20;

/// A key as it travels.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key {
    pub address: u64,
    pub len: u64,
    pub key: u64,
    pub writable: bool,
}

/// A read or a write that has not ended.
pub struct Job {
    pub peer: PeerId,
    pub token: Token,
    pub is_write: bool,
    pub local: *mut u8,
    pub len: usize,
    pub remote: Remote,
    pub registration: Option<Registration>,
    pub posted: usize,
    /// The pieces that the provider has.
    pub pieces: usize,
    /// Whether it is in its link's queue.
    pub queued: bool,
    /// When its link ended.
    pub orphaned: Option<Instant>,
    pub result: Result<(), Error>,
}

// SAFETY: the loan of the memory goes with the value.
unsafe impl Send for Job {}

pub struct Rma {
    pub regions: Slab<(Registration, Key)>,
    /// Each with the tag of the link that it came on.
    pub keys: Slab<(Tag, Key)>,
    pub jobs: Slab<Job>,
    pub threshold: Option<usize>,
    pub direct: bool,
    pub piece: usize,
}

impl Rma {
    /// With no `threshold`, it is off.
    pub fn new(info: &Info, threshold: Option<usize>) -> Self {
        let direct = !info.provider_name().ends_with("ofi_rxd");
        Self {
            regions: Slab::new(),
            keys: Slab::new(),
            jobs: Slab::new(),
            threshold: threshold.filter(|_| info.has_rma()),
            direct,
            piece: if direct { info.endpoint().max_msg_size.min(MAX_PIECE) } else { MAX_PAYLOAD },
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.threshold.is_some()
    }

    pub fn is_direct(&self) -> bool {
        self.direct
    }

    #[inline]
    pub fn has_transfers(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn has_regions(&self) -> bool {
        !self.regions.is_empty()
    }

    pub fn describe(&self) -> &'static str {
        match (self.is_enabled(), self.direct) {
            (false, _) => "no RMA",
            (true, false) => "RMA through buffers",
            (true, true) => "direct RMA",
        }
    }

    /// Stops waiting for a piece that can no longer touch the lent memory.
    pub fn abandon_piece(&mut self, job: usize) {
        self.jobs[job].pieces -= 1;
    }

    /// Fails the transfers of a link that is gone.
    pub fn end_link(&mut self, peer: PeerId, cause: &Error, reports: &mut VecDeque<Report>) {
        let ended: Vec<_> = self
            .jobs
            .iter()
            .filter(|(_, job)| job.peer == peer && job.orphaned.is_none())
            .map(|(index, _)| index)
            .collect();
        for index in ended {
            let job = &mut self.jobs[index];
            (job.result, job.queued, job.orphaned) = (Err(cause.clone()), false, Some(Instant::now()));
            self.settle(index, reports);
        }
    }

    /// Since when the provider has kept memory of a link that is gone.
    pub fn oldest_orphan(&self) -> Option<Instant> {
        self.jobs.iter().filter_map(|(_, job)| job.orphaned).min()
    }

    /// Ends all registrations and loans, once all links are gone and their endpoint is to close.
    pub fn abandon_all(&mut self, reports: &mut VecDeque<Report>) {
        self.regions.clear();
        reports.extend(self.jobs.drain().map(|job| Report(job.token, job.result)));
    }

    /// Ends the loan if nothing of the transfer is left.
    pub fn settle(&mut self, index: usize, reports: &mut VecDeque<Report>) {
        if self.jobs[index].pieces == 0 && !self.jobs[index].queued {
            let job = self.jobs.remove(index);
            reports.push_back(Report(job.token, job.result));
        }
    }
}
