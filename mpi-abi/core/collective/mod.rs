//! Collective communication. The runtime's collectives work on packed bytes, or on one buffer for each rank.

pub mod movement;
pub mod reduction;

use crate::abi::*;
use crate::object::comm::Communicator;
use crate::object::region::{Region, zeroed};

/// A region as packed bytes: the program's own memory if that is contiguous, and otherwise a copy.
struct Packed {
    region: Region,
    copy: Vec<u8>,
}

impl Packed {
    /// With `load`, it starts with the region's contents.
    #[inline(always)]
    unsafe fn new(region: Region, load: bool) -> Result<Self> {
        let copy = match region.contiguous() {
            Some(_) => Vec::new(),
            None if load => region.to_vec()?,
            None => zeroed(region.len)?,
        };
        Ok(Self { region, copy })
    }

    #[inline(always)]
    unsafe fn bytes(&self) -> &[u8] {
        self.region.contiguous().map_or(&self.copy, |memory| &*memory)
    }

    #[inline(always)]
    unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        self.region.contiguous().map_or(&mut self.copy, |memory| &mut *memory)
    }

    /// Makes the region hold what was written.
    #[inline(always)]
    unsafe fn store(self) -> Result {
        if self.region.contiguous().is_none() {
            self.region.unpack_from(&self.copy);
        }
        Ok(())
    }
}

/// Runs `collective` from `send`, or without it in place, to `recv`.
#[inline(always)]
unsafe fn between(
    send: Option<Region>,
    recv: Region,
    collective: impl FnOnce(Option<&[u8]>, &mut [u8]) -> std::result::Result<(), rankwire_runtime::Error>,
) -> Result {
    let mut recv = Packed::new(recv, send.is_none())?;
    let send = send.map(|send| Packed::new(send, true)).transpose()?;
    collective(send.as_ref().map(|send| send.bytes()), recv.bytes_mut())?;
    recv.store()
}

/// A region, or `None` for `MPI_IN_PLACE`.
#[inline(always)]
unsafe fn unless_in_place(
    comm: &Communicator,
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
) -> Result<Option<Region>> {
    if buf == MPI_IN_PLACE && !comm.is_inter() {
        Ok(None)
    } else {
        Region::new(buf, count, datatype).map(Some)
    }
}

/// Refuses buffers that are sure to overlap. One address alone proves nothing: it may be `MPI_BOTTOM`, or have
/// two datatypes that interleave. `in_place` names the buffer that `MPI_IN_PLACE` can stand for.
#[inline(always)]
fn check_apart(one: Option<Region>, other: Region, in_place: &str) -> Result {
    if one.is_some_and(|one| one.begins_as(other)) {
        bail!(MPI_ERR_BUFFER, "sendbuf and recvbuf overlap; pass MPI_IN_PLACE as {in_place}");
    }
    Ok(())
}

/// Which of a rooted collective's arguments count at this rank.
struct Role {
    /// Those that only the root gives.
    root: bool,
    /// Those for the rank's own share.
    member: bool,
}

impl Role {
    #[inline(always)]
    fn of(comm: &Communicator, root: c_int) -> Result<Self> {
        if comm.is_inter() && matches!(root, MPI_ROOT | MPI_PROC_NULL) {
            return Ok(Self { root: root == MPI_ROOT, member: false });
        }
        comm.check_rank(MPI_ERR_ROOT, "root", root)?;
        Ok(Self { root: root == comm.rank() && !comm.is_inter(), member: true })
    }

    /// The rank's own share, or `None` if the root works in place.
    #[inline(always)]
    unsafe fn share(&self, buf: *mut u8, count: Number, datatype: MPI_Datatype) -> Result<Option<Region>> {
        match self {
            Self { member: false, .. } => Ok(Some(Region::EMPTY)),
            Self { root: true, .. } if buf == MPI_IN_PLACE => Ok(None),
            _ => Region::new(buf, count, datatype).map(Some),
        }
    }
}

/// `count` for each of `ranks`.
fn times(count: Number, ranks: usize) -> Result<Number> {
    count.count()?;
    Ok(Number { value: count.value.saturating_mul(ranks as i64), ..count })
}
