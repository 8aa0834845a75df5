//! What two ends tell each other once they trust each other.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rankwire_ptl::Peer;

use crate::area::Area;
use crate::cores::Cores;
use crate::inbox::{self, Ticket};
use crate::partner::Reach;
use crate::record::MAX_PAYLOAD;
use crate::segment::Segment;
use crate::sleep::Waker;
use crate::socket::{Message, Socket};

/// Travels with the sender's segment and eventfd.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    ticket: u32,
    inbox_size: u32,
    max_payload: u32,
    single_copy: u16,
    shuttles: u16,
    /// A random word in the sender's private memory, by which a pid is proved to be the sender's.
    nonce_address: u64,
    nonce: u64,
    /// The id of the sender's [`Cores`], or 0.
    cores: u64,
}

/// A message on a link that is up.
pub enum Notice {
    /// A lane for the frames that we send, and the size of its ring.
    Lane(File, usize),
    /// The kernel does not let the peer read our memory.
    Denied,
}

impl Notice {
    const LANE: u8 = 1;
    const DENIED: u8 = 2;

    pub fn send(&self, socket: &Socket) -> io::Result<()> {
        match self {
            Self::Lane(file, size) => {
                socket.send(&[&[Self::LANE], &(*size as u32).to_le_bytes()], &[file.as_raw_fd()])
            }
            Self::Denied => socket.send(&[&[Self::DENIED]], &[]),
        }
    }

    /// A link works without any notice, so one that cannot be read is passed over.
    pub fn parse(mut message: Message) -> Option<Self> {
        match *message.bytes {
            [Self::LANE, a, b, c, d] => {
                Some(Self::Lane(message.files.pop()?, u32::from_le_bytes([a, b, c, d]) as usize))
            }
            [Self::DENIED] => Some(Self::Denied),
            _ => None,
        }
    }
}

/// Wakes a peer.
#[derive(Clone)]
pub struct Bell {
    pub waker: Waker,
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
    /// What the peer knows us by.
    pub ticket: Ticket,
    pub inbox: inbox::Writer,
    pub regions: Area,
    pub bell: Bell,
    pub max_payload: usize,
    pub reach: Reach,
    pub shuttles: bool,
}

/// What a link uses if both ends want it.
pub struct Wishes {
    pub single_copy: bool,
    pub shuttles: bool,
    pub cores: Option<Cores>,
}

/// What we offer to every peer.
pub struct Local {
    segment: File,
    /// Never read: it is watched for edges, and each write makes one.
    eventfd: OwnedFd,
    offer: Offer,
    nonce: Arc<u64>,
    registered: bool,
    cores: Option<Cores>,
}

impl Local {
    pub fn new(
        segment: File,
        inbox_size: usize,
        max_payload: usize,
        wishes: Wishes,
        registered: bool,
    ) -> io::Result<Self> {
        let eventfd = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?.into();
        let nonce = Arc::new(random()?);
        let offer = Offer {
            ticket: 0,
            inbox_size: inbox_size as u32,
            max_payload: max_payload as u32,
            single_copy: wishes.single_copy.into(),
            shuttles: wishes.shuttles.into(),
            nonce_address: 0,
            nonce: 0,
            cores: wishes.cores.as_ref().map_or(0, |cores| cores.id),
        };
        Ok(Self { segment, eventfd, offer, nonce, registered, cores: wishes.cores })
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
        let mut waker = Waker::new(segment.sleep, self.registered);
        waker.cores = self.cores.clone().filter(|cores| cores.id == offer.cores);
        Ok(Remote {
            ticket: Ticket(offer.ticket),
            inbox: inbox::Writer::new(segment.inbox, offer.inbox_size as usize, Ticket(offer.ticket)),
            regions: segment.regions,
            bell: Bell { waker, eventfd: Arc::new(eventfd) },
            max_payload: offer.max_payload as usize,
            reach,
            shuttles: offer.shuttles != 0 && self.offer.shuttles != 0,
        })
    }
}

pub fn random() -> io::Result<u64> {
    getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))
}
