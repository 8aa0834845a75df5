//! The calls on buffers for buffered sends.

use crate::abi::*;
use crate::library;
use crate::object::comm::communicating;
use crate::object::pool::{PROCESS, Pool};
use crate::object::request;

fn iflush(pool: &Pool, comm: MPI_Comm, request: Pointer<MPI_Request>) -> Result {
    library::world()?;
    request.check()?.set(request::compound(comm, || Ok(pool.progress()))?)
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
