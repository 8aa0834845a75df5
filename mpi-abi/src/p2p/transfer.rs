//! Plain sends and receives: the calls whose speed matters most.

use super::{Mode, buffered};
use crate::abi::*;
use crate::request;

#[inline(always)]
pub unsafe fn send(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm,
) -> Result {
    let (comm, buffer) = Mode::Standard.check(buf, count, datatype, dest, tag, comm)?;
    Ok(comm.send(dest, tag, buffer, call!("MPI_Send"))?)
}

pub unsafe fn ssend(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm,
) -> Result {
    let (comm, buffer) = Mode::Synchronous.check(buf, count, datatype, dest, tag, comm)?;
    comm.engine().wait(comm.issend(dest, tag, buffer)?, call!("MPI_Ssend"))?;
    Ok(())
}

pub unsafe fn bsend(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm,
) -> Result {
    let (comm, buffer) = Mode::Buffered.check(buf, count, datatype, dest, tag, comm)?;
    buffered::send(comm, dest, tag, &buffer)
}

#[inline(always)]
pub unsafe fn recv(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    status: Pointer<Status>,
) -> Result {
    let (comm, buffer) = Mode::Receive.check(buf, count, datatype, source, tag, comm)?;
    Status::conclude(comm.recv(source, tag, buffer, call!("MPI_Recv")), status.raw)
}

macro_rules! non_blocking {
    ($($name:ident $mode:ident,)*) => {$(
        #[inline(always)]
        pub unsafe fn $name(
            buf: *mut u8,
            count: Number,
            datatype: MPI_Datatype,
            peer: c_int,
            tag: c_int,
            handle: MPI_Comm,
            request: Pointer<MPI_Request>,
        ) -> Result {
            let (comm, buffer) = Mode::$mode.check(buf, count, datatype, peer, tag, handle)?;
            request.check()?.set(request::plain(Mode::$mode.start(comm, peer, tag, buffer)?, handle))
        }
    )*};
}
non_blocking! {
    isend Standard,
    issend Synchronous,
    ibsend Buffered,
    irecv Receive,
}

pub use {isend as irsend, send as rsend};
