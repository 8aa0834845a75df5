//! Persistent sends and receives.

use std::sync::Arc;

use rankwire_runtime::{Buffer, Request};

use super::Mode;
use crate::abi::*;
use crate::comm::{COMMS, Communicator};
use crate::request;

/// The checked arguments of a call that can be started again and again.
pub struct Plan {
    mode: Mode,
    comm: Arc<Communicator>,
    peer: c_int,
    tag: c_int,
    buffer: Buffer,
}

impl Plan {
    pub unsafe fn start(&self) -> Result<Request> {
        self.mode.start(&self.comm, self.peer, self.tag, self.buffer.clone())
    }
}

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
