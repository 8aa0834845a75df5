//! Operations in which every rank of a communicator takes part.

mod neighbors;
mod nonblocking;
mod packed;
mod request;
mod terms;
mod uneven;
#[cfg(feature = "serde")]
mod values;

use bytemuck::{Pod, bytes_of};
use rankwire_runtime::Call;

use self::packed::{read, update};
pub use self::request::CollectiveRequest;
use self::terms::{reduction, require_even};
use crate::{Communicator, RecvBuffer, Result, SendBuffer};

impl Communicator {
    /// Returns when every rank has called it.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        Ok(self.raw.collectives().barrier(&Call::here("barrier"))?)
    }

    /// Gives every rank the `data` of `root`.
    #[track_caller]
    pub fn broadcast<B: RecvBuffer + ?Sized>(&self, root: usize, data: &mut B) -> Result<()> {
        let (root, call) = (self.root(root)?, Call::here("broadcast"));
        update(data, |bytes| self.raw.collectives().broadcast(bytes, root, &call))
    }

    /// Replaces each element of `data` with its combination over all ranks.
    ///
    /// `combine` must be associative. Its operands keep the order of their ranks, so it need not be
    /// commutative. Every rank gets the same bits.
    ///
    /// ```
    /// # rankwire::run_local(3, |world| {
    /// let (mut total, mut peaks) = (world.rank(), [1.5, world.rank() as f64]);
    /// world.all_reduce(&mut total, |a, b| a + b)?;
    /// world.all_reduce(&mut peaks, f64::max)?;
    /// assert_eq!((total, peaks), (3, [1.5, 2.0]));
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce<T: Pod, B: RecvBuffer<Element = T> + ?Sized>(
        &self,
        data: &mut B,
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let call = Call::here("all_reduce");
        update(data, |bytes| self.raw.collectives().allreduce(None, bytes, &reduction(combine), &call))
    }

    /// As [`Communicator::all_reduce`], but only the `data` of `root` changes.
    #[track_caller]
    pub fn reduce<T: Pod, B: RecvBuffer<Element = T> + ?Sized>(
        &self,
        root: usize,
        data: &mut B,
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let (is_root, root, call) = (root == self.rank(), self.root(root)?, Call::here("reduce"));
        if is_root {
            update(data, |bytes| self.raw.collectives().reduce(None, bytes, &reduction(combine), root, &call))
        } else {
            Ok(self.raw.collectives().reduce(Some(&read(data)), &mut [], &reduction(combine), root, &call)?)
        }
    }

    /// As [`Communicator::all_reduce`], over the ranks up to and including this one.
    #[track_caller]
    pub fn scan<T: Pod, B: RecvBuffer<Element = T> + ?Sized>(
        &self,
        data: &mut B,
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let call = Call::here("scan");
        update(data, |bytes| self.raw.collectives().scan(None, bytes, &reduction(combine), &call))
    }

    /// As [`Communicator::scan`], over the ranks before this one. Rank 0 has none, and gets `identity` in each element.
    ///
    /// ```
    /// # rankwire::run_local(3, |world| {
    /// let mut offset = 10 + world.rank(); // how many items this rank has
    /// world.exclusive_scan(&mut offset, 0, |a, b| a + b)?;
    /// assert_eq!(offset, [0, 10, 21][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exclusive_scan<T: Pod, B: RecvBuffer<Element = T> + ?Sized>(
        &self,
        data: &mut B,
        identity: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let call = Call::here("exclusive_scan");
        update(data, |bytes| {
            self.raw.collectives().exscan(None, bytes, &reduction(combine), &call)?;
            if self.rank() == 0 {
                bytes
                    .chunks_exact_mut(size_of::<T>())
                    .for_each(|element| element.copy_from_slice(bytes_of(&identity)));
            }
            Ok(())
        })
    }

    /// Fills `all` at `root` with every rank's `data`, as equal blocks in rank order. On the other
    /// ranks `all` is not used, and may be empty.
    #[track_caller]
    pub fn gather<S: SendBuffer + ?Sized, R: RecvBuffer<Element = S::Element> + ?Sized>(
        &self,
        root: usize,
        data: &S,
        all: &mut R,
    ) -> Result<()> {
        let (root, call) = (self.root(root)?, Call::here("gather"));
        update(all, |all| self.raw.collectives().gather(Some(&read(data)), all, root, &call))
    }

    /// As [`Communicator::gather`], to every rank.
    #[track_caller]
    pub fn all_gather<S: SendBuffer + ?Sized, R: RecvBuffer<Element = S::Element> + ?Sized>(
        &self,
        data: &S,
        all: &mut R,
    ) -> Result<()> {
        let call = Call::here("all_gather");
        update(all, |all| self.raw.collectives().allgather(Some(&read(data)), all, &call))
    }

    /// Fills each rank's `buffer` with its equal block of `all` at `root`. On the other ranks `all`
    /// is not used, and may be empty.
    #[track_caller]
    pub fn scatter<S: SendBuffer + ?Sized, R: RecvBuffer<Element = S::Element> + ?Sized>(
        &self,
        root: usize,
        all: &S,
        buffer: &mut R,
    ) -> Result<()> {
        let (root, call) = (self.root(root)?, Call::here("scatter"));
        update(buffer, |buffer| self.raw.collectives().scatter(&read(all), Some(buffer), root, &call))
    }

    /// Sends block `i` of `data` to rank `i`, and fills block `i` of `buffer` from rank `i`. All
    /// blocks have one length.
    #[track_caller]
    pub fn all_to_all<S: SendBuffer + ?Sized, R: RecvBuffer<Element = S::Element> + ?Sized>(
        &self,
        data: &S,
        buffer: &mut R,
    ) -> Result<()> {
        require_even("all_to_all", data, self.size())?;
        let (call, data) = (Call::here("all_to_all"), read(data));
        update(buffer, |buffer| self.raw.collectives().alltoall(Some(&data), buffer, &call))
    }
}
