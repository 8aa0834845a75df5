//! The memory domain: keys, and the state that transfers need.

use std::ptr::NonNull;
use std::time::Instant;

use rankwire_ptl::{Access, Error, MemoryDomain, PeerId, PeerMap, Region, RemoteKey, Sink, Token, Transfer};
use slab::Slab;

use crate::area::Area;
use crate::claim::Slot;
use crate::crossover::Crossover;
use crate::heap::Heap;
use crate::inbox::Ticket;
use crate::limits::Limits;
use crate::partner::{DENIED, Partner, Partners, Reach, Way};
use crate::region::{Regions, Window};
use crate::transfer::{Job, Transfers, link_ended};

struct Key {
    /// `None` once the link is down.
    partner: Option<Ticket>,
    window: Window,
    /// Keeps what `map` returned in place.
    mapping: Option<Area>,
}

pub struct Domain {
    pub crossover: Crossover,
    regions: Regions,
    pub transfers: Transfers,
    partners: Partners,
    tickets: PeerMap<Ticket>,
    keys: Slab<Key>,
    heap: Heap,
    /// Whether any partner has been in this process.
    has_threads: bool,
    /// The region whose key was packed last, while it is open, and for whom.
    offered: Option<(Region, Ticket)>,
}

impl Domain {
    pub fn new(table: Area, limits: Limits) -> Self {
        Self {
            regions: Regions::new(table),
            crossover: Crossover::new(limits.single_copy_min),
            transfers: Transfers::new(limits),
            partners: Partners::default(),
            tickets: PeerMap::default(),
            keys: Slab::with_capacity(16),
            heap: Heap::default(),
            has_threads: false,
            offered: None,
        }
    }

    pub fn add(&mut self, ticket: Ticket, partner: Partner) {
        if let Some(peer) = partner.peer {
            self.tickets.insert(peer, ticket);
        }
        self.has_threads |= partner.reach == Reach::Threads;
        self.partners.set(ticket, Some(partner));
    }

    /// The link is down: from now on we do not touch the peer's memory.
    pub fn close(&mut self, peer: PeerId) {
        let Some(ticket) = self.tickets.remove(peer) else { return };
        self.transfers.cancel(Some(ticket), &mut self.partners);
        self.transfers.requests.retain(|(asker, _)| *asker != ticket);
        self.transfers.ring_wish.take_if(|wisher| *wisher == peer);
        for (_, key) in &mut self.keys {
            key.partner.take_if(|partner| *partner == ticket);
        }
        if let Some(partner) = self.partners.get_mut(ticket) {
            partner.peer = None;
            if let Reach::Process(pid) = partner.reach {
                self.transfers.mappings.forget(pid);
            }
        }
    }

    /// After `close`: the peer does not touch our memory either, so its claims and pins are void.
    pub fn remove(&mut self, ticket: Ticket) {
        self.partners.set(ticket, None);
        self.transfers.collect(&mut self.partners);
        self.regions.evict(ticket);
    }

    /// Sets where we ask the peer for help with our reads.
    pub fn ask_through(&mut self, peer: PeerId, claims: Area) {
        if let Some(partner) = self.partner_mut(peer) {
            partner.slots = Some(Slot::all(&claims).map(|slot| (slot, false)));
        }
    }

    /// Sets where the peer asks us.
    pub fn help_through(&mut self, peer: PeerId, claims: Area) {
        if let Some((ticket, _)) = self.reachable(peer) {
            self.transfers.requests.push((ticket, Slot::all(&claims)));
        }
    }

    pub fn denied_to(&mut self, peer: PeerId) {
        if let Some(partner) = self.partner_mut(peer) {
            partner.denied = true;
        }
    }

    pub fn describe(&self, peer: PeerId) -> Option<String> {
        let partner = self.partners.get(*self.tickets.get(peer)?)?;
        Some(match if partner.denied { DENIED } else { partner.reach } {
            Reach::None(reason) => format!("two copies ({reason})"),
            _ if self.crossover.length == usize::MAX => "two copies (quicker than one here)".to_owned(),
            _ if self.crossover.length != 0 => {
                format!("single copy from {} KiB", self.crossover.length.div_ceil(1024))
            }
            Reach::Threads | Reach::Process(_) => "single copy".to_owned(),
        })
    }

    /// Whether `poll` could have anything to do.
    #[inline]
    pub fn is_active(&self) -> bool {
        !self.regions.is_empty() || self.has_loans()
    }

    #[inline]
    pub fn has_loans(&self) -> bool {
        self.transfers.has_loans()
    }

    /// Whether `poll` has anything to do now.
    pub fn has_work(&self) -> bool {
        let is_asked = || self.transfers.requests.iter().any(|(_, slots)| slots.iter().any(Slot::is_open));
        self.transfers.has_work(&self.partners) || (!self.regions.is_empty() && is_asked())
    }

    pub fn take_ring_wish(&mut self) -> Option<PeerId> {
        self.transfers.ring_wish.take()
    }

    /// Advances our own transfers or, with none to advance, helps peers. Returns whether anything moved.
    #[inline(never)]
    pub fn poll(&mut self, sink: &mut dyn Sink, may_help: bool) -> bool {
        let mut moved = self.transfers.advance(&mut self.partners);
        while let Some((token, result)) = self.transfers.ended.pop_front() {
            moved = true;
            sink.returned(token, result);
        }
        moved || (may_help && !self.regions.is_empty() && self.transfers.help(&self.regions, &self.partners))
    }

    fn can_serve(&self, peer: PeerId) -> bool {
        self.reachable(peer).is_some_and(|(_, partner)| !partner.denied) && !self.regions.is_full()
    }

