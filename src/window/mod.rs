//! Windows: memory that other ranks read and write, in epochs that are scopes.

mod epoch;
mod update;

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use rankwire_rma::{self as rma, LockKind, Memory};
use rankwire_runtime::{self as runtime, Call};

pub use self::epoch::Epoch;
pub use self::update::{Number, Update};
use crate::buffer::element_size;
use crate::envelope::sealed::Rank;
use crate::{Communicator, Error, ErrorKind, Result};

/// An array on each rank, which the others read and write with no call on its part.
///
/// All access is inside a scope, which is an *epoch*. This rank gets a slice of its own array only in
/// [`Window::local`], where no other rank can touch it.
///
/// ```
/// use rankwire::Update;
/// # rankwire::run_local(3, |world| {
/// let mut counters = world.window::<u64>(1)?;
/// let ticket = counters.lock_shared(0, |epoch| epoch.fetch_and_update(0, 0, Update::Sum, 1))?;
/// assert!(ticket < 3);
/// world.barrier()?;
/// assert_eq!(counters.local(|own| own[0])?, if world.rank() == 0 { 3 } else { 0 });
/// counters.close()
/// # }).unwrap();
/// ```
///
/// A slice does not outlive its scope:
///
/// ```compile_fail
/// # fn test(mut window: rankwire::Window<u8>) {
/// let slice = window.local(|own| own);
/// # }
/// ```
///
/// Dropping a window closes this rank's array at once. [`Window::close`] first waits for the other ranks.
pub struct Window<T> {
    raw: rma::Window,
    /// A fence was not completed, so other ranks may still take its epoch to be open.
    is_broken: bool,
    elements: PhantomData<T>,
}

impl Communicator {
    /// A window in which this rank has `len` zeroed elements. It is a collective, and lengths may differ.
    #[track_caller]
    pub fn window<T: Pod>(&self, len: usize) -> Result<Window<T>> {
        const { assert!(align_of::<T>() <= 4096, "an array starts on a page") };
        let unit = element_size::<T>();
        let memory = Memory::Allocated { len: len.saturating_mul(unit), unit };
        // SAFETY: no memory is given.
        let raw = unsafe { rma::Window::new(&self.raw, memory, &Call::here("window")) }?;
        Ok(Window { raw, is_broken: false, elements: PhantomData })
    }
}

/// Closes an epoch, also when its scope unwinds, as the scope's buffers are on loan until then.
struct Closer<F: FnOnce() -> Result<(), runtime::Error>>(Option<F>);

impl<F: FnOnce() -> Result<(), runtime::Error>> Drop for Closer<F> {
    fn drop(&mut self) {
        let _ = self.0.take().map(|close| close());
    }
}

fn scoped<R>(
    work: impl FnOnce() -> Result<R>,
    close: impl FnOnce() -> Result<(), runtime::Error>,
) -> Result<R> {
    let mut closer = Closer(Some(close));
    let result = work();
    let closed = closer.0.take().map_or(Ok(()), |close| close());
    result.and_then(|value| Ok(closed.map(|()| value)?))
}

impl<T: Pod> Window<T> {
    /// The number of this rank's own elements.
    pub fn len(&self) -> usize {
        self.raw.own().len / size_of::<T>()
    }

    /// Whether this rank has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn usable(&self) -> Result<&rma::Window> {
        let broken =
            || Error::new(ErrorKind::Closed, "the window cannot be used, as a fence on it has failed");
        (!self.is_broken).then_some(&self.raw).ok_or_else(broken)
    }

    /// Runs `work` in an epoch on all ranks, which all call this together. When it returns, the accesses of every rank
    /// have taken effect.
    #[track_caller]
    pub fn fence<'env, R>(&mut self, work: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>) -> Result<R> {
        let call = Call::here("fence");
        self.usable()?;
        self.is_broken = true;
        self.raw.fence(true, &call)?;
        let result = scoped(|| Ok(work(&Epoch::new(&self.raw))), || self.raw.confirm(&call));
        self.raw.fence(false, &call)?;
        self.is_broken = false;
        result?
    }

    /// Runs `work` in an epoch on one rank, which no other rank accesses meanwhile.
    #[track_caller]
    pub fn lock<'env, R>(
        &mut self,
        rank: usize,
        work: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(
            (rank.raw_rank()?, LockKind::Exclusive),
            || work(&Epoch::new(&self.raw)),
            &Call::here("lock"),
        )
    }

    /// Runs `work` in an epoch on one rank, which other ranks may be in too.
    #[track_caller]
    pub fn lock_shared<'env, R>(
        &mut self,
        rank: usize,
        work: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(
            (rank.raw_rank()?, LockKind::Shared),
            || work(&Epoch::new(&self.raw)),
            &Call::here("lock_shared"),
        )
    }

    fn locked<R>(
        &self,
        (rank, kind): (i32, LockKind),
        work: impl FnOnce() -> Result<R>,
        call: &Call,
    ) -> Result<R> {
        self.usable()?.lock(rank, Some(kind), call)?;
        scoped(work, || self.raw.unlock(rank, call))
    }

    /// As [`Window::lock_shared`], on all ranks. The others need not call it.
    #[track_caller]
    pub fn lock_all<'env, R>(&mut self, work: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>) -> Result<R> {
        let call = Call::here("lock_all");
        self.usable()?.lock_all(true, &call)?;
        scoped(|| work(&Epoch::new(&self.raw)), || self.raw.unlock_all(&call))
    }

    /// Runs `work` on this rank's own elements, under its exclusive lock.
    #[track_caller]
    pub fn local<R>(&mut self, work: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        // SAFETY: the part is aligned, and any bytes are elements. Other ranks touch it only under its lock, which we
        // then hold, or between two fences, of which this rank would be part.
        let own = || unsafe { std::slice::from_raw_parts_mut(self.raw.own().base.cast(), self.len()) };
        self.locked((self.raw.rank(), LockKind::Exclusive), || Ok(work(own())), &Call::here("local"))
    }

    /// Waits until all ranks have called this, and frees the window.
    #[track_caller]
    pub fn close(self) -> Result<()> {
        Ok(self.usable()?.free(&Call::here("close"))?)
    }
}

impl<T: Pod> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window")
            .field("rank", &self.raw.rank())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
