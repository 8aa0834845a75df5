//! The Unix socket of a link: messages with descriptors, and news of the peer's end.

use std::fs::File;
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use nix::sys::socket::{ControlMessage, MsgFlags, getsockopt, sendmsg, sockopt};
use socket2::{Domain, SockAddr, Type};

/// The length of the random name under which a module listens.
pub const NAME_LEN: usize = 8;
const MAX_MESSAGE: usize = 128;

fn unconnected() -> io::Result<socket2::Socket> {
    socket2::Socket::new(Domain::UNIX, Type::from(libc::SOCK_SEQPACKET).nonblocking(), None)
}

/// An abstract address, which leaves no file behind.
fn address(name: [u8; NAME_LEN]) -> io::Result<SockAddr> {
    let path = format!("\0rankwire-shm-{:016x}", u64::from_le_bytes(name));
    SockAddr::unix(std::ffi::OsStr::from_bytes(path.as_bytes()))
}

pub fn listen(name: [u8; NAME_LEN]) -> io::Result<socket2::Socket> {
    let listener = unconnected()?;
    listener.bind(&address(name)?)?;
    listener.listen(i32::MAX)?;
    Ok(listener)
}

/// Whether the same call may succeed later. The kernel limits the descriptors that one user has in flight.
pub fn is_transient(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR | libc::ETOOMANYREFS | libc::ENOBUFS))
}

pub struct Message {
    pub bytes: Vec<u8>,
    pub files: Vec<File>,
}

pub enum Incoming {
    Nothing,
    Message(Message),
    End,
}

pub struct Socket {
    socket: socket2::Socket,
    /// Shows the peer's death even if a child that it forked keeps the socket open.
    pidfd: OnceLock<OwnedFd>,
}

impl Socket {
    pub fn new() -> io::Result<Self> {
        Ok(Self { socket: unconnected()?, pidfd: OnceLock::new() })
    }

    pub fn accept(listener: &socket2::Socket) -> io::Result<Self> {
        let (socket, _) = listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
        Ok(Self { socket, pidfd: OnceLock::new() })
    }

    pub fn connect(&self, name: [u8; NAME_LEN]) -> io::Result<()> {
        self.socket.connect(&address(name)?)
    }

    /// The peer's process as our pid namespace numbers it, if it does.
    pub fn pid(&self) -> Option<libc::pid_t> {
        getsockopt(&self.socket, sockopt::PeerCredentials).ok().map(|peer| peer.pid()).filter(|&pid| pid > 0)
    }

    /// Starts to watch the peer's process, and returns a descriptor that its death makes readable.
    pub fn watch_process(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the call takes no pointers.
        let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, self.pid()?, 0) };
        // SAFETY: the descriptor is new, and nobody else owns it.
        let fd = (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })?;
        self.pidfd.set(fd).ok()?;
        self.pidfd()
    }

    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.get().map(AsFd::as_fd)
    }

    pub fn send(&self, parts: &[&[u8]], files: &[RawFd]) -> io::Result<()> {
        let parts: Vec<_> = parts.iter().map(|part| IoSlice::new(part)).collect();
        let rights = [ControlMessage::ScmRights(files)];
        let control = if files.is_empty() { &[][..] } else { &rights };
        sendmsg::<()>(self.socket.as_raw_fd(), &parts, control, MsgFlags::MSG_NOSIGNAL, None)?;
        Ok(())
    }

    /// Descriptors that did not fit into this process are missing from the message.
    pub fn receive(&self) -> Incoming {
        let mut bytes = [0u8; MAX_MESSAGE];
        let mut control = [0u64; 4];
        let mut part = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: all zeros is an empty `msghdr`.
        let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
        header.msg_iov = &raw mut part;
        header.msg_iovlen = 1;
        header.msg_control = control.as_mut_ptr().cast();
        header.msg_controllen = size_of_val(&control) as _;
        // SAFETY: the header points at buffers of the lengths that it gives.
        let len = unsafe { libc::recvmsg(self.socket.as_raw_fd(), &raw mut header, libc::MSG_CMSG_CLOEXEC) };
        if len < 0 {
            let alive = is_transient(&io::Error::last_os_error()) && !self.process_died();
            return if alive { Incoming::Nothing } else { Incoming::End };
        }
        let mut files = Vec::new();
        // SAFETY: the kernel wrote a well-formed control message, if any, and its descriptors are ours alone.
        unsafe {
            let first = libc::CMSG_FIRSTHDR(&raw const header);
            if !first.is_null() && (*first).cmsg_type == libc::SCM_RIGHTS {
                let count = ((*first).cmsg_len as usize - libc::CMSG_LEN(0) as usize) / size_of::<RawFd>();
                let fds = libc::CMSG_DATA(first).cast::<RawFd>();
                files.extend((0..count).map(|index| File::from_raw_fd(fds.add(index).read_unaligned())));
            }
        }
        if len == 0 {
            Incoming::End
        } else {
            Incoming::Message(Message { bytes: bytes[..len as usize].into(), files })
        }
    }

    /// Promises the peer that we will not touch its memory again.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    /// Whether the peer has hung up or died, so that it will not touch our memory again.
    pub fn has_ended(&self) -> bool {
        shows(self.as_fd(), libc::POLLRDHUP) || self.process_died()
    }

    pub fn has_news(&self) -> bool {
        shows(self.as_fd(), libc::POLLIN) || self.process_died()
    }

    fn process_died(&self) -> bool {
        self.pidfd().is_some_and(|pidfd| shows(pidfd, libc::POLLIN))
    }
}

fn shows(fd: BorrowedFd<'_>, events: libc::c_short) -> bool {
    let mut entry = libc::pollfd { fd: fd.as_raw_fd(), events, revents: 0 };
    // SAFETY: there is one entry, as stated.
    unsafe { libc::poll(&raw mut entry, 1, 0) > 0 }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Socket {
    /// Closing is not enough while a forked child holds a copy.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
