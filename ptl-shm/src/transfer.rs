//! Reads and writes under way, and our help with the reads of peers.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_ptl::{Error, PeerId, Region, Token};

use crate::claim::{REQUEST, SLOTS, Slot};
use crate::heap::{Mappings, Place};
use crate::inbox::Ticket;
use crate::limits::Limits;
use crate::offer::Notice;
use crate::partner::{DENIED, Partner, Partners, Reach, Way};
use crate::record::LINE;
use crate::region::{Regions, Window};

/// One call starts no further chunk once it has copied this much.
const BUDGET: usize = 2 << 20;
/// A longer job waits for the next turn. In an exchange our own offers then leave first, and both ranks copy at once.
const AT_ONCE: usize = 64 << 10;
/// How far past the middle the reader copies, as the owner starts later and has to report back.
const HEAD_START: usize = 4 << 10;

pub fn link_ended() -> Error {
    Error::new("the shared-memory link ended during a transfer")
}

fn region_closed() -> Error {
    Error::new("the peer has closed the region")
}

/// What a reader asks of a region's owner.
struct Request {
    region: Region,
    offset: u64,
    len: u64,
    chunk: u64,
    destination: Place,
}

impl Request {
    fn store(&self, slot: &Slot) {
        for (index, value) in [self.region.0, self.offset, self.len, self.chunk].into_iter().enumerate() {
            slot.0.word(REQUEST + 8 * index).store(value, Relaxed);
        }
        self.destination.store(&slot.0, REQUEST + 32);
    }

    fn load(slot: &Slot) -> Self {
        let [region, offset, len, chunk] =
            std::array::from_fn(|index| slot.0.word(REQUEST + 8 * index).load(Relaxed));
        Self { region: Region(region), offset, len, chunk, destination: Place::load(&slot.0, REQUEST + 32) }
    }
}

/// The part of a job that is open to the region's owner.
#[derive(Clone, Copy)]
struct Split {
    slot: usize,
    /// Where in the job the first chunk starts.
    start: usize,
    chunk: usize,
    chunks: u32,
}

/// A read or a write.
pub struct Job {
    token: Token,
    partner: Ticket,
    way: Way,
    window: Window,
    offset: usize,
    local: Place,
    len: usize,
    /// All before this has been copied by us.
    done: usize,
    /// Cleared when the owner will not help.
    may_split: bool,
    split: Option<Split>,
    failure: Option<Error>,
}

impl Job {
    /// # Safety
    /// `local` is valid for `len` bytes until the job's end has been reported, and `offset + len`
    /// lies within the window.
    pub unsafe fn new(
        token: Token,
        partner: Ticket,
        way: Way,
        window: Window,
        offset: usize,
        local: Place,
        len: usize,
    ) -> Self {
        let may_split = way == Way::FromPeer;
        Self {
            token,
            partner,
            way,
            window,
            offset,
            local,
            len,
            done: 0,
            may_split,
            split: None,
            failure: None,
        }
    }

    /// The owner has `len` bytes of its own to read. Unless ours are far more, pieces would only add system calls.
    pub fn expect_no_help(&mut self, len: usize) {
        self.may_split &= self.len > BUDGET.max(len.saturating_mul(2));
    }

    fn slot<'a>(&self, partner: &'a Partner) -> Option<(&'a Slot, Split)> {
        let split = self.split?;
        Some((&partner.slots.as_ref()?[split.slot].0, split))
    }

    /// Offers the rest of the job to the owner, if a slot is free. The first chunk stays ours.
    fn post(&mut self, partner: &mut Partner, limits: &Limits) {
        let Some(slots) = &mut partner.slots else { return };
        let Some(index) = slots.iter().position(|(_, in_use)| !in_use) else { return };
        let rest = self.len - self.done;
        let chunk =
            (rest.div_ceil(2) + HEAD_START.min(rest / 4)).next_multiple_of(LINE).min(limits.chunk_size);
        let Ok(chunks @ 2..) = u32::try_from(rest.div_ceil(chunk)) else { return };
        let (slot, in_use) = &mut slots[index];
        let request = Request {
            region: self.window.region,
            offset: (self.offset + self.done) as u64,
            len: rest as u64,
            chunk: chunk as u64,
            destination: Place { address: self.local.address + self.done as u64, ..self.local },
        };
        request.store(slot);
        slot.post(chunks);
        *in_use = true;
        self.split = Some(Split { slot: index, start: self.done, chunk, chunks });
        if rest >= limits.split_wake {
            partner.bell.ring();
        }
    }
}

/// How far a call took a job.
enum Progress {
    /// It has more for us to copy.
    Paused,
    /// The rest, from this chunk on, is with the owner.
    Lent(u32),
    Ended,
}

#[derive(Default)]
pub struct Copied {
    pub own: u64,
    pub for_peers: u64,
}

