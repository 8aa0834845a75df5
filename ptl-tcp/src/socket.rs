//! Tuning sockets, and asking the kernel about them.

use std::io;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

use rankwire_connect::unacknowledged;
use socket2::Socket;

use crate::config::Config;

/// What a socket between hosts may hold unsent. More would let a slow rail hoard bulk data.
const UNSENT: u32 = 128 << 10;

/// Readies a socket that is about to listen at `address`, or to dial it.
pub(crate) fn prepare(socket: &Socket, address: IpAddr, config: &Config) -> io::Result<()> {
    if config.sndbuf > 0 {
        socket.set_send_buffer_size(config.sndbuf)?;
    }
    if config.rcvbuf > 0 {
        socket.set_recv_buffer_size(config.rcvbuf)?;
    }
    // Both only tune, and sandboxed kernels lack them. Loopback has no congestion, so the system's
    // choice of algorithm could only add pacing and arithmetic.
    let _ = if address.is_loopback() {
        socket.set_tcp_congestion(b"reno")
    } else {
        socket.set_tcp_notsent_lowat(UNSENT)
    };
    Ok(())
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
