//! Operations of several parts, and sends that outlive their call.

use std::sync::Arc;

use rankwire_runtime::{Call, Request, Worker};

use crate::abi::*;
use crate::library;

/// A send that the program has no handle of its own for, and the copy that it reads, if any.
pub struct Outgoing {
    pub request: Request,
    copy: Vec<u8>,
}

impl Outgoing {
    pub fn new(request: Request, copy: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { request, copy })
    }

    pub fn len(&self) -> usize {
        self.copy.len()
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        if let Ok(worker) = library::worker() {
            worker.detach(self.request, Some(Box::new(std::mem::take(&mut self.copy))));
        }
    }
}

/// An operation under way: the request that gives its status, and sends that must end too.
pub struct Progress {
    pub main: Request,
    pub sends: Vec<Arc<Outgoing>>,
}

impl From<Request> for Progress {
    fn from(main: Request) -> Self {
        Self { main, sends: Vec::new() }
    }
}

impl Progress {
    /// A part that has not ended, or else the main one.
    pub fn awaited(&self, worker: &Worker) -> Request {
        self.sends.iter().map(|send| send.request).rfind(|send| !worker.is_done(*send)).unwrap_or(self.main)
    }

    pub fn check_sends(&self, worker: &Worker) -> Result {
        self.sends.iter().try_for_each(|send| worker.peek(send.request).map(drop)).map_err(Error::from)
    }

    /// Waits for every part.
    pub unsafe fn finish(self, worker: &Worker, call: &Call, status: *mut Status) -> Result {
        let main = Status::conclude(worker.wait(self.main, call), status);
        for send in &self.sends {
            worker.wait_any(&[send.request], call)?;
        }
        main.and(self.check_sends(worker))
    }
}