pub struct Transfers {
    limits: Limits,
    /// Jobs with chunks left for us.
    queue: VecDeque<Job>,
    /// Jobs that wait for the owner, with the first chunk that it claimed.
    lent: Vec<(Job, u32)>,
    /// Loans whose end is yet to be reported.
    pub ended: VecDeque<(Token, Result<(), Error>)>,
    /// A peer that could help with a long read, if it had a ring.
    pub ring_wish: Option<PeerId>,
    /// Where peers ask for our help.
    pub requests: Vec<(Ticket, [Slot; SLOTS])>,
    pub mappings: Mappings,
    pub copied: Copied,
}

impl Transfers {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            queue: VecDeque::new(),
            lent: Vec::new(),
            ended: VecDeque::new(),
            ring_wish: None,
            requests: Vec::new(),
            mappings: Mappings::default(),
            copied: Copied::default(),
        }
    }

    #[inline]
    pub fn has_loans(&self) -> bool {
        !self.queue.is_empty() || !self.lent.is_empty() || !self.ended.is_empty()
    }

    /// Whether `advance` would get anywhere, or there is an end to report.
    pub fn has_work(&self, partners: &Partners) -> bool {
        !self.queue.is_empty()
            || !self.ended.is_empty()
            || self.lent.iter().any(|(job, first)| outcome(job, *first, partners).is_some())
    }

    /// Starts a job, and returns its result if it has ended already.
    pub fn start(&mut self, mut job: Job, partners: &mut Partners) -> Option<Result<(), Error>> {
        self.collect(partners);
        if !self.queue.is_empty() || job.len > AT_ONCE {
            self.queue.push_back(job);
            return None;
        }
        match self.work(&mut job, partners, &mut { BUDGET }) {
            Progress::Paused => self.queue.push_back(job),
            Progress::Lent(first) if outcome(&job, first, partners) != Some(true) => {
                self.lent.push((job, first))
            }
            Progress::Lent(_) | Progress::Ended => return Some(finish(job, partners)),
        }
        None
    }

    /// Copies for our own jobs, and returns whether it copied anything.
    pub fn advance(&mut self, partners: &mut Partners) -> bool {
        let mut budget = BUDGET;
        self.collect(partners);
        while let Some(mut job) = self.queue.pop_front() {
            match self.work(&mut job, partners, &mut budget) {
                Progress::Paused => {
                    self.queue.push_front(job);
                    break;
                }
                Progress::Lent(first) => self.lent.push((job, first)),
                Progress::Ended => self.ended.push_back((job.token, finish(job, partners))),
            }
            self.collect(partners);
        }
        budget != BUDGET
    }

    /// Fails the jobs with one partner, or with all. Those with a chunk on loan end when it does.
    pub fn cancel(&mut self, only: Option<Ticket>, partners: &mut Partners) {
        let is_hit = |job: &Job| only.is_none_or(|ticket| job.partner == ticket);
        for mut job in std::mem::take(&mut self.queue) {
            if !is_hit(&job) {
                self.queue.push_back(job);
            } else if let Some((slot, _)) = partners.get(job.partner).and_then(|partner| job.slot(partner)) {
                self.lent.push((job, slot.withdraw()));
            } else {
                job.failure = Some(link_ended());
                self.ended.push_back((job.token, finish(job, partners)));
            }
        }
        for (job, _) in self.lent.iter_mut().filter(|(job, _)| is_hit(job)) {
            job.failure = Some(link_ended());
        }
    }

    /// Returns when no peer can write to our memory any more.
    pub fn wait_for_claims(&mut self, partners: &mut Partners) {
        self.cancel(None, partners);
        for (job, first) in &self.lent {
            while outcome(job, *first, partners).is_none() && !partners.has_ended(job.partner) {
                std::thread::yield_now();
            }
        }
    }

    /// Ends the jobs whose claims have ended. What an owner refused goes back into the queue.
    pub fn collect(&mut self, partners: &mut Partners) {
        let mut index = 0;
        while let Some((job, first)) = self.lent.get(index) {
            let Some(copied) = outcome(job, *first, partners) else {
                index += 1;
                continue;
            };
            let (mut job, _) = self.lent.remove(index);
            if copied || job.failure.is_some() {
                self.ended.push_back((job.token, finish(job, partners)));
            } else {
                free_slot(&mut job, partners);
                job.may_split = false;
                self.queue.push_back(job);
            }
        }
    }

    fn work(&mut self, job: &mut Job, partners: &mut Partners, budget: &mut usize) -> Progress {
        let Some(partner) = partners.get_mut(job.partner) else {
            job.failure = Some(link_ended());
            return Progress::Ended;
        };
        loop {
            let rest = job.len - job.done;
            if rest == 0 {
                return Progress::Ended;
            } else if *budget == 0 {
                return Progress::Paused;
            }
            // A write, or a copy within this process, would do harm if the region closed under it.
            let pinned = job.way == Way::ToPeer || partner.reach == Reach::Threads;
            let step = if pinned && !job.window.pin(&partner.regions, partner.ticket) {
                if job.window.is_open(&partner.regions) {
                    return Progress::Paused;
                }
                Err(region_closed())
            } else {
                let step = self.copy_chunk(job, partner, budget);
                if pinned {
                    job.window.unpin(&partner.regions);
                }
                step
            };
            match step {
                Ok(None) => {}
                Ok(Some(first)) => return Progress::Lent(first),
                Err(cause) => {
                    job.failure = Some(cause);
                    return job
                        .slot(partner)
                        .map_or(Progress::Ended, |(slot, _)| Progress::Lent(slot.withdraw()));
                }
            }
        }
    }

    /// Copies our next chunk, or returns the owner's first if that is the next.
    fn copy_chunk(
        &mut self,
        job: &mut Job,
        partner: &mut Partner,
        budget: &mut usize,
    ) -> Result<Option<u32>, Error> {
        let rest = job.len - job.done;
        if let Some((slot, _)) = job.slot(partner) {
            if let Err(first) = slot.claim_front() {
                return Ok(Some(first));
            }
        } else if job.may_split && rest >= self.limits.split_min {
            if partner.slots.is_none() && rest > BUDGET {
                self.ring_wish = partner.peer;
            }
            job.post(partner, &self.limits);
        }
        let len = rest.min(job.split.map_or(BUDGET, |split| split.chunk));
        let local = (job.local.address + job.done as u64) as *mut u8;
        let offset = (job.offset + job.done) as u64;
        // SAFETY: `Job::new` vouches for both ranges, and a region in this process is pinned.
        unsafe { partner.copy(&mut self.mappings, job.way, local, &job.window.place, offset, len) }
            .map_err(|cause| explain(partner, &cause))?;
        job.done += len;
        self.copied.own += len as u64;
        *budget = budget.saturating_sub(len);
        Ok(None)
    }

    /// Copies chunks that readers of our regions have not yet claimed. Returns whether it took any.
    pub fn help(&mut self, regions: &Regions, partners: &Partners) -> bool {
        let mut budget = BUDGET;
        let mut useless = None;
        for (ticket, slots) in &self.requests {
            for slot in slots {
                while budget != 0
                    && let Some(index) = slot.claim_back()
                {
                    let partner = partners.get(*ticket);
                    let copied = partner
                        .and_then(|it| serve(slot, index, it, regions, &mut self.mappings).transpose());
                    slot.finish(matches!(copied, Some(Ok(_))));
                    partner.inspect(|partner| partner.bell.ring());
                    match copied {
                        Some(Ok(len)) => {
                            self.copied.for_peers += len as u64;
                            budget = budget.saturating_sub(len.max(LINE));
                        }
                        Some(Err(cause)) if is_denial(&cause) => (useless, budget) = (Some(*ticket), 0),
                        _ => budget = 0,
                    }
                }
            }
        }
        if let Some(useless) = useless {
            self.requests.retain(|(ticket, _)| *ticket != useless);
        }
        budget != BUDGET
    }
}

