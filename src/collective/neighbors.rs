//! Collectives among the neighbours in a [`Grid`](crate::Grid) or a [`Graph`](crate::Graph).

use rankwire_runtime::{Buffer, Call, Collective, Kind};
use smallvec::SmallVec;

use super::terms::require_even;
use crate::{Communicator, RecvBuffer, Result, SendBuffer};

impl Communicator {
    /// Sends `data` to each destination, and fills an equal block of `all` from each source.
    ///
    /// The `neighbor_` collectives need a [`Graph`](crate::Graph) or a [`Grid`](crate::Grid). In a grid the sources
    /// and the destinations are the same: for each dimension the rank before, and then the one after. A block that
    /// lies past an edge is not sent, or stays as it is.
    #[track_caller]
    pub fn neighbor_all_gather<S: SendBuffer + ?Sized, R: RecvBuffer<Element = S::Element> + ?Sized>(
        &self,
        data: &S,
        all: &mut R,
    ) -> Result<()> {
        let (send, recv) = ([S::readable(data)], [R::writable(all)]);
        // SAFETY: both buffers are borrowed until the call returns.
        unsafe { self.trade(Kind::NeighborAllgather, &send, &recv, &Call::here("neighbor_all_gather")) }
    }

    /// Sends an equal block of `data` to each destination, and fills one of `buffer` from each source.
    #[track_caller]
    pub fn neighbor_all_to_all<S: SendBuffer + ?Sized, R: RecvBuffer<Element = S::Element> + ?Sized>(
        &self,
        data: &S,
        buffer: &mut R,
    ) -> Result<()> {
        if let Some((_, destinations)) = self.raw.neighbors() {
            require_even("neighbor_all_to_all", data, destinations.len())?;
        }
        let (send, recv) = ([S::readable(data)], [R::writable(buffer)]);
        // SAFETY: both buffers are borrowed until the call returns.
        unsafe { self.trade(Kind::NeighborAlltoall, &send, &recv, &Call::here("neighbor_all_to_all")) }
    }

    /// As [`Communicator::neighbor_all_to_all`], with a buffer of any length for each destination and each source.
    ///
    /// ```
    /// use rankwire::ViewMut;
    ///
    /// # rankwire::run_local(3, |world| {
    /// let ring = world.grid([0], [true])?;
    /// let mut cells = [0, ring.rank(), ring.rank(), 0];
    /// let [before, first, last, after] = ViewMut::new(&mut cells, [4])?.split([[0..1], [1..2], [2..3], [3..4]])?;
    /// ring.neighbor_exchange(&[first, last], &mut [before, after])?;
    /// assert_eq!([cells[0], cells[3]], [(ring.rank() + 2) % 3, (ring.rank() + 1) % 3]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn neighbor_exchange<S: SendBuffer, R: RecvBuffer<Element = S::Element>>(
        &self,
        blocks: &[S],
        buffers: &mut [R],
    ) -> Result<()> {
        self.trade_blocks(blocks, buffers, &Call::here("neighbor_exchange"))
    }

    /// Sends block `i`, of any length, to destination `i`, and gives what each source sent to this rank.
    #[track_caller]
    pub fn neighbor_all_to_all_vecs<B: SendBuffer>(&self, blocks: &[B]) -> Result<Vec<Vec<B::Element>>> {
        let call = Call::here("neighbor_all_to_all_vecs");
        let own_lens: Vec<_> = blocks.iter().map(|block| B::readable(block).len as u64).collect();
        let mut lens = vec![0_u64; self.raw.neighbors().map_or(0, |(sources, _)| sources.len())];
        self.trade_blocks(&own_lens, &mut lens, &call)?;
        self.receive_blocks(&lens, &call, |received| self.trade_blocks(blocks, received, &call))
    }

    fn trade_blocks<S: SendBuffer, R: RecvBuffer>(
        &self,
        blocks: &[S],
        buffers: &mut [R],
        call: &Call,
    ) -> Result<()> {
        let send: SmallVec<[_; 6]> = blocks.iter().map(S::readable).collect();
        let recv: SmallVec<[_; 6]> = buffers.iter_mut().map(R::writable).collect();
        // SAFETY: all buffers are borrowed until the call returns.
        unsafe { self.trade(Kind::NeighborAlltoallv, &send, &recv, call) }
    }

    /// # Safety
    /// `send` is readable and `recv` writable, and nothing else touches `recv`, until this returns.
    unsafe fn trade(&self, kind: Kind, send: &[Buffer], recv: &[Buffer], call: &Call) -> Result<()> {
        let collective = Collective { send, recv, ..self.among_neighbors(kind, call.name)? };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.raw.collectives().run(&collective, None, call) }?)
    }
}
