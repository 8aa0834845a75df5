//! The accesses of one epoch.

use std::marker::PhantomData;

use bytemuck::{Pod, bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
use rankwire_rma::{self as rma, Access, Operation, Spread};
use rankwire_runtime::{Buffer, Call};

use super::update::{Number, Update};
use crate::Result;
use crate::envelope::sealed::Rank;

/// The right to access a window's ranks, for the length of a scope. Threads may share it.
///
/// Each call names a rank and an index into that rank's array. An access that leaves the array fails with
/// [`OutsideWindow`](crate::ErrorKind::OutsideWindow), at the end of the scope at the latest.
///
/// A write takes effect by the next [`Epoch::flush`] or the scope's end. Where it meets another access to the same
/// elements before then, their values are unspecified, unless both are atomic.
pub struct Epoch<'window, 'env, T> {
    raw: &'window rma::Window,
    loans: PhantomData<fn(&'env mut T) -> &'env mut T>,
}

impl<'window, 'env, T: Pod> Epoch<'window, 'env, T> {
    pub(super) fn new(raw: &'window rma::Window) -> Self {
        Self { raw, loans: PhantomData }
    }

    fn access(rank: usize, index: usize, len: usize, operation: Operation) -> Result<Access<'static>> {
        let displacement = index.try_into().unwrap_or(isize::MAX);
        Ok(Access { rank: rank.raw_rank()?, displacement, spread: Spread::Run(0), len, operation })
    }

    /// Does an access, and waits until its buffers are free.
    ///
    /// # Safety
    /// They are valid until this returns.
    unsafe fn finish(
        &self,
        (rank, index): (usize, usize),
        len: usize,
        operation: Operation,
        call: &Call,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.raw.access_and_wait(&Self::access(rank, index, len, operation)?, call) }?)
    }

    /// Writes `values` to `rank`, from `index` on.
    #[track_caller]
    pub fn put(&self, rank: usize, index: usize, values: &[T]) -> Result<()> {
        let data = Buffer::of(cast_slice(values));
        // SAFETY: the values are borrowed for the call.
        unsafe { self.finish((rank, index), data.len, Operation::Put(data), &Call::here("put")) }
    }

    /// Fills `values` from `rank`, from `index` on.
    #[track_caller]
    pub fn get(&self, rank: usize, index: usize, values: &mut [T]) -> Result<()> {
        let into = Buffer::of_mut(cast_slice_mut(values));
        // SAFETY: the values are borrowed for the call.
        unsafe { self.finish((rank, index), into.len, Operation::Get(into), &Call::here("get")) }
    }

    /// As [`Epoch::get`], with no wait. The values are there when the scope has ended, and are borrowed until then.
    ///
    /// ```compile_fail
    /// # fn test(mut window: rankwire::Window<u8>) {
    /// let mut values = [0; 8];
    /// window.lock(1, |epoch| epoch.start_get(1, 0, &mut values).map(|()| values[0]));
    /// # }
    /// ```
    #[track_caller]
    pub fn start_get(&self, rank: usize, index: usize, values: &'env mut [T]) -> Result<()> {
        let into = Buffer::of_mut(cast_slice_mut(values));
        let access = Self::access(rank, index, into.len, Operation::Get(into))?;
        // SAFETY: the values outlive the scope, whose end waits for the access.
        Ok(unsafe { self.raw.access(&access, &Call::here("start_get")) }?)
    }

    /// Waits until this rank's writes so far have taken effect.
    #[track_caller]
    pub fn flush(&self) -> Result<()> {
        Ok(self.raw.confirm(&Call::here("flush"))?)
    }
}

impl<T: Number> Epoch<'_, '_, T> {
    /// Updates the elements of `rank` from `index` on, each atomically, and after this rank's earlier updates.
    #[track_caller]
    pub fn accumulate(&self, rank: usize, index: usize, update: Update, operands: &[T]) -> Result<()> {
        let (operand, len) = (Buffer::of(cast_slice(operands)), size_of_val(operands));
        let operation = Operation::Accumulate { update: update.on::<T>()?, operand, result: None };
        // SAFETY: the operands are borrowed for the call.
        unsafe { self.finish((rank, index), len, operation, &Call::here("accumulate")) }
    }

    /// As [`Epoch::accumulate`] for one element, whose old value it gives.
    #[track_caller]
    pub fn fetch_and_update(&self, rank: usize, index: usize, update: Update, operand: T) -> Result<T> {
        let mut old = T::zeroed();
        let (operand, result) =
            (Buffer::of(bytes_of(&operand)), Some(Buffer::of_mut(bytes_of_mut(&mut old))));
        let operation = Operation::Accumulate { update: update.on::<T>()?, operand, result };
        // SAFETY: both values outlive the call.
        unsafe { self.finish((rank, index), size_of::<T>(), operation, &Call::here("fetch_and_update")) }?;
        Ok(old)
    }

    /// Replaces an element with `new` if it has the bits of `expected`, atomically. Gives its old value.
    #[track_caller]
    pub fn compare_and_swap(&self, rank: usize, index: usize, expected: T, new: T) -> Result<T> {
        let mut old = T::zeroed();
        let [expected, new] = [&expected, &new].map(|value| Buffer::of(bytes_of(value)));
        let operation =
            Operation::CompareAndSwap { new, expected, result: Buffer::of_mut(bytes_of_mut(&mut old)) };
        // SAFETY: all three values outlive the call.
        unsafe { self.finish((rank, index), size_of::<T>(), operation, &Call::here("compare_and_swap")) }?;
        Ok(old)
    }
}
