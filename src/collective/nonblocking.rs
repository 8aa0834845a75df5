//! Collectives that start at the call, and own their buffers until they are done.

use bytemuck::Pod;
use rankwire_runtime::{Collective, Kind, OwnedReduction};

use super::request::CollectiveRequest;
use super::terms::{reduction, require_even};
use crate::buffer::sealed::Writable;
use crate::{Communicator, OwnedBuffer, Result};

/// A collective that reads one buffer and fills another. It gives both back.
type Moving<S, T> = Result<CollectiveRequest<(S, Vec<T>)>>;

fn owned<T: Pod>(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Option<OwnedReduction> {
    Some(Box::new(reduction(combine)))
}

impl Communicator {
    /// Starts a [`Communicator::barrier`].
    ///
    /// Every rank starts its collectives, blocking or not, in the same order, and a non-blocking one matches only its
    /// like. Any number may be under way, and they may be waited for in any order.
    pub fn ibarrier(&self) -> Result<CollectiveRequest<()>> {
        // SAFETY: a barrier has no memory.
        unsafe { CollectiveRequest::start(self, "ibarrier", &Collective::new(Kind::Barrier), None, ()) }
    }

    /// Starts a [`Communicator::broadcast`].
    pub fn ibroadcast<T: Pod + Send>(&self, root: usize, data: Vec<T>) -> Result<CollectiveRequest<Vec<T>>> {
        self.start_in_place("ibroadcast", self.rooted(Kind::Broadcast, root)?, None, data)
    }

    /// Starts a [`Communicator::all_reduce`].
    ///
    /// `combine` may run on a thread of the library, so it should only compute. If it panics, the collective fails.
    ///
    /// ```
    /// # rankwire::run_local(3, |world| {
    /// let summing = world.iall_reduce(vec![world.rank(), 1], |a, b| a + b)?;
    /// // Other work goes here.
    /// assert_eq!(summing.wait()?, [3, 3]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn iall_reduce<T: Pod + Send>(
        &self,
        data: Vec<T>,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Result<CollectiveRequest<Vec<T>>> {
        self.start_in_place("iall_reduce", Collective::new(Kind::Allreduce), owned(combine), data)
    }

    /// Starts a [`Communicator::reduce`].
    pub fn ireduce<T: Pod + Send>(
        &self,
        root: usize,
        data: Vec<T>,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Result<CollectiveRequest<Vec<T>>> {
        self.start_in_place("ireduce", self.rooted(Kind::Reduce, root)?, owned(combine), data)
    }

    /// Starts a [`Communicator::scan`].
    pub fn iscan<T: Pod + Send>(
        &self,
        data: Vec<T>,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Result<CollectiveRequest<Vec<T>>> {
        self.start_in_place("iscan", Collective::new(Kind::Scan), owned(combine), data)
    }

    /// Starts a [`Communicator::exclusive_scan`]. It gives back `data` as it was, and the result.
    pub fn iexclusive_scan<T: Pod + Send>(
        &self,
        data: Vec<T>,
        identity: T,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Moving<Vec<T>, T> {
        let result = vec![identity; data.len()];
        self.start_moving("iexclusive_scan", Collective::new(Kind::Exscan), owned(combine), data, result)
    }

    /// Starts a [`Communicator::gather`].
    pub fn igather<T: Pod + Send, S: OwnedBuffer<Element = T>>(
        &self,
        root: usize,
        data: S,
        all: Vec<T>,
    ) -> Moving<S, T> {
        self.start_moving("igather", self.rooted(Kind::Gather, root)?, None, data, all)
    }

    /// Starts a [`Communicator::all_gather`].
    pub fn iall_gather<T: Pod + Send, S: OwnedBuffer<Element = T>>(
        &self,
        data: S,
        all: Vec<T>,
    ) -> Moving<S, T> {
        self.start_moving("iall_gather", Collective::new(Kind::Allgather), None, data, all)
    }

    /// Starts a [`Communicator::scatter`].
    pub fn iscatter<T: Pod + Send, S: OwnedBuffer<Element = T>>(
        &self,
        root: usize,
        all: S,
        buffer: Vec<T>,
    ) -> Moving<S, T> {
        self.start_moving("iscatter", self.rooted(Kind::Scatter, root)?, None, all, buffer)
    }

    /// Starts a [`Communicator::all_to_all`].
    pub fn iall_to_all<T: Pod + Send, S: OwnedBuffer<Element = T>>(
        &self,
        data: S,
        buffer: Vec<T>,
    ) -> Moving<S, T> {
        require_even("iall_to_all", &data, self.size())?;
        self.start_moving("iall_to_all", Collective::new(Kind::Alltoall), None, data, buffer)
    }

    /// Starts a [`Communicator::neighbor_all_gather`].
    pub fn ineighbor_all_gather<T: Pod + Send, S: OwnedBuffer<Element = T>>(
        &self,
        data: S,
        all: Vec<T>,
    ) -> Moving<S, T> {
        const NAME: &str = "ineighbor_all_gather";
        self.start_moving(NAME, self.among_neighbors(Kind::NeighborAllgather, NAME)?, None, data, all)
    }

    /// Starts a [`Communicator::neighbor_all_to_all`].
    pub fn ineighbor_all_to_all<T: Pod + Send, S: OwnedBuffer<Element = T>>(
        &self,
        data: S,
        buffer: Vec<T>,
    ) -> Moving<S, T> {
        const NAME: &str = "ineighbor_all_to_all";
        let collective = self.among_neighbors(Kind::NeighborAlltoall, NAME)?;
        require_even(NAME, &data, collective.neighbors.destinations.len())?;
        self.start_moving(NAME, collective, None, data, buffer)
    }

    fn start_in_place<T: Pod + Send>(
        &self,
        name: &'static str,
        collective: Collective<'_>,
        reduction: Option<OwnedReduction>,
        mut data: Vec<T>,
    ) -> Result<CollectiveRequest<Vec<T>>> {
        let buffer = &[Writable::writable(&mut data)];
        let collective = match collective.kind {
            Kind::Reduce if collective.root != self.raw.rank() => Collective { send: buffer, ..collective },
            _ => Collective { recv: buffer, ..collective },
        };
        // SAFETY: the memory is the vector's.
        unsafe { CollectiveRequest::start(self, name, &collective, reduction, data) }
    }

    fn start_moving<T: Pod + Send, S: OwnedBuffer>(
        &self,
        name: &'static str,
        collective: Collective<'_>,
        reduction: Option<OwnedReduction>,
        data: S,
        mut buffer: Vec<T>,
    ) -> Moving<S, T> {
        let (send, recv) = (&[S::readable(&data)], &[Writable::writable(&mut buffer)]);
        // SAFETY: an owned buffer keeps its elements on the heap, and only the vector is written.
        unsafe {
            CollectiveRequest::start(
                self,
                name,
                &Collective { send, recv, ..collective },
                reduction,
                (data, buffer),
            )
        }
    }
}