/// Copies a claimed chunk and returns its length, or `None` if it is not in one of our regions.
fn serve(
    slot: &Slot,
    index: u32,
    partner: &Partner,
    regions: &Regions,
    mappings: &mut Mappings,
) -> io::Result<Option<usize>> {
    let request = Request::load(slot);
    let locate = || {
        let start = request.chunk.checked_mul(index.into())?;
        let len = usize::try_from(request.len.checked_sub(start)?.min(request.chunk)).ok()?;
        Some((start, len, regions.locate(request.region, request.offset.checked_add(start)?, len)?))
    };
    let Some((start, len, local)) = locate() else { return Ok(None) };
    // SAFETY: our range is registered, and the reader keeps the destination until the claim ends.
    unsafe { partner.copy(mappings, Way::ToPeer, local, &request.destination, start, len) }?;
    Ok(Some(len))
}

fn is_denial(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS))
}

/// Describes a failed copy. After a denial, neither end tries again.
fn explain(partner: &mut Partner, cause: &io::Error) -> Error {
    if is_denial(cause) {
        partner.reach = DENIED;
        let _ = Notice::Denied.send(&partner.socket);
    }
    Error::during("cannot copy between this process and the peer's", cause)
}

/// Once the owner's claims on a job have ended, whether it copied them all.
fn outcome(job: &Job, first: u32, partners: &Partners) -> Option<bool> {
    match partners.get(job.partner).and_then(|partner| job.slot(partner)) {
        Some((slot, split)) => {
            // The claims have to meet, or a part would be copied by nobody.
            let met = split.start.saturating_add(split.chunk.saturating_mul(first as usize)) <= job.done;
            slot.outcome(split.chunks.saturating_sub(first)).map(|copied| copied && met)
        }
        None => Some(false),
    }
}

fn free_slot(job: &mut Job, partners: &mut Partners) {
    if let Some(split) = job.split.take()
        && let Some(Partner { slots: Some(slots), .. }) = partners.get_mut(job.partner)
    {
        slots[split.slot].1 = false;
    }
}

/// The result of a job that nobody works on any more.
fn finish(mut job: Job, partners: &mut Partners) -> Result<(), Error> {
    free_slot(&mut job, partners);
    match (job.failure, partners.get(job.partner)) {
        (Some(cause), _) => Err(cause),
        (None, None) => Err(link_ended()),
        (None, Some(partner)) if job.way == Way::FromPeer && !job.window.is_open(&partner.regions) => {
            Err(region_closed())
        }
        (None, Some(_)) => Ok(()),
    }
}
