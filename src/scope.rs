//! Requests that borrow their buffers, inside a call that waits for them.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::time::Instant;

use rankwire_runtime::{self as runtime, Call, Comm, Completion, Worker};
use smallvec::SmallVec;

use crate::buffer::element_size;
use crate::envelope::envelope;
use crate::wait::{self, Effect, Seal, Waitable};
use crate::{Communicator, Destination, RecvBuffer, Result, SendBuffer, Source, Status, Tag, TagPattern};

/// A scope with up to this many open requests allocates nothing.
const INLINE: usize = 64;

/// Starts requests that borrow their buffers. [`Communicator::scope`] makes one.
///
/// `'scope` lasts until the scope has waited for its requests, and `'env` is what the closure borrows.
pub struct Scope<'scope, 'env: 'scope> {
    loans: &'scope Loans<'env>,
    /// Both lifetimes are invariant, so that neither shrinks to admit a shorter borrow.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A request of a [`Scope`]. Waiting for it gives its buffer back before the scope ends.
///
/// If it is dropped instead, the request goes on, and the scope waits for it.
pub struct ScopedRequest<'scope, B> {
    loans: &'scope Loans<'scope>,
    raw: runtime::Request,
    /// Its place among the loans, or `None` if it was done as it started.
    slot: Option<usize>,
    /// A reference, wrapped so that moving it makes no claim on memory that the engine is using.
    buffer: MaybeUninit<B>,
}

impl Communicator {
    /// Runs `body`, whose requests may borrow their buffers, and then waits for all of them.
    ///
    /// If `body` fails or panics, or a request fails, the scope cancels the requests that have not
    /// matched, sends included, and waits for those that have.
    ///
    /// ```
    /// # rankwire::run_local(2, |world| {
    /// let other = 1 - world.rank();
    /// let (edge, mut halo, mut interior) = ([1.0; 4], [0.0; 4], vec![2.0; 1000]);
    /// world.scope(|s| {
    ///     s.irecv(other, 0, &mut halo)?;
    ///     s.isend(other, 0, &edge)?;
    ///     interior.iter_mut().for_each(|cell| *cell *= 0.5);
    ///     Ok(())
    /// })?;
    /// assert_eq!(halo, edge);
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    #[track_caller]
    pub fn scope<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(&Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        let (slots, vacant) = (RefCell::new(SmallVec::new()), Cell::new(None));
        let loans = Loans { comm: &self.raw, call: self.call("scope"), slots, vacant };
        let result = body(&Scope { loans: &loans, lifetimes: PhantomData })?;
        loans.settle()?;
        Ok(result)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts to send `data`.
    ///
    /// In a burst, a short message may be held back until the next wait, test or probe, or for about
    /// a millisecond.
    #[inline]
    pub fn isend<B: SendBuffer + ?Sized>(
        &self,
        to: impl Destination,
        tag: Tag,
        data: &'scope B,
    ) -> Result<ScopedRequest<'scope, &'scope B>> {
        let (to, tag) = envelope(to, tag)?;
        // SAFETY: `data` is borrowed for the scope, which ends the request before it returns or unwinds.
        let raw = unsafe { self.loans.comm.isend(to, tag, B::readable(data)) }?;
        Ok(self.admit(raw, Effect::SEND, MaybeUninit::new(data)))
    }

    /// Starts to receive into the start of `buffer`, whose length does not change.
    #[inline]
    pub fn irecv<B: RecvBuffer + ?Sized>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
        buffer: &'scope mut B,
    ) -> Result<ScopedRequest<'scope, &'scope mut B>> {
        let (from, tag) = envelope(from, tag)?;
        let mut buffer = MaybeUninit::new(buffer);
        // SAFETY: the reference was stored just above. It is borrowed for the scope, and is used again
        // only after the request has ended, which the scope sees to before it returns or unwinds.
        let raw = unsafe { self.loans.comm.irecv(from, tag, B::writable(buffer.assume_init_mut())) }?;
        Ok(self.admit(raw, Effect::receive(element_size::<B::Element>()), buffer))
    }

    #[inline(always)]
    fn admit<B>(
        &self,
        raw: runtime::Request,
        effect: Effect,
        buffer: MaybeUninit<B>,
    ) -> ScopedRequest<'scope, B> {
        let slot = (raw != runtime::Request::DONE).then(|| self.loans.open(raw, effect));
        ScopedRequest { loans: self.loans, raw, slot, buffer }
    }
}

