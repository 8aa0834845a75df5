//! Persistent sends and receives.

use crate::abi::*;
use crate::object::comm::COMMS;
use crate::object::plan::{Mode, Plan};
use crate::object::request;

macro_rules! persistent {
    ($($name:ident $mode:ident,)*) => {$(
        pub unsafe fn $name(
            buf: *mut u8,
            count: Number,
            datatype: MPI_Datatype,
            peer: c_int,
            tag: c_int,
            comm: MPI_Comm,
            request: Pointer<MPI_Request>,
        ) -> Result {
            let (_, buffer) = Mode::$mode.check(buf, count, datatype, peer, tag, comm)?;
            let plan = Plan { mode: Mode::$mode, comm: COMMS.share(comm)?, peer, tag, buffer };
            request.check()?.set(request::persistent(plan, comm)?)
        }
    )*};
}
persistent! {
    send_init Standard,
    ssend_init Synchronous,
    bsend_init Buffered,
    recv_init Receive,
}

pub use send_init as rsend_init;

pub unsafe fn start(request: Pointer<MPI_Request>) -> Result {
    request::start(request.get()?)
}

pub unsafe fn startall(count: c_int, requests: Pointer<MPI_Request>) -> Result {
    requests
        .slice(Number::new(count, "count").count()?)?
        .iter()
        .try_for_each(|handle| request::start(*handle))
}
