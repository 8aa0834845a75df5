//! The thread that listens at an endpoint.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};
use rankwire_connect::port::{Listener, Waker};
use rankwire_p2p::{Error, ErrorKind};
use rankwire_ptl::LinkPolicy;

use super::backlog::{Backlog, Place};
use super::endpoint::Endpoint;
use super::line::Line;

/// How often a full backlog is looked at for room.
const PAUSE: Duration = Duration::from_millis(20);

/// A listening socket, whose clients end up in a backlog as `T`s.
pub struct Server<T> {
    address: String,
    backlog: Arc<Backlog<T>>,
    /// The thread keeps the waker open, as closing it would take back its event.
    thread: Mutex<Option<(Arc<Stop>, JoinHandle<()>)>>,
}

struct Stop {
    is_asked: AtomicBool,
    waker: Waker,
}

impl<T: Send + 'static> Server<T> {
    /// `welcome` gets each client that meets the terms, and must not block.
    pub fn open(
        (endpoint, policy): (&Endpoint, LinkPolicy),
        backlog: Arc<Backlog<T>>,
        welcome: impl Fn(Line, Place<T>) + Send + 'static,
    ) -> Result<Self, Error> {
        let ((address, terms), asked) = (endpoint.parse(policy)?, endpoint.address.trim());
        let failure =
            |cause: io::Error| Error::new(ErrorKind::System, format!("cannot listen on {asked}: {cause}"));
        let (mut listener, waker) = Listener::open(&address, &terms).map_err(failure)?;
        let address = match listener.local_address() {
            Some(local) if local.ip().is_unspecified() => {
                format!("tcp:{}:{}", backlog.worker().roster.facts().host, local.port())
            }
            Some(local) => format!("tcp:{local}"),
            None => asked.into(),
        };
        let stop = Arc::new(Stop { is_asked: AtomicBool::new(false), waker });
        let (stopped, room) = (Arc::clone(&stop), Arc::clone(&backlog));
        let work = move || {
            let _outside = room.worker().open_to_outside();
            while !stopped.is_asked.load(Ordering::Acquire) {
                let is_full = room.is_full();
                for client in listener.wait(!is_full, is_full.then_some(PAUSE)) {
                    welcome(Line::accepted(client), room.reserve());
                }
            }
        };
        // The thread inherits a full mask, so that the program's signals go to its own threads.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
        let thread = thread::Builder::new().name("rankwire-listen".into()).spawn(work);
        let _ = mask.and_then(|mask| mask.thread_set_mask());
        Ok(Self { address, backlog, thread: Mutex::new(Some((stop, thread.map_err(failure)?))) })
    }
}

impl<T> Server<T> {
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn backlog(&self) -> &Backlog<T> {
        &self.backlog
    }

    pub fn close(&self) {
        let Some((stop, thread)) = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take() else {
            return;
        };
        stop.is_asked.store(true, Ordering::Release);
        // A future's waker that runs on the thread may close the server.
        if stop.waker.wake().is_ok() && thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
        self.backlog.close();
    }
}

impl<T> Drop for Server<T> {
    fn drop(&mut self) {
        self.close();
    }
}
