//! Our reads and writes of peers' memory.

use std::collections::VecDeque;
use std::io;

use rankwire_ptl::{Error, PeerId, Token};

use crate::claim::{Request, SLOTS, Slot};
use crate::inbox::Ticket;
use crate::limits::Limits;
use crate::offer::Notice;
use crate::partner::{Partner, Partners};
use crate::reach::{self, DENIED, Reach, Way};
use crate::record::{Control, LINE};
use crate::region::Window;
use crate::segment::Tables;

/// One turn starts no further chunk once it has copied this much, so that frames get their turn.
pub const BUDGET: usize = 2 << 20;

pub fn link_ended() -> Error {
    Error::new("the shared-memory link ended during a transfer")
}

fn region_closed() -> Error {
    Error::new("the peer has closed the region")
}

/// How a job is open to the region's owner.
#[derive(Clone, Copy)]
struct Split {
    slot: usize,
    chunk: usize,
    chunks: u16,
}

/// A read or a write.
pub struct Job {
    token: Token,
    partner: Ticket,
    way: Way,
    window: Window,
    offset: usize,
    local: u64,
    len: usize,
    /// All before this has been copied by us.
    done: usize,
    split: Option<Split>,
    failure: Option<Error>,
}

impl Job {
    /// # Safety
    /// `local` is valid until the job's end has been reported, and as many bytes from `offset` on lie
    /// within the window.
    pub unsafe fn new(
        token: Token,
        partner: Ticket,
        way: Way,
        at: (Window, usize),
        local: *const [u8],
    ) -> Self {
        let ((window, offset), len, local) = (at, local.len(), local.cast::<u8>() as u64);
        Self { token, partner, way, window, offset, local, len, done: 0, split: None, failure: None }
    }
}

/// How far a call took a job.
enum Progress {
    /// It has more for us to copy.
    Paused,
    /// The rest, from this chunk on, is with the owner.
    Lent(u16),
    Ended,
}

pub struct Transfers {
    limits: Limits,
    /// Our own.
    tables: Tables,
    /// Jobs that have not had a turn. Those that start together are shared out together.
    new: Vec<Job>,
    /// Jobs with chunks left for us.
    queue: VecDeque<Job>,
    /// Jobs that wait for the owner, with the first chunk that it claimed.
    lent: Vec<(Job, u16)>,
    /// Loans whose end is yet to be reported.
    pub ended: VecDeque<(Token, Result<(), Error>)>,
    free_slots: Vec<usize>,
    serial: u32,
    pub bytes_copied: u64,
}

impl Transfers {
    pub fn new(limits: Limits, tables: Tables) -> Self {
        let (new, queue, lent, ended) = Default::default();
        let free_slots = (0..SLOTS).rev().collect();
        Self { limits, tables, new, queue, lent, ended, free_slots, serial: 0, bytes_copied: 0 }
    }

    pub fn has_loans(&self) -> bool {
        !(self.new.is_empty() && self.queue.is_empty() && self.lent.is_empty() && self.ended.is_empty())
    }

    /// Whether `advance` would get anywhere, or there is an end to report.
    pub fn has_work(&self, partners: &Partners) -> bool {
        !(self.new.is_empty() && self.queue.is_empty() && self.ended.is_empty())
            || self.lent.iter().any(|(job, first)| self.outcome(job, *first, partners).is_some())
    }

    /// Starts a job, and returns its result if it has ended already.
    pub fn start(&mut self, mut job: Job, partners: &mut Partners) -> Option<Result<(), Error>> {
        if job.len < self.limits.split_min.min(BUDGET) && !self.has_loans() {
            self.work(&mut job, partners, &mut { BUDGET });
            return Some(self.finish(job, partners));
        }
        self.new.push(job);
        None
    }

    /// Copies for our own jobs, and returns whether it copied anything. `ask` passes a request for help to a
    /// peer, and is told whether that is worth waking it for.
    pub fn advance(&mut self, partners: &mut Partners, mut ask: impl FnMut(PeerId, Control, bool)) -> bool {
        let mut new = std::mem::take(&mut self.new);
        let is_alone = new.len() + self.queue.len() == 1;
        for mut job in new.drain(..) {
            if let Some(peer) = partners.get(job.partner).and_then(|partner| partner.peer)
                && let Some(request) = self.post(&mut job, is_alone)
            {
                ask(peer, request, job.len >= self.limits.split_wake);
            }
            self.queue.push_back(job);
        }
        self.new = new;
        let mut budget = BUDGET;
        while let Some(mut job) = self.queue.pop_front() {
            match self.work(&mut job, partners, &mut budget) {
                Progress::Paused => {
                    self.queue.push_front(job);
                    break;
                }
                Progress::Lent(first) => self.lent.push((job, first)),
                Progress::Ended => self.end(job, partners),
            }
        }
        self.collect(partners);
        budget != BUDGET
    }

    /// Opens a job to the owner. One that is alone is halved; of several, each rank takes whole ones.
    fn post(&mut self, job: &mut Job, is_alone: bool) -> Option<Control> {
        let len = Some(job.len).filter(|&len| len >= self.limits.split_min.max(1))?;
        let share = if is_alone { len.div_ceil(2) } else { len };
        let chunk =
            share.min(self.limits.chunk_size).max(len.div_ceil(u16::MAX.into())).next_multiple_of(LINE);
        let (slot, chunks) = (self.free_slots.pop()?, len.div_ceil(chunk) as u16);
        let (region, offset, is_write) = (job.window.region.0, job.offset as u64, job.way == Way::ToPeer);
        self.serial = self.serial.wrapping_add(1);
        let request =
            Request { region, offset, len: len as u64, chunk: chunk as u64, buffer: job.local, is_write };
        Slot::new(&self.tables.claims, slot).post(self.serial, request, chunks);
        job.split = Some(Split { slot, chunk, chunks });
        Some(Control::Help(slot as u32, self.serial))
    }

