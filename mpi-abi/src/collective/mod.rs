//! Collective communication.

use crate::abi::*;
use crate::comm::COMMS;

pub unsafe fn barrier(comm: MPI_Comm) -> Result {
    Ok(COMMS.get(comm)?.barrier(call!("MPI_Barrier"))?)
}
