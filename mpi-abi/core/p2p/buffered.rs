//! The calls on buffers for buffered sends.

use crate::abi::*;
use crate::library;
use crate::object::comm::communicating;
use crate::object::pool::{PROCESS, Pool};
use crate::object::{request, session};

fn iflush(pool: &Pool, owner: impl Into<Owner>, request: Pointer<MPI_Request>) -> Result {
    library::world()?;
    request.check()?.set(request::compound(owner, || Ok(pool.progress()))?)
}

pub fn buffer_attach(buffer: *mut u8, size: Number) -> Result {
    PROCESS.attach(buffer, size)
}

pub unsafe fn buffer_detach(address: *mut u8, size: Pointer<impl Integer>) -> Result {
    PROCESS.detach(address, size, call!("MPI_Buffer_detach"))
}

pub unsafe fn buffer_flush() -> Result {
    PROCESS.flush(call!("MPI_Buffer_flush"))
}

pub fn buffer_iflush(request: Pointer<MPI_Request>) -> Result {
    iflush(&PROCESS, MPI_COMM_NULL, request)
}

pub unsafe fn comm_attach_buffer(comm: MPI_Comm, buffer: *mut u8, size: Number) -> Result {
    communicating(comm)?.buffer.attach(buffer, size)
}

pub unsafe fn comm_detach_buffer(comm: MPI_Comm, address: *mut u8, size: Pointer<impl Integer>) -> Result {
    communicating(comm)?.buffer.detach(address, size, call!("MPI_Comm_detach_buffer"))
}

pub unsafe fn comm_flush_buffer(comm: MPI_Comm) -> Result {
    communicating(comm)?.buffer.flush(call!("MPI_Comm_flush_buffer"))
}

pub unsafe fn comm_iflush_buffer(comm: MPI_Comm, request: Pointer<MPI_Request>) -> Result {
    iflush(&communicating(comm)?.buffer, comm, request)
}

pub unsafe fn session_attach_buffer(session: MPI_Session, buffer: *mut u8, size: Number) -> Result {
    session::get(session)?.buffer.attach(buffer, size)
}

pub unsafe fn session_detach_buffer(
    session: MPI_Session,
    address: *mut u8,
    size: Pointer<impl Integer>,
) -> Result {
    session::get(session)?.buffer.clone().detach(address, size, call!("MPI_Session_detach_buffer"))
}

pub unsafe fn session_flush_buffer(session: MPI_Session) -> Result {
    session::get(session)?.buffer.clone().flush(call!("MPI_Session_flush_buffer"))
}

pub unsafe fn session_iflush_buffer(session: MPI_Session, request: Pointer<MPI_Request>) -> Result {
    iflush(&session::get(session)?.buffer, session, request)
}
