//! What two ends tell each other once they trust each other.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rankwire_ptl::Peer;

use crate::inbox::{self, Ticket};
use crate::reach::Reach;
use crate::record::MAX_PAYLOAD;
use crate::segment::{Segment, Tables};
use crate::sleep::Waker;
use crate::socket::{Message, Socket};

/// Travels with the sender's segment and eventfd.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    ticket: u32,
    inbox_size: u32,
    max_payload: u32,
    single_copy: u32,
    /// A random word in the sender's private memory, by which a pid is proved to be the sender's.
    nonce_address: u64,
    nonce: u64,
}

/// A message on a link that is up.
pub enum Notice {
    /// A ring for the frames that we send, and its size.
    Ring(File, usize),
    /// The peer wants that ring back.
    Recall,
    /// The kernel does not let the peer read our memory.
    Denied,
}

impl Notice {
    const RING: u8 = 1;
    const RECALL: u8 = 2;
    const DENIED: u8 = 3;

    pub fn send(&self, socket: &Socket) -> io::Result<()> {
        match self {
            Self::Ring(file, size) => {
                socket.send(&[&[Self::RING], &(*size as u32).to_le_bytes()], &[file.as_raw_fd()])
            }
            Self::Recall => socket.send(&[&[Self::RECALL]], &[]),
            Self::Denied => socket.send(&[&[Self::DENIED]], &[]),
        }
    }

    /// A link works without any notice, so one that cannot be read is passed over.
    pub fn parse(mut message: Message) -> Option<Self> {
        match *message.bytes {
            [Self::RING, a, b, c, d] => {
                Some(Self::Ring(message.files.pop()?, u32::from_le_bytes([a, b, c, d]) as usize))
            }
            [Self::RECALL] => Some(Self::Recall),
            [Self::DENIED] => Some(Self::Denied),
            _ => None,
        }
    }
}

/// Wakes a peer.
#[derive(Clone)]
pub struct Bell {
    waker: Waker,
    eventfd: Arc<File>,
}

impl Bell {
    /// Called after publishing work for the peer.
    #[inline]
    pub fn ring(&self) {
        if self.waker.must_wake() {
            self.write();
        }
    }

    /// Whether [`Bell::ring`] could do anything.
    #[inline(always)]
    pub fn may_be_heard(&self) -> bool {
        self.waker.is_fenced()
    }

    #[cold]
    #[inline(never)]
    fn write(&self) {
        let _ = (&*self.eventfd).write(&1u64.to_ne_bytes());
    }
}

/// What a peer offered, mapped.
pub struct Remote {
    pub inbox: inbox::Writer,
    pub tables: Tables,
    pub bell: Bell,
    pub max_payload: usize,
    pub reach: Reach,
}

/// What we offer to every peer.
pub struct Local {
    segment: File,
    /// Never read: it is watched for edges, and each write makes one.
    eventfd: OwnedFd,
    offer: Offer,
    nonce: Arc<u64>,
}

impl Local {
    pub fn new(segment: File, inbox_size: usize, max_payload: usize, single_copy: bool) -> io::Result<Self> {
        let eventfd = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?.into();
        let nonce = Arc::new(random()?);
        let offer = Offer {
            ticket: 0,
            inbox_size: inbox_size as u32,
            max_payload: max_payload as u32,
            single_copy: single_copy.into(),
            nonce_address: 0,
            nonce: 0,
        };
        Ok(Self { segment, eventfd, offer, nonce })
    }

    pub fn eventfd(&self) -> BorrowedFd<'_> {
        self.eventfd.as_fd()
    }

    /// Sends `prefix` and our offer in one message.
    pub fn send(&self, socket: &Socket, prefix: &[u8], peer: &Peer, ticket: Ticket) -> io::Result<()> {
        let mut offer = Offer { ticket: ticket.0, ..self.offer };
        if peer.same_job {
            (offer.nonce_address, offer.nonce) = (Arc::as_ptr(&self.nonce) as u64, *self.nonce);
        }
        socket.send(
            &[prefix, bytemuck::bytes_of(&offer)],
            &[self.segment.as_raw_fd(), self.eventfd.as_raw_fd()],
        )
    }

    /// Takes up a peer's offer.
    pub fn take(&self, socket: &Socket, peer: &Peer, bytes: &[u8], files: Vec<File>) -> io::Result<Remote> {
        let offer = bytemuck::try_pod_read_unaligned::<Offer>(bytes)
            .ok()
            .filter(|offer| offer.max_payload as usize <= MAX_PAYLOAD && offer.ticket < 1 << 23)
            .ok_or_else(|| io::Error::other("its handshake is malformed"))?;
        let [segment, eventfd] =
            <[File; 2]>::try_from(files).map_err(|_| io::Error::from_raw_os_error(libc::EMFILE))?;
        let segment = Segment::map(&segment, offer.inbox_size as usize)?;
        let reach = if !peer.same_job {
            Reach::None("the peer belongs to another job")
        } else if offer.single_copy == 0 || self.offer.single_copy == 0 {
            Reach::None("shm.single_copy is off")
        } else {
            Reach::probe(socket.pid(), offer.nonce_address, offer.nonce)
        };
        Ok(Remote {
            inbox: inbox::Writer::new(segment.inbox, offer.inbox_size as usize, Ticket(offer.ticket)),
            tables: segment.tables,
            bell: Bell { waker: Waker::new(segment.sleep), eventfd: Arc::new(eventfd) },
            max_payload: offer.max_payload as usize,
            reach,
        })
    }
}

pub fn random() -> io::Result<u64> {
    getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))
}
