//! The small threads that do the launcher's blocking reads and writes.

use std::io;
use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).stack_size(256 << 10).spawn(work).map(drop)
}

/// Repeats a read or a write on a standard stream that another process has made non-blocking.
pub fn blocking<T>(
    fd: BorrowedFd,
    ready: PollFlags,
    mut call: impl FnMut() -> nix::Result<T>,
) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EAGAIN) => _ = poll(&mut [PollFd::new(fd, ready)], PollTimeout::NONE),
            Err(Errno::EINTR) => {}
            outcome => return outcome,
        }
    }
}
