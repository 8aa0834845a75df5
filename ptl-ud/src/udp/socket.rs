//! A UDP socket as a medium, with a batch of datagrams for each system call.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rankwire_ptl::{Counter, Error, Values};
use socket2::{SockAddr, Socket, Type};

use crate::medium::{BATCH, Completion, IpPath, Medium, Parts, Stamp};
use crate::network;
use crate::protocol::{Limits, MAX_SEGMENTS};

/// The longest UDP payload over IPv4.
pub(super) const MAX_MTU: u32 = 65_507;
/// How much shorter UDP's header is than TCP's.
const HEADER_SAVING: u32 = 12;
/// For how many empty turns after its last datagram the socket is read without being told to.
const HOT_TURNS: u32 = 2000;

pub(crate) struct UdpSocket {
    socket: Socket,
    local: SocketAddr,
    limits: Limits,
    inbox: Inbox,
    hot: u32,
    /// The stamps of sent batches, each with its number of datagrams, if stamps are taken.
    sent: Option<Vec<(Stamp, usize)>>,
    send_errors: u64,
    last_error: Option<io::Error>,
}

impl UdpSocket {
    pub fn open(address: SocketAddr, values: &Values) -> io::Result<Self> {
        let socket = network::bind(address, Type::DGRAM)?;
        socket.set_recv_buffer_size(values.number("rcvbuf"))?;
        socket.set_send_buffer_size(values.number("sndbuf"))?;
        // The kernel reports twice what it granted: the other half is for its own bookkeeping.
        let bytes = values.number("window").min(socket.recv_buffer_size()? / 2) as u32;
        let mtu = values.number("mtu");
        Ok(Self {
            local: socket.local_addr()?.as_socket().ok_or(ErrorKind::AddrNotAvailable)?,
            socket,
            limits: Limits { mtu: mtu as u32, segments: MAX_SEGMENTS, bytes },
            inbox: Inbox::new(mtu),
            hot: 0,
            sent: values.flag("timestamps").then(Vec::new),
            send_errors: 0,
            last_error: None,
        })
    }

    fn send(&self, to: &SockAddr, datagrams: &[Parts]) -> io::Result<usize> {
        let mut vectors = [MaybeUninit::<[libc::iovec; 3]>::uninit(); BATCH];
        let mut messages = [MaybeUninit::<libc::mmsghdr>::uninit(); BATCH];
        for ((parts, vector), message) in datagrams.iter().zip(&mut vectors).zip(&mut messages) {
            let piece = |part: &[u8]| libc::iovec { iov_base: part.as_ptr() as _, iov_len: part.len() };
            let message = message.write(message_of(vector.write(parts.map(piece))));
            (message.msg_hdr.msg_name, message.msg_hdr.msg_namelen) = (to.as_ptr() as _, to.len());
        }
        let (fd, count) = (self.socket.as_raw_fd(), datagrams.len().min(BATCH));
        // SAFETY: the first `count` messages were written, and the kernel only reads what they point to.
        let sent = unsafe { libc::sendmmsg(fd, messages.as_mut_ptr().cast(), count as _, 0) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }
}

impl Medium for UdpSocket {
    type Route = SockAddr;

    fn limits(&self) -> Limits {
        self.limits
    }

    fn address(&self) -> Vec<u8> {
        self.local.port().to_le_bytes().into()
    }

    fn reaches(&self, address: &[u8]) -> Result<(), Error> {
        port_in(address).map(drop)
    }

    fn route(&mut self, address: &[u8], path: IpPath) -> Result<(SockAddr, u32), Error> {
        // On loopback TCP's segments start short, and nothing is in the way of long datagrams.
        let mtu = if path.ip.is_loopback() { MAX_MTU } else { path.mss + HEADER_SAVING };
        let ip = match path.ip {
            IpAddr::V4(ip) if self.local.is_ipv6() => ip.to_ipv6_mapped().into(),
            ip => ip,
        };
        self.hot = HOT_TURNS;
        Ok((SocketAddr::new(ip, port_in(address)?).into(), mtu))
    }

