//! The two ways to wait for a run: in the caller's thread, or as a future.
//!
//! Both go on until all of its requests have ended, so neither an error nor a panic leaves memory on loan.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Poll, ready};

use rankwire_p2p::{Call, Error, ErrorKind, Request};

use crate::fault;
use crate::run::{Pending, Purpose, Run, Stall, Work};
use crate::tag::UNUSED_TAG;

/// What a reduction panicked with.
pub type Panic = Option<Box<dyn Any + Send>>;

impl Run {
    /// [`Run::advance`], which takes a panic for an error, and tries the step again without its data.
    ///
    /// # Safety
    /// The same, here and in the other functions.
    #[inline(always)]
    pub unsafe fn advance_guarded(&mut self, work: &Work<'_>, panic: &mut Panic) -> Option<Stall> {
        loop {
            // SAFETY: the caller's promise.
            match catch_unwind(AssertUnwindSafe(|| unsafe { self.advance(work) })) {
                Ok(stall) => return stall,
                Err(payload) => *panic = Some(payload),
            }
            self.spoil(work, fault::panicked(work.name));
        }
    }

    #[inline(always)]
    pub unsafe fn block(&mut self, work: &Work<'_>, call: &Call, panic: &mut Panic) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        while let Some(stall) = unsafe { self.advance_guarded(work, panic) } {
            match stall {
                Stall::Slot(need, peer, mate) => {
                    if !work.channel.worker().poll_until(|| self.is_ready(work, need, mate)) {
                        self.doze(work, need, peer, mate);
                    }
                }
                Stall::Request(pending) => self.block_on(work, pending, call),
            }
        }
        self.finish(work)
    }

    #[inline(never)]
    fn block_on(&mut self, work: &Work<'_>, pending: Pending, call: &Call) {
        let worker = work.channel.worker();
        if let Some(alarm) = self.alarm(work, pending) {
            match worker.wait_any(&[pending.request, alarm], call) {
                Ok(0) => {}
                Ok(_) => worker.peek(alarm).err().into_iter().for_each(|error| self.fail(work, error)),
                Err(error) => self.fail(work, error),
            }
            worker.detach(alarm, None);
        }
        let call = if self.has_failed() { &call.until(None) } else { call };
        match worker.wait(pending.request, call) {
            Err(error) if error.kind() == ErrorKind::TimedOut => self.fail(work, error),
            outcome => self.settle(work, outcome),
        }
    }

    /// A request that fails when a member is lost, for a send that has to wait. A receiver that has heard of the loss
    /// drops our message, but only until it frees the communicator.
    fn alarm(&mut self, work: &Work<'_>, pending: Pending) -> Option<Request> {
        let Purpose::Send { to } = pending.purpose else { return None };
        if self.has_failed() || work.channel.worker().is_done(pending.request) {
            return None;
        }
        work.channel.start_probe(to as i32, UNUSED_TAG).map_err(|error| self.fail(work, error)).ok()
    }

    /// For a future of [`Worker::spawn`](rankwire_p2p::Worker::spawn), which keeps `alarm` from one poll to the next.
    pub unsafe fn poll(
        &mut self,
        work: &Work<'_>,
        alarm: &mut Option<Request>,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let worker = work.channel.worker();
        // SAFETY: the caller's promise.
        while let Some(stall) = unsafe { self.advance_guarded(work, &mut None) } {
            let pending = match stall {
                Stall::Request(pending) => pending,
                Stall::Slot(need, peer, mate) => {
                    self.doze(work, need, peer, mate);
                    continue;
                }
            };
            if let Poll::Ready(outcome) = worker.poll_step(pending.request, context) {
                alarm.take().into_iter().for_each(|alarm| worker.detach(alarm, None));
                self.settle(work, outcome);
                continue;
            }
            *alarm = alarm.or_else(|| self.alarm(work, pending));
            let Some(request) = *alarm else { return Poll::Pending };
            let sounded = ready!(worker.poll_step(request, context));
            *alarm = None;
            sounded.err().into_iter().for_each(|error| self.fail(work, error));
        }
        Poll::Ready(self.finish(work))
    }
}
