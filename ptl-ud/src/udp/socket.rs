//! UDP sockets as a medium, with a batch of datagrams for each system call.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rankwire_connect::{Host, decode_addresses, encode_addresses};
use rankwire_ptl::{Counter, Error, Values};
use socket2::{SockAddr, Socket};

use crate::medium::{BATCH, Completion, IpPath, Medium, Parts, Stamp};
use crate::protocol::{Limits, MAX_SEGMENTS};

/// The longest UDP payload over IPv4.
pub(super) const MAX_MTU: u32 = 65_507;
/// How much shorter UDP's header is than TCP's.
const HEADER_SAVING: u32 = 12;
/// For how many empty turns after its last datagram a socket is read without being told to.
const HOT_TURNS: u32 = 2000;

/// A socket at one of our addresses.
struct Bound {
    socket: Socket,
    local: SocketAddr,
    hot: u32,
}

/// Which of our sockets sends to a peer, and where.
#[derive(Clone)]
pub(crate) struct Route {
    from: usize,
    to: SockAddr,
}

pub(crate) struct UdpSockets {
    sockets: Vec<Bound>,
    limits: Limits,
    inbox: Inbox,
    /// The stamps of sent batches, each with its number of datagrams, if stamps are taken.
    sent: Option<Vec<(Stamp, usize)>>,
    send_errors: u64,
    last_error: Option<io::Error>,
}

impl UdpSockets {
    pub fn open(host: &Host, values: &Values) -> Result<Self, Error> {
        let (mut sockets, mut window, mtu) = (Vec::new(), values.number("window"), values.number("mtu"));
        for (socket, local) in host.bind_datagrams(0)? {
            let granted = (socket.set_recv_buffer_size(values.number("rcvbuf")))
                .and_then(|()| socket.set_send_buffer_size(values.number("sndbuf")))
                .and_then(|()| socket.recv_buffer_size())
                .map_err(|cause| Error::during("cannot size a UDP socket's buffers", cause))?;
            // The kernel reports twice what it granted: the other half is for its own bookkeeping.
            window = window.min(granted / 2);
            sockets.push(Bound { socket, local, hot: 0 });
        }
        Ok(Self {
            sockets,
            limits: Limits { mtu: mtu as u32, segments: MAX_SEGMENTS, bytes: window as u32 },
            inbox: Inbox::new(mtu),
            sent: values.flag("timestamps").then(Vec::new),
            send_errors: 0,
            last_error: None,
        })
    }

    fn send(&self, Route { from, to }: &Route, datagrams: &[Parts]) -> io::Result<usize> {
        let mut vectors = [MaybeUninit::<[libc::iovec; 3]>::uninit(); BATCH];
        let mut messages = [MaybeUninit::<libc::mmsghdr>::uninit(); BATCH];
        for ((parts, vector), message) in datagrams.iter().zip(&mut vectors).zip(&mut messages) {
            let piece = |part: &[u8]| libc::iovec { iov_base: part.as_ptr() as _, iov_len: part.len() };
            let message = message.write(message_of(vector.write(parts.map(piece))));
            (message.msg_hdr.msg_name, message.msg_hdr.msg_namelen) = (to.as_ptr() as _, to.len());
        }
        let (fd, count) = (self.sockets[*from].socket.as_raw_fd(), datagrams.len().min(BATCH));
        // SAFETY: the first `count` messages were written, and the kernel only reads what they point to.
        let sent = unsafe { libc::sendmmsg(fd, messages.as_mut_ptr().cast(), count as _, 0) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }
}

impl Medium for UdpSockets {
    type Route = Route;

    fn limits(&self) -> Limits {
        self.limits
    }

    fn address(&self) -> Vec<u8> {
        encode_addresses(self.sockets.iter().map(|bound| bound.local))
    }

    fn reaches(&self, address: &[u8]) -> Result<(), Error> {
        decode_addresses(address).next().map(drop).ok_or_else(|| Error::new("its udp address is malformed"))
    }

    fn follows_link_policy(&self) -> bool {
        true
    }

    /// The lifeline's ends have addresses that work. But the kernel chose the dialler's, so it may be one
    /// that `if_include` leaves out, and then the most similar stands in.
    fn route(&mut self, address: &[u8], path: IpPath) -> Result<(Route, u32), Error> {
        let pairs = decode_addresses(address)
            .flat_map(|to| self.sockets.iter().enumerate().map(move |ours| (ours, to)));
        let kind = |ip: IpAddr| (ip.is_ipv4(), ip.is_loopback());
        let ((from, _), to) = pairs
            .filter(|((_, ours), to)| {
                kind(ours.local.ip()) == kind(to.ip()) && to.ip().is_loopback() == path.remote.is_loopback()
            })
            .min_by_key(|((_, ours), to)| {
                (distance(to.ip(), path.remote), distance(ours.local.ip(), path.local))
            })
            .ok_or_else(|| Error::new("udp.if_include leaves the two hosts no IP version in common"))?;
        self.sockets[from].hot = HOT_TURNS;
        // On loopback TCP's segments start short, and nothing is in the way of long datagrams.
        let mtu = if path.remote.is_loopback() { MAX_MTU } else { path.mss + HEADER_SAVING };
        Ok((Route { from, to: to.into() }, mtu))
    }

    fn transmit(&mut self, route: &Route, datagrams: &[Parts]) -> usize {
        self.sockets[route.from].hot = HOT_TURNS;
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
        let mut has_more = false;
        for bound in self.sockets.iter_mut().filter(|bound| ready || bound.hot > 0) {
            let count = self.inbox.fill(&bound.socket);
            bound.hot = if count == 0 { bound.hot.saturating_sub(1) } else { HOT_TURNS };
            let stamp = (count > 0 && self.sent.is_some()).then(Stamp::software);
            (0..count).for_each(|index| report(Completion::Received(self.inbox.datagram(index), stamp)));
            has_more |= count == BATCH;
        }
        Ok(has_more)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.sockets.iter().map(|bound| bound.socket.as_fd()).collect()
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

/// The longer the prefix that two addresses share, the smaller this is.
fn distance(one: IpAddr, other: IpAddr) -> u128 {
    let bits = |ip| match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().to_bits(),
        IpAddr::V6(ip) => ip.to_bits(),
    };
    bits(one) ^ bits(other)
}