    fn transmit(&mut self, route: &SockAddr, datagrams: &[Parts]) -> usize {
        self.hot = HOT_TURNS;
        let mut taken = 0;
        while taken < datagrams.len() {
            match self.send(route, &datagrams[taken..]) {
                Ok(count) => taken += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // A firewall or a missing route loses a datagram like anything else.
                Err(error) => {
                    (self.send_errors, self.last_error) = (self.send_errors + 1, Some(error));
                    taken += 1;
                }
            }
        }
        if let Some(sent) = &mut self.sent {
            sent.push((Stamp::software(), taken));
        }
        taken
    }

    fn poll(&mut self, ready: bool, mut report: impl FnMut(Completion)) -> Result<bool, Error> {
        for (stamp, count) in self.sent.iter_mut().flat_map(|sent| sent.drain(..)) {
            (0..count).for_each(|_| report(Completion::Sent(stamp)));
        }
        if !ready && self.hot == 0 {
            return Ok(false);
        }
        let count = self.inbox.fill(&self.socket);
        self.hot = if count == 0 { self.hot.saturating_sub(1) } else { HOT_TURNS };
        let stamp = (count > 0 && self.sent.is_some()).then(Stamp::software);
        (0..count).for_each(|index| report(Completion::Received(self.inbox.datagram(index), stamp)));
        Ok(count == BATCH)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    fn arm(&mut self) -> bool {
        true
    }

    fn advice(&self) -> String {
        let last = self.last_error.as_ref().map(|error| format!(" (a send failed: {error})"));
        format!(
            "check that no firewall drops UDP between the hosts, or try a smaller --set udp.mtu=...{}",
            last.unwrap_or_default()
        )
    }

    fn counters(&self) -> Vec<Counter> {
        vec![Counter::new("send_errors", self.send_errors)]
    }
}

/// Room for a batch, and the messages that point the kernel to it.
struct Inbox {
    slot: usize,
    bytes: Vec<u8>,
    _vectors: Vec<[libc::iovec; 1]>,
    messages: Vec<libc::mmsghdr>,
}

// SAFETY: its pointers lead only into its own vectors.
unsafe impl Send for Inbox {}

impl Inbox {
    fn new(slot: usize) -> Self {
        let mut bytes = vec![0; BATCH * slot];
        let base = bytes.as_mut_ptr();
        let vector =
            |index| [libc::iovec { iov_base: base.wrapping_add(index * slot).cast(), iov_len: slot }];
        let mut vectors: Vec<_> = (0..BATCH).map(vector).collect();
        let messages = vectors.iter_mut().map(|vector| message_of(vector)).collect();
        Self { slot, bytes, _vectors: vectors, messages }
    }

    /// An error on a socket that is not connected says nothing about any link.
    fn fill(&mut self, socket: &Socket) -> usize {
        let messages = self.messages.as_mut_ptr();
        // SAFETY: each of the `BATCH` messages points to a slot of its own, and no vector ever moves.
        let count =
            unsafe { libc::recvmmsg(socket.as_raw_fd(), messages, BATCH as _, 0, std::ptr::null_mut()) };
        usize::try_from(count).unwrap_or(0)
    }

    /// A datagram that did not fit its slot reads as an empty one.
    fn datagram(&self, index: usize) -> &[u8] {
        let message = &self.messages[index];
        let len = if message.msg_hdr.msg_flags & libc::MSG_TRUNC == 0 { message.msg_len } else { 0 };
        &self.bytes[index * self.slot..][..len as usize]
    }
}

fn message_of(vector: &mut [libc::iovec]) -> libc::mmsghdr {
    // SAFETY: it is integers and pointers, which may all be zero.
    let mut message: libc::mmsghdr = unsafe { std::mem::zeroed() };
    (message.msg_hdr.msg_iov, message.msg_hdr.msg_iovlen) = (vector.as_mut_ptr(), vector.len() as _);
    message
}

fn port_in(address: &[u8]) -> Result<u16, Error> {
    address.try_into().map(u16::from_le_bytes).map_err(|_| Error::new("its udp address is malformed"))
}
