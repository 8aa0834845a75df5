//! Probes, and the receives of messages that a matched probe has set aside.

use rankwire_runtime::{Completion, Message, Request};

use crate::abi::*;
use crate::library;
use crate::object::comm::{Communicator, communicating};
use crate::object::region::Region;
use crate::object::request;

static MESSAGES: Table<(Message, MPI_Comm), MPI_Message, 0x10_0000> = Table::new();

unsafe fn check(source: c_int, tag: c_int, comm: MPI_Comm) -> Result<&'static Communicator> {
    let comm = communicating(comm)?;
    comm.check_source(source, tag, "tag")?;
    Ok(comm)
}

pub unsafe fn probe(source: c_int, tag: c_int, comm: MPI_Comm, status: Pointer<Status>) -> Result {
    Status::conclude(check(source, tag, comm)?.probe(source, tag, call!("MPI_Probe")), status.raw)
}

pub unsafe fn iprobe(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    flag: Pointer<c_int>,
    status: Pointer<Status>,
) -> Result {
    let found = check(source, tag, comm)?.iprobe(source, tag)?;
    if let Some(found) = found {
        Status::report(found, status.raw);
    }
    flag.set(found.is_some().into())
}

unsafe fn hand_over(
    found: Completion,
    comm: &Communicator,
    message: Pointer<MPI_Message>,
    status: Pointer<Status>,
) -> Result {
    Status::report(found, status.raw);
    let Some(matched) = found.message else { return message.set(MPI_MESSAGE_NO_PROC) };
    message.set(MESSAGES.insert((matched, comm.handle)).inspect_err(|_| comm.worker().put_back(matched))?)
}

pub unsafe fn mprobe(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    message: Pointer<MPI_Message>,
    status: Pointer<Status>,
) -> Result {
    let (comm, message) = (check(source, tag, comm)?, message.check()?);
    hand_over(comm.mprobe(source, tag, call!("MPI_Mprobe"))?, comm, message, status)
}

pub unsafe fn improbe(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    flag: Pointer<c_int>,
    message: Pointer<MPI_Message>,
    status: Pointer<Status>,
) -> Result {
    let (comm, flag, message) = (check(source, tag, comm)?, flag.check()?, message.check()?);
    let found = comm.improbe(source, tag)?;
    flag.set(found.is_some().into())?;
    found.map_or_else(|| message.set(MPI_MESSAGE_NULL), |found| hand_over(found, comm, message, status))
}

/// Uses the message up. Gives the request, and the communicator that the message came on.
unsafe fn start(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    message: Pointer<MPI_Message>,
) -> Result<(Request, MPI_Comm)> {
    let (worker, handle) = (library::worker()?, message.get()?);
    if handle == MPI_MESSAGE_NO_PROC {
        Region::new(buf, count, datatype)?;
        return message.set(MPI_MESSAGE_NULL).map(|()| (Request::DONE, MPI_COMM_SELF));
    }
    let &(matched, comm) = MESSAGES.get(handle)?;
    let region = Region::new(buf, count, datatype).map_err(|error| error.on(comm))?;
    MESSAGES.remove(handle)?;
    message.set(MPI_MESSAGE_NULL)?;
    Ok((
        worker
            .irecv_message(matched, region.message(datatype, worker))
            .map_err(|error| Error::from(error).on(comm))?,
        comm,
    ))
}

pub unsafe fn mrecv(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    message: Pointer<MPI_Message>,
    status: Pointer<Status>,
) -> Result {
    let (request, comm) = start(buf, count, datatype, message)?;
    let ended = library::worker()?.wait(request, call!("MPI_Mrecv"));
    Status::conclude(ended, status.raw).map_err(|error| error.on(comm))
}

pub unsafe fn imrecv(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    message: Pointer<MPI_Message>,
    request: Pointer<MPI_Request>,
) -> Result {
    request.check()?;
    let (started, comm) = start(buf, count, datatype, message)?;
    request.set(request::plain(started, comm))
}
