//! The calls that send and receive at once.

use rankwire_runtime::Buffer;

use crate::abi::*;
use crate::object::comm::{Communicator, communicating};
use crate::object::outgoing::{Outgoing, Progress};
use crate::object::region::Region;
use crate::object::request;

unsafe fn check(
    comm: MPI_Comm,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
) -> Result<&'static Communicator> {
    let comm = communicating(comm)?;
    comm.check_dest(dest, sendtag, "sendtag")?;
    comm.check_source(source, recvtag, "recvtag")?;
    Ok(comm)
}

pub unsafe fn sendrecv(
    sendbuf: *mut u8,
    sendcount: Number,
    sendtype: MPI_Datatype,
    dest: c_int,
    sendtag: c_int,
    recvbuf: *mut u8,
    recvcount: Number,
    recvtype: MPI_Datatype,
    source: c_int,
    recvtag: c_int,
    comm: MPI_Comm,
    status: Pointer<Status>,
) -> Result {
    let comm = check(comm, dest, sendtag, source, recvtag)?;
    let sent = (dest, sendtag, Region::new(sendbuf, sendcount, sendtype)?.message(sendtype, comm.worker()));
    let received =
        (source, recvtag, Region::new(recvbuf, recvcount, recvtype)?.message(recvtype, comm.worker()));
    Status::conclude(comm.sendrecv(sent, received, call!("MPI_Sendrecv")), status.raw)
}

pub unsafe fn sendrecv_replace(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: MPI_Comm,
    status: Pointer<Status>,
) -> Result {
    let (comm, region) = (check(comm, dest, sendtag, source, recvtag)?, Region::new(buf, count, datatype)?);
    let copy = region.to_vec()?;
    let into = region.message(datatype, comm.worker());
    let (sent, received) =
        ((dest, sendtag, Buffer { code: into.code, ..Buffer::of(&copy) }), (source, recvtag, into));
    Status::conclude(comm.sendrecv(sent, received, call!("MPI_Sendrecv_replace")), status.raw)
}

pub unsafe fn isendrecv(
    sendbuf: *mut u8,
    sendcount: Number,
    sendtype: MPI_Datatype,
    dest: c_int,
    sendtag: c_int,
    recvbuf: *mut u8,
    recvcount: Number,
    recvtype: MPI_Datatype,
    source: c_int,
    recvtag: c_int,
    comm: MPI_Comm,
    request: Pointer<MPI_Request>,
) -> Result {
    let comm = check(comm, dest, sendtag, source, recvtag)?;
    let (sent, received) =
        (Region::new(sendbuf, sendcount, sendtype)?, Region::new(recvbuf, recvcount, recvtype)?);
    request.check()?.set(request::compound(comm.handle, || {
        let send =
            Outgoing::new(comm.isend(dest, sendtag, sent.message(sendtype, comm.worker()))?, Vec::new());
        Ok(Progress {
            main: comm.irecv(source, recvtag, received.message(recvtype, comm.worker()))?,
            sends: vec![send],
        })
    })?)
}

pub unsafe fn isendrecv_replace(
    buf: *mut u8,
    count: Number,
    datatype: MPI_Datatype,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: MPI_Comm,
    request: Pointer<MPI_Request>,
) -> Result {
    let (comm, region) = (check(comm, dest, sendtag, source, recvtag)?, Region::new(buf, count, datatype)?);
    let copy = region.to_vec()?;
    request.check()?.set(request::compound(comm.handle, || {
        let into = region.message(datatype, comm.worker());
        let send =
            Outgoing::new(comm.isend(dest, sendtag, Buffer { code: into.code, ..Buffer::of(&copy) })?, copy);
        Ok(Progress { main: comm.irecv(source, recvtag, into)?, sends: vec![send] })
    })?)
}
