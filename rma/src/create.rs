//! Making a window.

use std::sync::Arc;

use rankwire_runtime::{Call, Comm, Error, ErrorKind, Reduction};

use crate::common::{Common, Flavor, Part};
use crate::epoch::Epoch;
use crate::service::{NUMBER, Service};
use crate::table::Table;
use crate::window::Window;

/// A part that need not follow another starts on a page of its own, so that its rank's first touch places it.
const PAGE: usize = 4096;

/// What a rank brings to a window.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Memory {
    /// Its own memory.
    Given(Part),
    /// A wish for so many zeroed bytes.
    Allocated { len: usize, unit: usize },
    /// The same among ranks of one host, which all map it. With `is_contiguous`, it follows the previous rank's.
    Shared { len: usize, unit: usize, is_contiguous: bool },
    /// Nothing yet.
    Dynamic,
}

/// Where our part starts in the host's table, and that table's length.
fn lay_out(
    host: Option<&Comm>,
    ranks: usize,
    (len, is_contiguous): (usize, bool),
    call: &Call,
) -> Result<(usize, usize), Error> {
    let own = [(len as u64).to_le_bytes(), u64::from(is_contiguous).to_le_bytes()].concat();
    let mut all = own.repeat(host.map_or(1, |host| host.size() as usize));
    host.map_or(Ok(()), |host| host.collectives().allgather(Some(&own), &mut all, call))?;
    let (mut ours, mut end) = (0, Some(Table::entries_len(ranks).next_multiple_of(PAGE)));
    for (wish, place) in all.chunks_exact(own.len()).zip(0..) {
        let len = u64::from_le_bytes(*wish.first_chunk().expect("a wish starts with its length")) as usize;
        let start = end.and_then(|end| end.checked_next_multiple_of(if wish[8] == 1 { 1 } else { PAGE }));
        if place == host.map_or(0, |host| host.rank()) {
            ours = start.unwrap_or(0);
        }
        end = start.and_then(|start| start.checked_add(len));
    }
    let too_long = || Error::new(ErrorKind::OutOfMemory, "the window is larger than memory can be");
    Ok((ours, end.filter(|&end| end < isize::MAX as usize).ok_or_else(too_long)?))
}

impl Window {
    /// Makes a window. All members of `comm` call this, with one kind of memory, and it fails on all or none.
    ///
    /// # Safety
    /// Given memory stays valid until the window is freed or dropped.
    pub unsafe fn new(comm: &Comm, memory: Memory, call: &Call) -> Result<Self, Error> {
        let _span = comm.worker().span(call);
        comm.collectives().require_intra("a window")?;
        let comm = comm.dup(call)?;
        let common = share(&comm, memory, call).map(Arc::new);
        let worker = comm.worker();
        if let Ok(common) = &common {
            worker.with(|pml| pml.with_handler(NUMBER, |service: &mut Service, _| service.add(common)));
        }
        // After this, every member has filled its entry and takes messages.
        let combine = |theirs: &[u8], ours: &mut [u8]| ours[0] |= theirs[0];
        let (mut has_failed, any) =
            ([u8::from(common.is_err())], Reduction { element: 1, commutative: true, combine });
        let agreed = comm.collectives().allreduce(None, &mut has_failed, &any, call);
        let (common, size) = (common?, comm.size());
        let window = Self {
            quick: if worker.is_traced() { 0 } else { size as u32 },
            is_all_mapped: (0..size).all(|rank| common.table.entry(rank).is_mapped()),
            flushes: Default::default(),
            exposure: Default::default(),
            common,
            comm,
        };
        agreed?;
        match has_failed {
            [0] => Ok(window),
            _ => Err(Error::new(
                ErrorKind::OutOfMemory,
                "another rank could not set up its part of the window",
            )),
        }
    }
}

/// Sets up the table with the ranks of our host.
fn share(comm: &Comm, memory: Memory, call: &Call) -> Result<Common, Error> {
    let (flavor, given, wish) = match memory {
        Memory::Given(part) => (Flavor::Created, part, None),
        Memory::Allocated { len, unit } => {
            (Flavor::Allocated, Part { unit, ..Part::EMPTY }, Some((len, false)))
        }
        Memory::Shared { len, unit, is_contiguous } => {
            (Flavor::Shared, Part { unit, ..Part::EMPTY }, Some((len, is_contiguous)))
        }
        Memory::Dynamic => (Flavor::Dynamic, Part::EMPTY, None),
    };
    // A job that keeps off the shared-memory transport keeps its windows off shared memory too, where it can.
    let has_shm =
        || comm.worker().with(|pml| pml.modules().iter().any(|module| module.profile().component == "shm"));
    let host = comm.split_shared((flavor == Flavor::Shared || has_shm()).then_some(0), call)?;
    if flavor == Flavor::Shared && host.as_ref().map(Comm::size) != Some(comm.size()) {
        let message =
            "the ranks of a shared window must be on one host; split the communicator by host first";
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let (rank, ranks) = (comm.rank(), comm.size() as usize);
    let (start, len) = match wish {
        Some(wish) => lay_out(host.as_ref(), ranks, wish, call)?,
        None => (0, Table::entries_len(ranks)),
    };
    let table = Table::new(host.as_ref(), ranks, len, call)?;
    table.enter(rank, wish.map(|(len, _)| (start, len)), given.unit);
    let own = table.part(rank).map_or(given, |(base, len, unit)| Part { base, len, unit });
    let (epoch, id, group) = (Epoch::new(ranks), comm.context().0, comm.group());
    Ok(Common {
        table,
        epoch,
        is_troubled: false.into(),
        id,
        rank,
        group,
        flavor,
        own,
        name: Default::default(),
    })
}
