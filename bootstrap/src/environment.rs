//! What a launcher leaves in a rank's environment.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::sys::socket::{MsgFlags, recv, send};

/// The descriptor that `number` names, unless it has been claimed.
///
/// An inherited descriptor is never close-on-exec. That tells it from one that was claimed
/// before, and from an unrelated one that took the same number in a rank's child.
pub(crate) fn inherited(number: &str) -> Option<BorrowedFd<'static>> {
    let fd: RawFd = number.parse().ok().filter(|&fd| fd >= 0)?;
    // SAFETY: F_GETFD takes no pointer, and fails on a number that is not open.
    let is_inherited = unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0;
    // SAFETY: the descriptor is open, the launcher left it for this use, and we never close it.
    is_inherited.then(|| unsafe { BorrowedFd::borrow_raw(fd) })
}

/// A socket inherited from the launcher. It stays open as long as the process lives, because
/// another library in the process may know its number too.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Socket(BorrowedFd<'static>);

impl Socket {
    /// Claims the descriptor that `number` names, and keeps it from this process's children.
    pub(crate) fn claim(number: &str) -> Option<Self> {
        let fd = inherited(number)?;
        if nix::sys::stat::fstat(fd).ok()?.st_mode & libc::S_IFMT != libc::S_IFSOCK {
            return None;
        }
        nix::fcntl::fcntl(fd, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC)).ok()?;
        nix::fcntl::fcntl(fd, nix::fcntl::F_SETFL(nix::fcntl::OFlag::empty())).ok()?;
        Some(Self(fd))
    }

    /// One of this process's own making.
    pub(crate) fn keep(socket: impl Into<OwnedFd>) -> Self {
        // SAFETY: the descriptor is open, and its owner is given up, so that nothing closes it.
        Self(unsafe { BorrowedFd::borrow_raw(std::os::fd::IntoRawFd::into_raw_fd(socket.into())) })
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(recv(self.0.as_raw_fd(), buffer, MsgFlags::empty())?)
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // C programs do not ignore SIGPIPE.
        Ok(send(self.0.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The value of a variable that holds a count or a rank.
pub(crate) fn number(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.trim().parse().ok()
}