    fn partner_mut(&mut self, peer: PeerId) -> Option<&mut Partner> {
        self.partners.get_mut(*self.tickets.get(peer)?)
    }

    fn reachable(&self, peer: PeerId) -> Option<(Ticket, &Partner)> {
        let ticket = *self.tickets.get(peer)?;
        let partner = self.partners.get(ticket)?;
        (!matches!(partner.reach, Reach::None(_))).then_some((ticket, partner))
    }

    /// # Safety
    /// `local` is valid for `len` bytes until the loan ends.
    unsafe fn start(
        &mut self,
        way: Way,
        key: RemoteKey,
        offset: usize,
        local: *const u8,
        len: usize,
        token: Token,
    ) -> Result<Transfer, Error> {
        let key = self.keys.get(key.0 as usize).ok_or_else(|| Error::new("the key has been released"))?;
        let (partner, window) = (key.partner.ok_or_else(link_ended)?, key.window);
        if offset.checked_add(len).is_none_or(|end| end > window.len) {
            return Err(Error::new(format!(
                "{len} bytes at {offset} lie outside a region of {}",
                window.len
            )));
        }
        if way == Way::ToPeer && !window.writable {
            return Err(Error::new("the region is open for reading only"));
        }
        // SAFETY: the caller vouches for `local`, and the range was just checked.
        let mut job =
            unsafe { Job::new(token, partner, way, window, offset, self.heap.place(local, len), len) };
        if let Some((region, _)) = self.offered.filter(|&(_, reader)| reader == partner) {
            job.expect_no_help(self.regions.len_of(region));
        }
        self.transfers
            .start(job, &mut self.partners)
            .map_or(Ok(Transfer::Started), |end| end.map(|()| Transfer::Done))
    }
}

// SAFETY: a job is reported only when the peer's claims on it have ended, and closing a region
// waits for pins. A peer's unpinned read cannot harm us, and is discarded if the region closed.
unsafe impl MemoryDomain for Domain {
    fn serves(&self, peer: PeerId, len: usize) -> bool {
        // Memory from the heap is mapped by the peer, which is the quickest way at any length.
        (len >= self.crossover.length || !self.heap.is_empty()) && self.can_serve(peer)
    }

    fn serves_message(&mut self, peer: PeerId, bytes: &[u8], is_exchange: bool) -> bool {
        self.serves(peer, bytes.len())
            || (self.crossover.is_exception(peer, bytes, is_exchange, Instant::now()) && self.can_serve(peer))
    }

    unsafe fn register(&mut self, start: *mut u8, len: usize, access: Access) -> Result<Region, Error> {
        let region = self.regions.open(self.heap.place(start, len), len, access);
        region.ok_or_else(|| Error::new("too many regions are registered for shared memory"))
    }

    fn deregister(&mut self, region: Region) {
        self.offered.take_if(|(offered, _)| *offered == region);
        self.regions.close(region, self.has_threads, |ticket| self.partners.has_ended(ticket));
    }

    fn pack_key(&mut self, region: Region, peer: PeerId, out: &mut Vec<u8>) {
        self.offered = self.tickets.get(peer).map(|ticket| (region, *ticket));
        out.extend_from_slice(&region.0.to_le_bytes());
    }

    fn unpack_key(&mut self, peer: PeerId, packed: &[u8]) -> Result<RemoteKey, Error> {
        let (ticket, partner) =
            self.reachable(peer).ok_or_else(|| Error::new("the peer's memory is out of reach"))?;
        let region = packed.try_into().ok().map(|bytes| Region(u64::from_le_bytes(bytes)));
        let window = region.and_then(|region| Window::look_up(&partner.regions, region));
        let window = window.ok_or_else(|| Error::new("the key names no open region"))?;
        Ok(RemoteKey(self.keys.insert(Key { partner: Some(ticket), window, mapping: None }) as u64))
    }

    fn release_key(&mut self, key: RemoteKey) {
        self.keys.try_remove(key.0 as usize);
    }

    unsafe fn read(
        &mut self,
        key: RemoteKey,
        offset: usize,
        into: *mut u8,
        len: usize,
        token: Token,
    ) -> Result<Transfer, Error> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.start(Way::FromPeer, key, offset, into, len, token) }
    }

    unsafe fn write(
        &mut self,
        key: RemoteKey,
        offset: usize,
        from: *const u8,
        len: usize,
        token: Token,
    ) -> Result<Transfer, Error> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.start(Way::ToPeer, key, offset, from, len, token) }
    }

    fn map(&mut self, key: RemoteKey) -> Option<NonNull<u8>> {
        let key = self.keys.get_mut(key.0 as usize)?;
        let Window { place, len, .. } = key.window;
        let pid = match self.partners.get(key.partner?)?.reach {
            Reach::None(_) => return None,
            Reach::Threads => std::process::id() as libc::pid_t,
            Reach::Process(pid) => pid,
        };
        let offset = place.offset_in_block(len)?;
        if key.mapping.is_none() {
            key.mapping = Some(self.transfers.mappings.find(pid, &place, len)?.0.clone());
        }
        key.mapping.as_ref().map(|area| area.at(offset, len))
    }

    fn allocate(&mut self, len: usize) -> Option<NonNull<u8>> {
        self.heap.allocate(len)
    }

    unsafe fn free(&mut self, start: NonNull<u8>) -> bool {
        self.heap.free(start)
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        self.transfers.wait_for_claims(&mut self.partners);
        for region in self.regions.all() {
            self.deregister(region);
        }
    }
}
