//! Point-to-point communication.

pub mod buffered;
pub mod exchange;
pub mod persistent;
pub mod probe;
pub mod transfer;

use rankwire_runtime::{Buffer, Request};

use crate::abi::*;
use crate::comm::{Communicator, communicating};
use crate::datatype::Region;

/// What a call does with its buffer. A ready send is a standard one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Standard,
    Synchronous,
    Buffered,
    Receive,
}

impl Mode {
    /// Checks the six arguments that all sends and receives have.
    #[inline(always)]
    unsafe fn check(
        self,
        buf: *mut u8,
        count: Number,
        datatype: MPI_Datatype,
        peer: c_int,
        tag: c_int,
        comm: MPI_Comm,
    ) -> Result<(&'static Communicator, Buffer)> {
        let comm = communicating(comm)?;
        let region = Region::new(buf, count, datatype)?;
        match self {
            Self::Receive => comm.check_source(peer, tag, "tag")?,
            _ => comm.check_dest(peer, tag, "tag")?,
        }
        Ok((comm, region.buffer()))
    }

    #[inline(always)]
    unsafe fn start(self, comm: &Communicator, peer: c_int, tag: c_int, buffer: Buffer) -> Result<Request> {
        Ok(match self {
            Self::Standard => comm.isend(peer, tag, buffer)?,
            Self::Synchronous => comm.issend(peer, tag, buffer)?,
            Self::Receive => comm.irecv(peer, tag, buffer)?,
            Self::Buffered => buffered::send(comm, peer, tag, &buffer).map(|()| Request::DONE)?,
        })
    }
}
