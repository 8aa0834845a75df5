//! Which of a collective's buffers count at this rank.

use crate::abi::*;
use crate::object::comm::Communicator;
use crate::object::region::Region;

/// A region, or `None` for `MPI_IN_PLACE`.
#[inline(always)]
pub unsafe fn unless_in_place(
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
pub fn check_apart(one: Option<Region>, other: Region, in_place: &str) -> Result {
    if one.is_some_and(|one| one.begins_as(other)) {
        bail!(MPI_ERR_BUFFER, "sendbuf and recvbuf overlap; pass MPI_IN_PLACE as {in_place}");
    }
    Ok(())
}

/// Which of a rooted collective's arguments count at this rank.
pub struct Role {
    /// Those that only the root gives.
    pub root: bool,
    /// Those for the rank's own share.
    pub member: bool,
}

impl Role {
    #[inline(always)]
    pub fn of(comm: &Communicator, root: c_int) -> Result<Self> {
        if comm.is_inter() && matches!(root, MPI_ROOT | MPI_PROC_NULL) {
            return Ok(Self { root: root == MPI_ROOT, member: false });
        }
        comm.check_rank(MPI_ERR_ROOT, "root", root)?;
        Ok(Self { root: root == comm.rank() && !comm.is_inter(), member: true })
    }

    /// The rank's own share, or `None` if the root works in place.
    #[inline(always)]
    pub unsafe fn share(
        &self,
        buf: *mut u8,
        count: Number,
        datatype: MPI_Datatype,
    ) -> Result<Option<Region>> {
        match self {
            Self { member: false, .. } => Ok(Some(Region::EMPTY)),
            Self { root: true, .. } if buf == MPI_IN_PLACE => Ok(None),
            _ => Region::new(buf, count, datatype).map(Some),
        }
    }
}
