//! What the making of communicators and windows needs: agreement on contexts, votes, and shared memory.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_p2p::{Agreement, Buffer, Call, Context, Error, Request, Threads};
use smallvec::smallvec;

use crate::collectives::Collectives;
use crate::errand::{Errand, voting};
use crate::fault;
use crate::reduction::{LARGEST, VOTE};
use crate::segment::Segment;
use crate::site::Seat;
use crate::tag::{PARTIAL, Topic};
use crate::task::{Job, Task};

impl Errand<'_> {
    fn reach_agreement(self, seat: Seat<'_>) -> Result<Context, Error> {
        let worker = self.channel.worker();
        let _span = worker.span(self.call);
        Agreement::new(worker).reach(|vote| self.largest(seat, vote))
    }
}

impl Collectives {
    fn errand<'a>(&'a self, call: &'a Call) -> Errand<'a> {
        Errand { channel: &self.channel, tag: self.next_tag(Topic::Construct), call }
    }

    /// Contexts that no member of either group uses otherwise.
    pub fn agree(&self, call: &Call) -> Result<Context, Error> {
        self.errand(call).reach_agreement(self.seat_among_all())
    }

    /// As [`Collectives::agree`], among only these `places`, of which ours has the index `rank`. `tag` keeps apart
    /// the calls that threads make at one time.
    pub fn agree_among(
        &self,
        places: &[usize],
        rank: usize,
        tag: i32,
        call: &Call,
    ) -> Result<Context, Error> {
        // The mark takes the place of the tag's top bit, which chooses the channel instead.
        let channel =
            if tag & PARTIAL == 0 { &*self.channel } else { self.annex.get_or_init(|| self.channel.annex()) };
        Errand { channel, tag: tag | PARTIAL, call }.reach_agreement(Seat::among(places, rank))
    }

    /// Starts a [`Collectives::agree`]. `deliver` gets the context just before the request ends well, on any thread.
    pub fn start_agreement(&self, deliver: impl FnOnce(Context) + Send + 'static) -> Request {
        const NAME: &str = "a non-blocking dup";
        let (worker, tag) = (self.channel.worker(), self.next_tag(Topic::Construct));
        let (_span, mut agreement) = (worker.span(&Call::named(NAME)), Agreement::new(worker));
        let vote = Arc::new(AtomicU32::new(0));
        let job = Arc::new(Job {
            schedule: Arc::new(voting(self.seat_among_all())),
            channel: Arc::clone(&self.channel),
            turns: None,
            send: smallvec![],
            recv: smallvec![Buffer::contiguous(vote.as_ptr().cast(), VOTE)],
            reduction: Some(Box::new(LARGEST)),
            name: NAME,
            threads: Threads::Any,
        });
        worker.spawn(Threads::Any, async move {
            loop {
                vote.store(agreement.vote().to_be(), Relaxed);
                // SAFETY: the schedule is for one vote. The future owns that, and its requests keep the future.
                unsafe { Task::new(Arc::clone(&job), tag, 0) }.complete().await?;
                if let Some(context) = agreement.hear(u32::from_be(vote.load(Relaxed)))? {
                    return catch_unwind(AssertUnwindSafe(|| deliver(context)))
                        .map_err(|_| fault::panicked(NAME));
                }
            }
        })
    }

    /// The largest of the members' votes.
    pub fn largest(&self, vote: u32, call: &Call) -> Result<u32, Error> {
        let _span = self.channel.worker().span(call);
        self.errand(call).largest(self.seat_among_all(), vote)
    }

    /// Every member's `ours`, from both groups, by place.
    pub fn swap<const N: usize>(&self, ours: [u8; N], call: &Call) -> Result<Vec<[u8; N]>, Error> {
        let _span = self.channel.worker().span(call);
        self.errand(call).swap(self.seat_among_all(), ours)
    }

    /// Maps the same `len` bytes in all members, which are on one host. All succeed, or all fail.
    pub fn share_memory(&self, len: usize, call: &Call) -> Result<Segment, Error> {
        let _span = self.channel.worker().span(call);
        self.errand(call).share(self.seat_among_all(), self.seat_among_all(), len)?
    }
}
