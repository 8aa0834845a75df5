//! Arrays of handles, whose elements may be wider in C, and how long they are.

use std::mem::MaybeUninit;

use super::argument::Argument;
use crate::abi::*;
use crate::entry_points as c;
use crate::object::comm::COMMS;

/// Up to so many need no allocation.
const FEW: usize = 128;

/// C's form of an array of handles.
pub struct Handles<H> {
    few: [MaybeUninit<H>; FEW],
    many: Vec<MaybeUninit<H>>,
    len: usize,
}

impl<H: Handle> Handles<H> {
    const IS_NARROW: bool = size_of::<H>() == size_of::<c_int>();

    #[inline(always)]
    pub fn new() -> Self {
        Self { few: [const { MaybeUninit::uninit() }; FEW], many: Vec::new(), len: 0 }
    }

    fn slots(&mut self) -> &mut [MaybeUninit<H>] {
        self.few.get_mut(..self.len).unwrap_or(&mut self.many)
    }

    /// C has the last word on a length that is negative.
    pub unsafe fn load(&mut self, array: Argument, len: i64) -> *mut H {
        if Self::IS_NARROW {
            return array.pointer();
        }
        self.len = len.max(0) as usize;
        if self.len > FEW {
            // With no memory, C is given a null pointer, and raises an error.
            if self.many.try_reserve_exact(self.len).is_err() {
                self.len = 0;
                return std::ptr::null_mut();
            }
            self.many.resize(self.len, MaybeUninit::uninit());
        }
        for (index, slot) in self.slots().iter_mut().enumerate() {
            slot.write(H::from_int(*array.pointer::<c_int>().add(index)));
        }
        self.slots().as_mut_ptr().cast()
    }

    pub unsafe fn store(&mut self, array: Argument) {
        for (index, slot) in self.slots().iter().enumerate() {
            *array.pointer::<c_int>().add(index) = slot.assume_init().to_int();
        }
    }
}

// The call itself reports a bad communicator, so for these it has no ranks.

/// How many ranks a collective exchanges blocks with.
pub unsafe fn partners(comm: Argument) -> i64 {
    COMMS.get(comm.handle()).map_or(0, |comm| comm.partners().size().into())
}

/// Whether this rank's arguments count. Those of the others may be anything.
pub unsafe fn is_root(root: Argument, comm: Argument) -> bool {
    COMMS.get(comm.handle()).is_ok_and(|comm| comm.rank() as c_int == root.value::<c_int>())
}

/// How many neighbours this rank receives from, and how many it sends to.
pub unsafe fn degrees(comm: Argument) -> (i64, i64) {
    let Ok(rank) = COMMS.get(comm.handle()).map(|comm| comm.rank() as c_int) else { return (0, 0) };
    let (comm, mut topology, mut sources, mut destinations) = (comm.handle(), MPI_UNDEFINED, 0, 0);
    c::Topo_test(comm, &mut topology);
    if topology == MPI_CART {
        c::Cartdim_get(comm, &mut sources);
        (sources, destinations) = (2 * sources, 2 * sources);
    } else if topology == MPI_GRAPH {
        c::Graph_neighbors_count(comm, rank, &mut sources);
        destinations = sources;
    } else if topology == MPI_DIST_GRAPH {
        c::Dist_graph_neighbors_count(comm, &mut sources, &mut destinations, &mut 0);
    }
    (sources.into(), destinations.into())
}
