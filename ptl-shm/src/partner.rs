//! A peer as the memory domain sees it, and copies to and from its memory.

use std::io;
use std::sync::Arc;

use rankwire_ptl::PeerId;

use crate::area::Area;
use crate::claim::{SLOTS, Slot};
use crate::heap::{Mappings, Place};
use crate::inbox::Ticket;
use crate::offer::{Bell, Remote};
use crate::socket::Socket;

pub const DENIED: Reach = Reach::None("the kernel denies access to the peer's memory");

/// Lets the job's other ranks reach our memory under Yama, which otherwise admits only ancestors.
pub fn admit_descendants_of(agent: u32) {
    // SAFETY: the call takes no pointers. It fails where there is no Yama, and is not needed there.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(agent), 0, 0, 0) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    FromPeer,
    ToPeer,
}

/// How we get at a peer's private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Not at all, for this reason.
    None(&'static str),
    /// The peer is in this process.
    Threads,
    Process(libc::pid_t),
}

impl Reach {
    /// Tries the pid that the kernel gave for the peer's socket, on a word whose value we know.
    pub fn probe(pid: Option<libc::pid_t>, address: u64, nonce: u64) -> Self {
        let Some(pid) = pid else { return Self::None("the peer is in another pid namespace") };
        if pid as u32 == std::process::id() {
            return Self::Threads;
        }
        let mut found = !nonce;
        // SAFETY: `found` has room for the word.
        let read =
            unsafe { copy_across(pid, Way::FromPeer, (&raw mut found).cast(), address, size_of::<u64>()) };
        if read.is_ok() && found == nonce { Self::Process(pid) } else { DENIED }
    }
}

/// # Safety
/// `local` is valid for `len` bytes, to be written or read as `way` says.
unsafe fn copy_across(pid: libc::pid_t, way: Way, local: *mut u8, remote: u64, len: usize) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        let ours = libc::iovec { iov_base: local.wrapping_add(done).cast(), iov_len: len - done };
        let theirs =
            libc::iovec { iov_base: remote.wrapping_add(done as u64) as *mut _, iov_len: len - done };
        // SAFETY: the caller vouches for our range, and the kernel checks the peer's.
        let moved = unsafe {
            match way {
                Way::FromPeer => libc::process_vm_readv(pid, &raw const ours, 1, &raw const theirs, 1, 0),
                Way::ToPeer => libc::process_vm_writev(pid, &raw const ours, 1, &raw const theirs, 1, 0),
            }
        };
        match moved {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            _ => done += moved as usize,
        }
    }
    Ok(())
}

pub struct Partner {
    /// `None` once the link is down. The partner stays until the peer has hung up too.
    pub peer: Option<PeerId>,
    /// What the peer knows us by.
    pub ticket: Ticket,
    pub socket: Arc<Socket>,
    pub bell: Bell,
    pub regions: Area,
    pub reach: Reach,
    /// Whether the peer has said that it cannot reach our memory.
    pub denied: bool,
    /// Where we ask the peer for help, and whether each slot is in use.
    pub slots: Option<[(Slot, bool); SLOTS]>,
}

impl Partner {
    pub fn new(peer: PeerId, socket: Arc<Socket>, remote: &Remote) -> Self {
        Self {
            peer: Some(peer),
            ticket: remote.ticket,
            socket,
            bell: remote.bell.clone(),
            regions: remote.regions.clone(),
            reach: remote.reach,
            denied: false,
            slots: None,
        }
    }

    /// Copies `len` bytes between `local` and `offset` bytes into the peer's `place`.
    ///
    /// # Safety
    /// `local` is valid for `len` bytes, to be written or read as `way` says. If the peer is in this
    /// process, so is its range.
    pub unsafe fn copy(
        &self,
        mappings: &mut Mappings,
        way: Way,
        local: *mut u8,
        place: &Place,
        offset: u64,
        len: usize,
    ) -> io::Result<()> {
        let place = Place { address: place.address.wrapping_add(offset), ..*place };
        let remote = match self.reach {
            Reach::None(reason) => return Err(io::Error::other(reason)),
            Reach::Threads => place.address as *mut u8,
            Reach::Process(pid) => match mappings.find(pid, &place, len) {
                Some((area, at)) => area.at(at, len).as_ptr(),
                // SAFETY: the caller vouches for `local`.
                None => return unsafe { copy_across(pid, way, local, place.address, len) },
            },
        };
        let (from, to) = if way == Way::FromPeer { (remote, local) } else { (local, remote) };
        // SAFETY: the caller vouches for `local`, and for `remote` unless it lies in a mapping of ours.
        unsafe { to.copy_from(from, len) };
        Ok(())
    }
}

/// Every partner, by the ticket that we gave it.
#[derive(Default)]
pub struct Partners(Vec<Option<Partner>>);

impl Partners {
    pub fn get(&self, ticket: Ticket) -> Option<&Partner> {
        self.0.get(ticket.0 as usize)?.as_ref()
    }

    pub fn get_mut(&mut self, ticket: Ticket) -> Option<&mut Partner> {
        self.0.get_mut(ticket.0 as usize)?.as_mut()
    }

    pub fn set(&mut self, ticket: Ticket, partner: Option<Partner>) {
        let index = ticket.0 as usize;
        if index >= self.0.len() {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index] = partner;
    }

    /// Whether the holder of a ticket will not touch our memory again.
    pub fn has_ended(&self, ticket: Ticket) -> bool {
        self.get(ticket).is_none_or(|partner| partner.socket.has_ended())
    }
}
