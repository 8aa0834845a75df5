//! Making sockets, and asking the kernel about them.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit};
use socket2::{Domain, Socket, TcpKeepalive, Type};

use crate::config::Config;

/// What a socket between hosts may hold unsent. More would let a slow rail hoard bulk data.
const UNSENT: u32 = 128 << 10;

fn open(address: SocketAddr, config: &Config) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    // Accepted sockets inherit these from their listener.
    socket.set_tcp_nodelay(true)?;
    if config.sndbuf > 0 {
        socket.set_send_buffer_size(config.sndbuf)?;
    }
    if config.rcvbuf > 0 {
        socket.set_recv_buffer_size(config.rcvbuf)?;
    }
    // Both only tune, and sandboxed kernels lack them. Loopback has no congestion, so the system's
    // choice of algorithm could only add pacing and arithmetic.
    let _ = if address.ip().is_loopback() {
        socket.set_tcp_congestion(b"reno")
    } else {
        socket.set_tcp_notsent_lowat(UNSENT)
    };
    Ok(socket)
}

/// Listens at `address`, on a port of the configured range.
pub(crate) fn listen(mut address: SocketAddr, config: &Config) -> io::Result<(Socket, SocketAddr)> {
    let ports = config.ports.clone().unwrap_or(0..=0);
    // Ranks start at different ports, so that each does not try all that the others took.
    let skip = std::process::id() as usize % ports.len();
    for port in ports.clone().cycle().skip(skip).take(ports.len()) {
        address.set_port(port);
        let socket = open(address, config)?;
        socket.set_reuse_address(port != 0)?;
        if address.is_ipv6() && !address.ip().is_loopback() {
            // A new address cannot be bound otherwise until duplicate detection has ended.
            let _ = socket.set_freebind_v6(true);
        }
        match socket.bind(&address.into()).and_then(|()| socket.listen(i32::MAX)) {
            Ok(()) => {
                let bound = socket.local_addr()?.as_socket().unwrap_or(address);
                return Ok((socket, bound));
            }
            Err(error) if error.kind() == ErrorKind::AddrInUse && port != 0 => {}
            Err(error) => return Err(error),
        }
    }
    let (first, last) = ports.into_inner();
    Err(io::Error::other(format!(
        "every port of tcp.port_range {first}-{last} is taken; it needs one for each rank on this host"
    )))
}

/// Starts to connect.
pub(crate) fn dial(target: SocketAddr, source: Option<IpAddr>, config: &Config) -> io::Result<Socket> {
    let socket = open(target, config)?;
    if let Some(source) = source {
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    match socket.connect(&target.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

/// The address that the kernel would send to `target` from. Nothing is sent.
pub(crate) fn source_for(target: SocketAddr) -> Option<IpAddr> {
    let socket = Socket::new(Domain::for_address(target), Type::DGRAM, None).ok()?;
    socket.connect(&target.into()).ok()?;
    Some(UdpSocket::from(socket).local_addr().ok()?.ip())
}

/// Has the kernel probe the other end whenever the connection has been idle for `seconds`.
pub(crate) fn keep_alive(socket: &Socket, seconds: u16) -> io::Result<()> {
    /// The most that Linux takes: the module, not the kernel, decides when silence is death.
    const PROBES: u32 = 127;
    let period = Duration::from_secs(seconds.into());
    socket
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(period).with_interval(period).with_retries(PROBES))
}

/// The start of `struct tcp_info`, whose later fields the libc crate lacks on some targets.
#[repr(C)]
#[derive(Default)]
struct TcpInfo {
    _before: [u64; 15],
    bytes_acked: u64,
    _bytes_received: u64,
    _segs_out: u32,
    segs_in: u32,
    _between: [u32; 4],
    delivery_rate: u64,
}

/// What the kernel does not count stays zero.
fn info(socket: &Socket) -> TcpInfo {
    let (mut info, mut len) = (TcpInfo::default(), size_of::<TcpInfo>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `len` bytes to `info`, for which any bytes are valid.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &mut len,
        )
    };
    info
}

/// How many segments have arrived, bare acknowledgements and probes included, if the kernel counts.
pub(crate) fn segments_in(socket: &Socket) -> Option<u32> {
    Some(info(socket).segs_in).filter(|&segments| segments != 0)
}

/// How far the sending side of a connection has come.
#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    /// The bytes that the other end's kernel has acknowledged, and those that it has not.
    pub delivered: u64,
    pub backlog: usize,
    /// The kernel's latest measurement, in bytes per second.
    pub rate: u64,
}

/// The connection's progress, if the kernel counts.
pub(crate) fn delivery(socket: &Socket) -> Option<Delivery> {
    let TcpInfo { bytes_acked: delivered, delivery_rate: rate, .. } = info(socket);
    (delivered != 0).then(|| Delivery { delivered, backlog: unacknowledged(socket), rate })
}

/// The bytes that were written and that the other end's kernel has not acknowledged.
pub(crate) fn unacknowledged(socket: &Socket) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one int. On failure it stays zero.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
    bytes as usize
}

/// Throws away what has arrived, and says whether more may come.
pub(crate) fn discard_input(socket: &Socket) -> bool {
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

pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// What to do about running out of descriptors in a job of `size` ranks.
pub(crate) fn descriptor_advice(size: u32) -> String {
    format!(
        "a rank needs one for each peer on each interface, so raise the hard limit (`ulimit -Hn`) \
         to {} or more above what the program itself opens",
        2 * u64::from(size) + 64
    )
}

/// An error in words, with advice where there is any.
pub(crate) fn explain(error: &io::Error, job_size: u32) -> String {
    if is_out_of_descriptors(error) {
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or_default();
        return format!("out of file descriptors (the limit is {limit}): {}", descriptor_advice(job_size));
    }
    plain(error)
}

/// An error in words, without its number.
pub(crate) fn plain(error: &io::Error) -> String {
    let text = error.to_string();
    text.split_once(" (os error").map_or_else(|| text.clone(), |(words, _)| words.to_lowercase())
}

/// Whether a connection waits to be accepted.
pub(crate) fn has_caller(listener: &Socket) -> bool {
    poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}