    fn slot(&self, job: &Job) -> Option<Slot<'_>> {
        job.split.map(|split| Slot::new(&self.tables.claims, split.slot))
    }

    /// Fails the jobs with one partner, or with all. Those with a chunk on loan end when it does.
    pub fn cancel(&mut self, only: Option<Ticket>, partners: &Partners) {
        let is_hit = |job: &Job| only.is_none_or(|ticket| job.partner == ticket);
        self.queue.extend(self.new.extract_if(.., |job| is_hit(job)));
        for job in std::mem::take(&mut self.queue) {
            if is_hit(&job) {
                let first = self.slot(&job).map_or(0, |slot| slot.withdraw());
                self.lent.push((job, first));
            } else {
                self.queue.push_back(job);
            }
        }
        for (job, _) in self.lent.iter_mut().filter(|(job, _)| is_hit(job)) {
            job.failure = Some(link_ended());
        }
        self.collect(partners);
    }

    /// Returns when no peer can write to our memory any more.
    pub fn wait_for_claims(&mut self, partners: &Partners) {
        self.cancel(None, partners);
        for (job, first) in &self.lent {
            let lives = || partners.get(job.partner).is_some_and(|partner| !partner.socket.has_ended());
            while self.outcome(job, *first, partners).is_none() && lives() {
                std::thread::yield_now();
            }
        }
    }

    /// Ends the jobs whose claims have ended. What an owner refused goes back into the queue.
    pub fn collect(&mut self, partners: &Partners) {
        let mut index = 0;
        while let Some((job, first)) = self.lent.get(index) {
            let Some(copied) = self.outcome(job, *first, partners) else {
                index += 1;
                continue;
            };
            let (mut job, _) = self.lent.swap_remove(index);
            if copied || job.failure.is_some() {
                self.end(job, partners);
            } else {
                self.free_slots.extend(job.split.take().map(|split| split.slot));
                self.queue.push_back(job);
            }
        }
    }

    fn work(&mut self, job: &mut Job, partners: &mut Partners, budget: &mut usize) -> Progress {
        let Some(partner) = partners.get_mut(job.partner) else { return Progress::Ended };
        while job.done != job.len {
            if *budget == 0 {
                return Progress::Paused;
            } else if let Some(Err(first)) = self.slot(job).map(|slot| slot.claim_front()) {
                return Progress::Lent(first);
            }
            let len = (job.len - job.done).min(job.split.map_or(BUDGET, |split| split.chunk));
            if let Err(cause) = self.copy(job, len, partner) {
                job.failure = Some(cause);
                return self.slot(job).map_or(Progress::Ended, |slot| Progress::Lent(slot.withdraw()));
            }
            job.done += len;
            self.bytes_copied += len as u64;
            *budget = budget.saturating_sub(len);
        }
        Progress::Ended
    }

    /// Copies a job's next `len` bytes.
    fn copy(&self, job: &Job, len: usize, partner: &mut Partner) -> Result<(), Error> {
        let (local, remote) =
            (job.local + job.done as u64, job.window.address + (job.offset + job.done) as u64);
        // SAFETY: `Job::new` vouches for both ranges, and a region in this process is pinned.
        let copy = || unsafe { partner.reach.copy(job.way, local as *mut u8, remote, len) };
        let copied = if job.way == Way::ToPeer || partner.reach == Reach::Threads {
            job.window.pinned(&partner.tables.regions, &self.tables.pin, copy).ok_or_else(region_closed)?
        } else {
            copy()
        };
        copied.map_err(|cause| explain(partner, &cause))
    }

    /// Once the owner's claims on a job have ended, whether it copied them all.
    fn outcome(&self, job: &Job, first: u16, partners: &Partners) -> Option<bool> {
        let Some((slot, split)) =
            self.slot(job).zip(job.split).filter(|_| partners.get(job.partner).is_some())
        else {
            return Some(false);
        };
        // The claims have to meet, or a part would be copied by nobody.
        let met = split.chunk.saturating_mul(first.into()) <= job.done;
        slot.outcome(split.chunks.saturating_sub(first)).map(|copied| copied && met)
    }

    fn end(&mut self, job: Job, partners: &Partners) {
        let ended = (job.token, self.finish(job, partners));
        self.ended.push_back(ended);
    }

    /// The result of a job that nobody works on any more.
    fn finish(&mut self, job: Job, partners: &Partners) -> Result<(), Error> {
        self.free_slots.extend(job.split.map(|split| split.slot));
        match (job.failure, partners.get(job.partner)) {
            (Some(cause), _) => Err(cause),
            (None, None) => Err(link_ended()),
            (None, Some(partner))
                if job.way == Way::FromPeer && !job.window.is_open(&partner.tables.regions) =>
            {
                Err(region_closed())
            }
            (None, Some(_)) => Ok(()),
        }
    }
}

/// Describes a failed copy. After a denial, neither end tries again.
fn explain(partner: &mut Partner, cause: &io::Error) -> Error {
    if reach::is_denial(cause) {
        partner.reach = DENIED;
        let _ = Notice::Denied.send(&partner.socket);
    }
    Error::during("cannot copy between this process and the peer's", cause)
}