impl<B> ScopedRequest<'_, B> {
    /// Waits until the request is done, and gives the buffer back.
    ///
    /// If the [deadline](Communicator::with_deadline) of the scope passes before the match, the
    /// request is cancelled.
    #[inline]
    #[track_caller]
    pub fn wait(self) -> Result<(B, Status)> {
        let call = Call::here("wait").until(self.loans.call.deadline);
        let ending = self.loans.comm.worker().finish(self.raw, &call);
        self.end(ending)
    }

    /// Waits until the request is done or `deadline` passes, and says whether it is done. If not, it
    /// goes on.
    #[must_use]
    #[track_caller]
    pub fn wait_until(&self, deadline: Instant) -> bool {
        wait::until(self, deadline)
    }

    /// Whether the request is done, so that a wait would return at once.
    #[must_use]
    pub fn test(&self) -> bool {
        wait::test_all(std::slice::from_ref(self))
    }

    /// Ends the request, and gives the buffer back. The status is `None` if no message moved, and
    /// otherwise the match came first and the request has run to its end.
    #[track_caller]
    pub fn cancel(self) -> Result<(B, Option<Status>)> {
        let worker = self.loans.comm.worker();
        worker.cancel(self.raw);
        let ending = worker.wait(self.raw, &Call::here("cancel"));
        let cancelled = ending.as_ref().is_ok_and(|completion| completion.cancelled);
        let (buffer, status) = self.end(if cancelled { Ok(Completion::NULL) } else { ending })?;
        Ok((buffer, (!cancelled).then_some(status)))
    }

    /// Takes the buffer, now that the engine has let go of it.
    #[inline(always)]
    fn end(self, ending: Result<Completion, runtime::Error>) -> Result<(B, Status)> {
        let effect = self.slot.map_or(Effect::SEND, |slot| self.loans.close(slot));
        // SAFETY: it was initialized when the request started.
        Ok((unsafe { self.buffer.assume_init() }, effect.status(ending?)?))
    }
}

impl<B> Waitable for ScopedRequest<'_, B> {
    type Buffer = B;
}

impl<B> wait::Sealed<B> for ScopedRequest<'_, B> {
    #[inline]
    fn raw(&self, _: Seal) -> (&Worker, runtime::Request) {
        (self.loans.comm.worker(), self.raw)
    }

    #[inline]
    fn wait_among(self, call: &Call, _: Seal) -> Result<(B, Status)> {
        let ending = finish_among(self.loans.comm.worker(), self.raw, &call.until(self.loans.call.deadline));
        self.end(ending)
    }
}

/// Ends one of several requests, whether or not the deadline passes.
#[inline(always)]
fn finish_among(worker: &Worker, raw: runtime::Request, call: &Call) -> Result<Completion, runtime::Error> {
    if call.deadline.is_none() { worker.wait_among(raw, call) } else { worker.finish(raw, call) }
}

/// The requests of a scope that have not ended. Dropping this ends them.
struct Loans<'a> {
    comm: &'a Comm,
    call: Call,
    slots: RefCell<SmallVec<[Slot; INLINE]>>,
    /// The first of a chain of vacant slots, which keeps a long-lived scope from growing.
    vacant: Cell<Option<usize>>,
}

#[derive(Clone, Copy)]
enum Slot {
    Open(runtime::Request, Effect),
    Vacant { next: Option<usize> },
}

impl Loans<'_> {
    #[inline(always)]
    fn open(&self, raw: runtime::Request, effect: Effect) -> usize {
        let mut slots = self.slots.borrow_mut();
        let Some(slot) = self.vacant.get() else {
            slots.push(Slot::Open(raw, effect));
            return slots.len() - 1;
        };
        if let Slot::Vacant { next } = std::mem::replace(&mut slots[slot], Slot::Open(raw, effect)) {
            self.vacant.set(next);
        }
        slot
    }

    #[inline]
    fn close(&self, slot: usize) -> Effect {
        let vacant = Slot::Vacant { next: self.vacant.replace(Some(slot)) };
        match std::mem::replace(&mut self.slots.borrow_mut()[slot], vacant) {
            Slot::Open(_, effect) => effect,
            Slot::Vacant { .. } => unreachable!("a request ends once"),
        }
    }

    /// Waits for the open requests, up to the first that fails.
    #[inline]
    fn settle(&self) -> Result<()> {
        let (worker, mut slots) = (self.comm.worker(), self.slots.borrow_mut());
        worker.flush();
        let mut rest = &mut slots[..];
        loop {
            let mut outcome = Ok(());
            let request_of = |slot: &Slot| match *slot {
                Slot::Open(raw, _) => raw,
                Slot::Vacant { .. } => runtime::Request::DONE,
            };
            let taken = worker.take_run(rest, request_of, |_, slot, completion| {
                if let Slot::Open(_, effect) = std::mem::replace(slot, Slot::Vacant { next: None })
                    && let (Err(error), Ok(())) = (effect.status(completion), &outcome)
                {
                    outcome = Err(error);
                }
            });
            outcome?;
            let Some((slot, later)) = rest[taken..].split_first_mut() else { break };
            if let Slot::Open(raw, effect) = *slot {
                let ending = finish_among(worker, raw, &self.call);
                *slot = Slot::Vacant { next: None };
                effect.status(ending?)?;
            }
            rest = later;
        }
        slots.clear();
        Ok(())
    }

    #[cold]
    fn recall(&mut self) {
        let (worker, call) = (self.comm.worker(), self.call.until(None));
        let open = self.slots.get_mut().iter().filter_map(|slot| match *slot {
            Slot::Open(raw, _) => Some(raw),
            Slot::Vacant { .. } => None,
        });
        // The newest goes first, so that no message takes the place of an older one that was cancelled.
        open.clone().rev().for_each(|raw| worker.cancel(raw));
        // The scope has failed already, and reports its first error.
        open.for_each(|raw| drop(worker.wait(raw, &call)));
    }
}

impl Drop for Loans<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.slots.get_mut().is_empty() {
            self.recall();
        }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<B> fmt::Debug for ScopedRequest<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedRequest").finish_non_exhaustive()
    }
}
