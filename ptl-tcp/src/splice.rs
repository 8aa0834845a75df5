//! Handing a socket the pages of a payload instead of a copy, through a pipe.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::null_mut;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use socket2::Socket;

/// The shortest payload that is worth the extra calls.
pub(crate) const SHORTEST: usize = 256 << 10;
/// What the pipes of a host's ranks hold together: a quarter of what Linux allows a user by default.
const ALLOWANCE: usize = 16 << 20;
/// With a smaller pipe a copy is as quick, and a larger one takes privilege.
const PIPE_SIZES: (usize, usize) = (128 << 10, 1 << 20);

/// A module's one pipe.
pub(crate) enum Splicer {
    /// There is none yet. It will be of this size.
    Unmade(usize),
    Idle(Pipe),
    /// A link has it, as it holds bytes that the link's socket had no room for.
    Taken,
    Off,
}

pub(crate) struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
    size: usize,
    /// The bytes in it.
    held: usize,
}

impl Splicer {
    pub fn new(local_ranks: u32) -> Self {
        let size = (ALLOWANCE / (local_ranks as usize).next_power_of_two()).min(PIPE_SIZES.1);
        if size >= PIPE_SIZES.0 { Self::Unmade(size) } else { Self::Off }
    }

    /// The pipe, unless a link has it or the system grants none.
    pub fn take(&mut self) -> Option<Pipe> {
        let pipe = match std::mem::replace(self, Self::Off) {
            Self::Unmade(size) => Some(Pipe::new(size).ok()?),
            Self::Idle(pipe) => Some(pipe),
            Self::Taken => None,
            Self::Off => return None,
        };
        *self = Self::Taken;
        pipe
    }

    /// Takes back what `take` gave. A pipe that still holds bytes is closed.
    pub fn give(&mut self, pipe: Option<Pipe>) {
        if let (Self::Taken, Some(pipe)) = (&self, pipe) {
            *self = if pipe.held == 0 { Self::Idle(pipe) } else { Self::Unmade(pipe.size) };
        }
    }

    /// Moves as much of `bytes` to the socket as it has room for, and says how much. What stays in the pipe must
    /// be the start of the next call's. `None` says that these bytes have to be copied.
    pub fn write(&mut self, pipe: &mut Pipe, socket: &Socket, bytes: &[u8]) -> io::Result<Option<usize>> {
        let (mut quiet, mut sent) = (QuietSigpipe::new()?, 0);
        while sent < bytes.len() {
            match pipe.pass(socket, &bytes[sent..]) {
                Ok(len) => sent += len,
                Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => break,
                // The next call meets the error again, with nothing to report before it.
                Err(_) if sent > 0 => break,
                // The memory is of a kind that the kernel does not lend, such as a device's.
                Err(Errno::EFAULT | Errno::ENOMEM) => return Ok(None),
                // A sandbox forbids one of the calls.
                Err(Errno::EPERM | Errno::ENOSYS | Errno::EINVAL) if sent == 0 => {
                    *self = Self::Off;
                    return Ok(None);
                }
                Err(error) => return Err(error.into()),
            }
        }
        quiet.is_clean = sent == bytes.len();
        Ok(Some(sent))
    }
}

impl Pipe {
    fn new(size: usize) -> nix::Result<Self> {
        let (outlet, inlet) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        fcntl(&inlet, FcntlArg::F_SETPIPE_SZ(size as libc::c_int))?;
        Ok(Self { outlet, inlet, size, held: 0 })
    }

    /// Fills the pipe from `bytes` if it is empty, and drains it into the socket.
    fn pass(&mut self, socket: &Socket, bytes: &[u8]) -> nix::Result<usize> {
        if self.held == 0 {
            let pages = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
            // SAFETY: on a pipe's writing end, the call only reads `bytes`. The kernel keeps the pages alive.
            let held = unsafe { libc::vmsplice(self.inlet.as_raw_fd(), &pages, 1, libc::SPLICE_F_NONBLOCK) };
            self.held = Errno::result(held)? as usize;
        }
        let more = if self.held < bytes.len() { libc::SPLICE_F_MORE } else { 0 };
        let (from, to) = (self.outlet.as_raw_fd(), socket.as_raw_fd());
        // SAFETY: with no offsets, the call takes no memory of ours.
        let sent = unsafe {
            libc::splice(from, null_mut(), to, null_mut(), self.held, libc::SPLICE_F_NONBLOCK | more)
        };
        let sent = Errno::result(sent)? as usize;
        self.held -= sent;
        Ok(sent)
    }
}

/// While it lives, a broken connection raises no `SIGPIPE` in this thread: `splice` has no `MSG_NOSIGNAL`.
struct QuietSigpipe {
    was_blocked: bool,
    /// The program has one of its own pending, which ours would only join.
    was_pending: bool,
    /// No call can have raised one.
    is_clean: bool,
}

impl QuietSigpipe {
    fn new() -> nix::Result<Self> {
        let was_blocked =
            SigSet::from(Signal::SIGPIPE).thread_swap_mask(SigmaskHow::SIG_BLOCK)?.contains(Signal::SIGPIPE);
        let mut pending = *SigSet::empty().as_ref();
        // SAFETY: both calls take a valid set.
        let was_pending = was_blocked
            && unsafe {
                libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, libc::SIGPIPE) == 1
            };
        Ok(Self { was_blocked, was_pending, is_clean: false })
    }
}

impl Drop for QuietSigpipe {
    fn drop(&mut self) {
        let signal = SigSet::from(Signal::SIGPIPE);
        if !self.is_clean && !self.was_pending {
            let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: the call reads the set and the time, and is given nothing to write to.
            unsafe { libc::sigtimedwait(signal.as_ref(), null_mut(), &at_once) };
        }
        if !self.was_blocked {
            let _ = signal.thread_unblock();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_of_a_host_share_the_allowance() {
        let size = |ranks| if let Splicer::Unmade(size) = Splicer::new(ranks) { size >> 10 } else { 0 };
        assert_eq!([1, 16, 17, 128, 129].map(size), [1024, 1024, 512, 128, 0]);
    }
}
