//! Arguments that blocking and non-blocking collectives share, in the runtime's terms.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use rankwire_runtime::{Collective, Kind, Neighbors, Reduction};

use crate::buffer::element_size;
use crate::envelope::sealed::Rank;
use crate::{Communicator, Error, Result, SendBuffer};

impl Communicator {
    /// On a connection each end would take the other for the root, and wait for ever.
    pub(super) fn root(&self, root: usize) -> Result<i32> {
        if self.raw.is_inter() {
            return Err(Error::invalid_argument("a connection has no root; use a send and a receive"));
        }
        root.raw_rank()
    }

    pub(super) fn rooted(&self, kind: Kind, root: usize) -> Result<Collective<'_>> {
        Ok(Collective::rooted(kind, self.root(root)?))
    }

    pub(super) fn among_neighbors(&self, kind: Kind, name: &str) -> Result<Collective<'_>> {
        let (sources, destinations) = (self.raw.neighbors()).ok_or_else(|| {
            Error::invalid_argument(format!("{name} needs a communicator from `grid` or `graph`"))
        })?;
        let neighbors = Neighbors { sources, destinations, is_grid: self.raw.cart().is_some() };
        Ok(Collective { neighbors, ..Collective::new(kind) })
    }
}

/// The runtime sees only bytes, and would cut an element in two.
pub(super) fn require_even<S: SendBuffer + ?Sized>(name: &str, data: &S, ranks: usize) -> Result<()> {
    let count = S::readable(data).len / element_size::<S::Element>();
    if count.is_multiple_of(ranks) {
        return Ok(());
    }
    Err(Error::invalid_argument(format!("{name}: {count} elements do not divide evenly among {ranks} ranks")))
}

pub(super) fn reduction<T: Pod>(combine: impl Fn(T, T) -> T) -> Reduction<impl Fn(&[u8], &mut [u8])> {
    let combine = move |left: &[u8], right: &mut [u8]| {
        for (left, right) in left.chunks_exact(size_of::<T>()).zip(right.chunks_exact_mut(size_of::<T>())) {
            let combined = combine(pod_read_unaligned(left), pod_read_unaligned(right));
            right.copy_from_slice(bytes_of(&combined));
        }
    };
    Reduction { element: element_size::<T>(), commutative: false, combine }
}
