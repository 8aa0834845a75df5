//! The thread that challenges clients. It waits for none of them.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, SigmaskHow};

use super::backlog::{Backlog, Place};
use super::endpoint::{Endpoint, Terms};
use super::line::Line;
use super::lock;
use super::socket::{self, Bound};
use super::stranger::Stranger;
use crate::{Error, ErrorKind};

/// The most sockets that have proved nothing yet. The oldest makes room for a new one.
const STRANGERS: usize = 256;
/// How many sockets come in before those in the lobby are heard again.
const BATCH: usize = 16;
/// How long the door stays shut when there is no room or no descriptor.
const PAUSE: Duration = Duration::from_millis(20);

/// A listening socket, whose clients end up in a backlog as `T`s.
pub struct Lobby<T> {
    address: String,
    backlog: Arc<Backlog<T>>,
    thread: Mutex<Option<(Arc<EventFd>, JoinHandle<()>)>>,
}

impl<T: Send + 'static> Lobby<T> {
    /// `welcome` gets each client that meets the terms, and must not block.
    pub fn open(
        endpoint: &Endpoint,
        backlog: Arc<Backlog<T>>,
        welcome: impl Fn(Line, Place<T>) + Send + 'static,
    ) -> Result<Self, Error> {
        let ((address, terms), asked) = (endpoint.parse()?, endpoint.address.trim());
        let failure =
            |cause: io::Error| Error::new(ErrorKind::System, format!("cannot listen on {asked}: {cause}"));
        let bound = Bound::new(&address, &terms).map_err(failure)?;
        let address = bound.published(&backlog.engine().roster.facts().host).unwrap_or_else(|| asked.into());
        let stop =
            Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC).map_err(|cause| failure(cause.into()))?);

        let (stopped, room) = (Arc::clone(&stop), Arc::clone(&backlog));
        let work = move || attend(&bound, &terms, &stopped, &room, welcome);
        // The thread inherits a full mask, so that the program's signals go to its own threads.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
        let thread = thread::Builder::new().name("rankwire-listen".into()).spawn(work);
        let _ = mask.and_then(|mask| mask.thread_set_mask());
        Ok(Self { address, backlog, thread: Mutex::new(Some((stop, thread.map_err(failure)?))) })
    }
}

impl<T> Lobby<T> {
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn backlog(&self) -> &Backlog<T> {
        &self.backlog
    }

    pub fn close(&self) {
        let Some((stop, thread)) = lock(&self.thread).take() else { return };
        // A waker that runs on the thread may close the lobby.
        if stop.write(1).is_ok() && thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
        self.backlog.close();
    }
}

impl<T> Drop for Lobby<T> {
    fn drop(&mut self) {
        self.close();
    }
}

fn attend<T>(
    bound: &Bound,
    terms: &Terms,
    stop: &EventFd,
    backlog: &Arc<Backlog<T>>,
    welcome: impl Fn(Line, Place<T>),
) {
    let _outside = backlog.engine().open_to_outside();
    let (mut strangers, mut starved) = (VecDeque::<Stranger>::new(), false);
    loop {
        let is_shut = std::mem::take(&mut starved) || backlog.is_full();
        let expiry =
            strangers.front().map(|oldest| oldest.deadline.saturating_duration_since(Instant::now()));
        let timeout = if is_shut { Some(PAUSE) } else { expiry.map(|left| left + PAUSE) };
        let mut fds = vec![
            PollFd::new(stop.as_fd(), PollFlags::POLLIN),
            PollFd::new(bound.socket.as_fd(), if is_shut { PollFlags::empty() } else { PollFlags::POLLIN }),
        ];
        fds.extend(strangers.iter().map(|stranger| PollFd::new(stranger.socket.as_fd(), PollFlags::POLLIN)));
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok()).unwrap_or(PollTimeout::NONE);
        if poll(&mut fds, timeout).is_err() {
            thread::sleep(PAUSE);
        }
        let ready: Vec<_> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
        if ready[0] {
            return;
        }

        let now = Instant::now();
        for (mut stranger, &has_spoken) in std::mem::take(&mut strangers).into_iter().zip(&ready[2..]) {
            match if has_spoken { stranger.hear(terms) } else { Ok(None) } {
                Ok(Some(challenge)) => {
                    if let Ok(line) = Line::accepted(stranger.socket, &challenge) {
                        welcome(line, backlog.reserve());
                    }
                }
                Ok(None) if now < stranger.deadline => strangers.push_back(stranger),
                _ => {}
            }
        }
        for _ in 0..if ready[1] { BATCH } else { 0 } {
            match bound.socket.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) {
                Ok((socket, _)) if socket::admit(&socket, terms).is_ok() => {
                    strangers.drain(..usize::from(strangers.len() == STRANGERS));
                    strangers.push_back(Stranger::new(socket));
                }
                Ok(_) => {}
                Err(error) => {
                    starved = error.kind() != io::ErrorKind::WouldBlock;
                    break;
                }
            }
        }
    }
}
