//! Buffered sends.
//!
//! An attached buffer only sets how much may be pending. The copies live on the heap, where they cannot
//! fragment it, and where they stay valid if the program frees its communicator or finalizes first.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rankwire_runtime::{Buffer, Call, Comm, Request, Worker};

use super::outgoing::{Outgoing, Progress};
use super::region::zeroed;
use crate::abi::*;
use crate::types::argument::pointer_result;
use crate::{library, lock};

/// The place of a process, a session or a communicator for one attached buffer.
pub struct Pool {
    attached: Mutex<Option<Attached>>,
    /// For a communicator that comes from a session, the session's.
    pub session: Option<Arc<Pool>>,
}

pub static PROCESS: Pool = Pool::new();

struct Attached {
    address: usize,
    size: usize,
    used: usize,
    pending: VecDeque<Arc<Outgoing>>,
}

fn cost(len: usize) -> usize {
    len + MPI_BSEND_OVERHEAD as usize
}

impl Attached {
    fn has_room(&self, len: usize) -> bool {
        self.address == MPI_BUFFER_AUTOMATIC.addr() || self.used + cost(len) <= self.size
    }

    /// Forgets the sends that have ended among the first `count`, and reports one that failed.
    fn reap(&mut self, worker: &Worker, count: usize) -> Result {
        for _ in 0..count {
            let Some(send) = self.pending.pop_front() else { break };
            if worker.is_done(send.request) {
                self.used -= cost(send.len());
                worker.peek(send.request)?;
            } else {
                self.pending.push_back(send);
            }
        }
        Ok(())
    }

    unsafe fn send(&mut self, comm: &Comm, dest: c_int, tag: c_int, buffer: &Buffer) -> Result {
        let (worker, len) = (comm.worker(), buffer.len);
        // Looking at two for each one added keeps the list as short as what is really pending.
        self.reap(worker, 2)?;
        if !self.has_room(len) {
            worker.advance();
            self.reap(worker, self.pending.len())?;
        }
        if !self.has_room(len) {
            let (needed, used, size) = (cost(len), self.used, self.size);
            bail!(
                MPI_ERR_BUFFER,
                "the message needs {needed} bytes of the attached buffer, which has {size} with {used} in use"
            );
        }
        let mut copy = zeroed(len)?;
        buffer.copy_to(&Buffer::of_mut(&mut copy), len);
        let request = comm.isend(dest, tag, Buffer { code: buffer.code, ..Buffer::of(&copy) })?;
        worker.flush();
        if request != Request::DONE {
            self.used += cost(len);
            self.pending.push_back(Outgoing::new(request, copy));
        }
        Ok(())
    }
}

/// Copies a message and starts it, against the communicator's `own` buffer, its session's or else the process's.
pub unsafe fn send(comm: &Comm, own: &Pool, dest: c_int, tag: c_int, buffer: &Buffer) -> Result {
    if dest == MPI_PROC_NULL {
        return Ok(());
    }
    for pool in [own].into_iter().chain(own.session.as_deref()).chain([&PROCESS]) {
        if let Some(attached) = &mut *lock(&pool.attached) {
            return attached.send(comm, dest, tag, buffer);
        }
    }
    bail!(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first")
}

impl Pool {
    pub const fn new() -> Self {
        Self::within(None)
    }

    pub const fn within(session: Option<Arc<Self>>) -> Self {
        Self { attached: Mutex::new(None), session }
    }

    pub fn attach(&self, buffer: *mut u8, size: Number) -> Result {
        library::world()?;
        let size = if buffer == MPI_BUFFER_AUTOMATIC { 0 } else { size.size()? };
        if buffer.is_null() && size > 0 {
            bail!(MPI_ERR_BUFFER, "buffer is a null pointer");
        }
        let mut attached = lock(&self.attached);
        if attached.is_some() {
            bail!(MPI_ERR_BUFFER, "a buffer is attached already; detach it first");
        }
        *attached = Some(Attached { address: buffer as usize, size, used: 0, pending: VecDeque::new() });
        Ok(())
    }

    /// Ends when every send that is pending now has.
    pub fn progress(&self) -> Progress {
        let sends = lock(&self.attached).iter().flat_map(|attached| attached.pending.clone()).collect();
        Progress { main: Request::DONE, sends }
    }

    pub unsafe fn flush(&self, call: &Call) -> Result {
        self.progress().finish(library::worker()?, call, std::ptr::null_mut())
    }

    pub unsafe fn detach(&self, address: *mut u8, size: Pointer<impl Integer>, call: &Call) -> Result {
        let (address, size) = (pointer_result(address, "buffer_addr")?, size.check()?);
        let flushed = self.flush(call);
        let (start, len) =
            lock(&self.attached).take().map_or((0, 0), |attached| (attached.address, attached.size));
        address.set(start as *mut u8)?;
        size.set_or_undefined(Some(len)).and(flushed)
    }

    /// Leaves the pending sends to the engine.
    pub fn abandon(&self) {
        *lock(&self.attached) = None;
    }
}
