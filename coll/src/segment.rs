//! Memory that the ranks of one host share: a `memfd`, which the first of them sends to the others' mailboxes.
//!
//! A mailbox is an abstract Unix socket. It needs no file system, and every rank of the host can reach it.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::num::NonZero;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, UnixAddr, bind,
    recvmsg, sendmsg, socket,
};
use rankwire_p2p::{Error, ErrorKind};

/// The random name of a mailbox, which any process can see, and then a secret that only its rank's peers know.
pub(crate) type Ticket = [u8; 2 * NAME];
const NAME: usize = 16;

/// A mapping of shared memory, which starts as zeros. Dropping it unmaps it in this rank alone.
pub struct Segment {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it gives out only an address.
unsafe impl Send for Segment {}
// SAFETY: the same.
unsafe impl Sync for Segment {}

impl Segment {
    /// The first byte, which begins a page.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The length that was asked for.
    #[expect(clippy::len_without_is_empty, reason = "it is no collection")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Makes one, and sends it to the mailboxes of `others`.
    pub(crate) fn create<'a>(len: usize, others: impl IntoIterator<Item = &'a Ticket>) -> io::Result<Self> {
        let file = File::from(memfd_create("rankwire-segment", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(mapped(len).get() as u64)?;
        for ticket in others {
            let (name, secret) = ticket.split_at(NAME);
            // A socket each, as what is not yet received counts against its sender.
            sendmsg(
                datagram_socket()?.as_raw_fd(),
                &[IoSlice::new(secret)],
                &[ControlMessage::ScmRights(&[file.as_raw_fd()])],
                MsgFlags::empty(),
                Some(&UnixAddr::new_abstract(name)?),
            )?;
        }
        Self::map(&file, len)
    }

    fn map(file: &File, len: usize) -> io::Result<Self> {
        if file.metadata()?.len() != mapped(len).get() as u64 {
            return Err(io::Error::other("the ranks disagree on its length"));
        }
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses an address that nothing uses.
        let start = unsafe { mmap(None, mapped(len), access, MapFlags::MAP_SHARED, file, 0) }?;
        Ok(Self { start: start.cast(), len })
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made. It cannot fail on that.
        let _ = unsafe { munmap(self.start.cast(), mapped(self.len).get()) };
    }
}

fn mapped(len: usize) -> NonZero<usize> {
    NonZero::new(len).unwrap_or(NonZero::<usize>::MIN)
}

fn datagram_socket() -> nix::Result<OwnedFd> {
    socket(AddressFamily::Unix, SockType::Datagram, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)
}

/// Where a rank gets a segment.
pub(crate) struct Mailbox {
    socket: OwnedFd,
    pub ticket: Ticket,
}

impl Mailbox {
    pub fn open() -> io::Result<Self> {
        let (socket, mut ticket) = (datagram_socket()?, Ticket::default());
        getrandom::fill(&mut ticket).map_err(|cause| io::Error::other(cause.to_string()))?;
        bind(socket.as_raw_fd(), &UnixAddr::new_abstract(&ticket[..NAME])?)?;
        Ok(Self { socket, ticket })
    }

    /// Maps the segment that has been sent. It passes over what lacks the secret, and never waits.
    pub fn take(self, len: usize) -> io::Result<Segment> {
        loop {
            let (mut secret, mut control) = ([0; NAME], nix::cmsg_space!([i32; 1]));
            let (mut parts, mut files) = ([IoSliceMut::new(&mut secret)], Vec::new());
            let flags = MsgFlags::MSG_CMSG_CLOEXEC;
            let message = recvmsg::<()>(self.socket.as_raw_fd(), &mut parts, Some(&mut control), flags)?;
            for item in message.cmsgs()? {
                if let ControlMessageOwned::ScmRights(numbers) = item {
                    // SAFETY: the kernel has just made these descriptors for us.
                    files.extend(numbers.into_iter().map(|number| unsafe { File::from_raw_fd(number) }));
                }
            }
            if let Some(file) = files.first().filter(|_| secret == self.ticket[NAME..]) {
                return Segment::map(file, len);
            }
        }
    }
}

/// The error of a rank that could not share memory for this cause, or with none because another could not.
pub(crate) fn refusal(len: usize, cause: Option<io::Error>) -> Error {
    let cause = cause.map_or("another rank has failed to".into(), |cause| cause.to_string());
    Error::new(ErrorKind::System, format!("cannot share {len} bytes among the ranks of a host: {cause}"))
}
