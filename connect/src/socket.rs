//! Making stream sockets, and their options.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use crate::failure::Failure;
use crate::options::{Options, Purpose};

/// Whether this process may make sockets of a family. A sandbox can deny one that the host has addresses of.
pub(crate) fn supports(family: Domain) -> bool {
    !Socket::new(family, Type::DGRAM, None)
        .is_err_and(|error| error.raw_os_error() == Some(libc::EAFNOSUPPORT))
}

/// Whether a bind failed because the host lacks the address, or its whole family.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT))
}

/// A socket that does not block, to listen at `address` or to dial it.
pub(crate) fn open(address: &SockAddr, options: &Options) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM.nonblocking(), None)?;
    if let Some(address) = address.as_socket() {
        socket.set_tcp_nodelay(true)?;
        options.prepare.iter().try_for_each(|prepare| prepare(&socket, address.ip()))?;
    }
    Ok(socket)
}

/// Starts to connect.
pub(crate) fn dial(target: &SockAddr, source: Option<IpAddr>, options: &Options) -> Result<Socket, Failure> {
    let socket = open(target, options)?;
    if let Some(source) = source {
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    match socket.connect(target) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error.into()),
        _ => check_user(&socket, options).map(|()| socket),
    }
}

/// Refuses another user at the other end of a Unix socket, where the options say so.
pub(crate) fn check_user(socket: &Socket, options: &Options) -> Result<(), Failure> {
    if options.purpose != (Purpose::Port { same_user: true }) {
        return Ok(());
    }
    let theirs = getsockopt(socket, PeerCredentials).map_err(io::Error::from)?.uid();
    match nix::unistd::geteuid().as_raw() {
        ours if ours == theirs => Ok(()),
        ours => Err(Failure::Handshake(format!(
            "the server runs as user {theirs} and this program as user {ours}; \
             use `any_user` and a secret on both ends"
        ))),
    }
}

/// Has the kernel probe the other end after each `probe_seconds` of quiet, and end the connection after
/// `timeout` with no answer. A stopped peer's kernel answers, as long as we do not fill its window.
pub(crate) fn keep_alive(socket: &Socket, probe_seconds: u16, timeout: Duration) -> io::Result<()> {
    /// The most that Linux takes, so that their number never decides.
    const PROBES: u32 = 127;
    let period = Duration::from_secs(probe_seconds.into());
    let probes = TcpKeepalive::new().with_time(period).with_interval(period).with_retries(PROBES);
    socket.set_tcp_keepalive(&probes)?;
    socket.set_tcp_user_timeout(Some(timeout.min(Duration::from_millis(i32::MAX as u64))))
}

/// The bytes that were written and that the other end's kernel has not acknowledged.
pub fn unacknowledged(socket: &Socket) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one int. On failure it stays zero.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
    bytes as usize
}

/// Throws away what has arrived, and says whether more may come. Closing a socket with unread input
/// resets it, which loses what it has yet to send.
pub fn discard_input(socket: &Socket) -> bool {
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    // Enough for any receive buffer, and still an end if the peer keeps sending.
    for _ in 0..4096 {
        match socket.recv(&mut buffer) {
            Ok(0) => return false,
            Ok(_) => {}
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
    }
    true
}
