//! Plain sends and receives: the calls whose speed matters most.
//!
//! Only one that goes on to wait holds its communicator. A buffer has its own reference to the datatype.

use rankwire_runtime::{Buffer, Request};

use crate::abi::*;
use crate::library;
use crate::object::comm::{COMMS, Communicator};
use crate::object::plan::Mode;
use crate::object::region::Region;
use crate::object::{pool, predefined, request};

/// The communicator and a contiguous buffer, if the arguments are plainly right. The runtime's fast
/// path checks the rest, and what it declines gets the full checks.
#[inline(always)]
unsafe fn plain(
    buf: *mut u8,
    count: i64,
    datatype: MPI_Datatype,
    comm: MPI_Comm,
) -> Option<(&'static Communicator, Buffer)> {
    Some((COMMS.find(comm)?, Region::scalars(buf, count, datatype)?.buffer()))
}

#[cold]
#[inline(never)]
fn out_of_line(call: impl FnOnce() -> Result) -> Result {
    call()
}

/// Sends items of a derived datatype, if that can be done at once.
unsafe fn send_derived(
    (buf, count, datatype): (*mut u8, Number, MPI_Datatype),
    (dest, tag, comm): (c_int, c_int, MPI_Comm),
    batched: bool,
) -> bool {
    let Some(comm) = COMMS.find(comm).filter(|_| predefined::scalar_size(datatype).is_none()) else {
        return false;
    };
    Region::new(buf, count, datatype)
        .is_ok_and(|region| region.lend(|buffer| comm.try_send(dest, tag, buffer, batched)))
}

#[inline(always)]
pub unsafe fn send(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm,
) -> Result {
    if let Some((comm, buffer)) = plain(buf, count.value, datatype, comm)
        && comm.try_send(dest, tag, &buffer, false)
    {
        return Ok(());
    }
    out_of_line(move || {
        if send_derived((buf, count, datatype), (dest, tag, comm), false) {
            return Ok(());
        }
        let _held = COMMS.hold(comm);
        let (comm, buffer) = Mode::Standard.check(buf, count, datatype, dest, tag, comm)?;
        Ok(comm.send(dest, tag, buffer, call!("MPI_Send"))?)
    })
}

pub unsafe fn ssend(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm,
) -> Result {
    let _held = COMMS.hold(comm);
    let (comm, buffer) = Mode::Synchronous.check(buf, count, datatype, dest, tag, comm)?;
    comm.worker().wait(comm.issend(dest, tag, buffer)?, call!("MPI_Ssend"))?;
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
    pool::send(comm, &comm.buffer, dest, tag, &buffer)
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
    let call = call!("MPI_Recv");
    if let Some((comm, buffer)) = plain(buf, count.value, datatype, comm)
        && let Some(received) = comm.try_recv(source, tag, buffer)
    {
        return match received {
            Ok(completion) => Status::conclude(Ok(completion), status.raw),
            Err(request) => {
                out_of_line(move || Status::conclude(library::worker()?.finish(request, call), status.raw))
            }
        };
    }
    out_of_line(move || {
        let _held = COMMS.hold(comm);
        let (comm, buffer) = Mode::Receive.check(buf, count, datatype, source, tag, comm)?;
        Status::conclude(comm.recv(source, tag, buffer, call), status.raw)
    })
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
            if let Some((comm, buffer)) = plain(buf, count.value, datatype, handle).filter(|_| !request.raw.is_null()) {
                let started = match Mode::$mode {
                    Mode::Standard => comm.try_send(peer, tag, &buffer, true).then_some(Request::DONE),
                    Mode::Receive => comm.try_irecv(peer, tag, &buffer),
                    Mode::Synchronous | Mode::Buffered => None,
                };
                if let Some(started) = started {
                    return request.set(request::plain(started, handle));
                }
            }
            out_of_line(move || {
                let may_leave = matches!(Mode::$mode, Mode::Standard) && !request.raw.is_null();
                if may_leave && send_derived((buf, count, datatype), (peer, tag, handle), true) {
                    return request.set(request::plain(Request::DONE, handle));
                }
                request.set_if_given(MPI_REQUEST_NULL);
                let (comm, buffer) = Mode::$mode.check(buf, count, datatype, peer, tag, handle)?;
                request.check()?.set(request::plain(Mode::$mode.start(comm, peer, tag, buffer)?, handle))
            })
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
