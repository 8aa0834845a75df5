//! The kinds of sends and receives, and the plans of persistent ones.

use std::sync::Arc;

use rankwire_runtime::{Buffer, Request};

use super::comm::{Communicator, communicating};
use super::outgoing::Progress;
use super::pool;
use super::region::Region;
use super::request::Operation;
use crate::abi::*;

/// What a call does with its buffer. A ready send is a standard one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
    Receive,
}

impl Mode {
    /// Checks the six arguments that all sends and receives have.
    #[inline(always)]
    pub unsafe fn check(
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
        Ok((comm, region.message(datatype, comm.worker())))
    }

    #[inline(always)]
    pub unsafe fn start(
        self,
        comm: &Communicator,
        peer: c_int,
        tag: c_int,
        buffer: Buffer,
    ) -> Result<Request> {
        Ok(match self {
            Self::Standard => comm.isend(peer, tag, buffer)?,
            Self::Synchronous => comm.issend(peer, tag, buffer)?,
            Self::Receive => comm.irecv(peer, tag, buffer)?,
            Self::Buffered => pool::send(comm, &comm.buffer, peer, tag, &buffer).map(|()| Request::DONE)?,
        })
    }
}

/// The checked arguments of a call that can be started again and again.
pub struct Plan {
    pub mode: Mode,
    pub comm: Arc<Communicator>,
    pub peer: c_int,
    pub tag: c_int,
    pub buffer: Buffer,
}

impl Operation for Plan {
    unsafe fn start(&self) -> Result<Progress> {
        Ok(self.mode.start(&self.comm, self.peer, self.tag, self.buffer.clone())?.into())
    }
}
