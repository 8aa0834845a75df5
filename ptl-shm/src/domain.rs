//! The memory domain: our regions, our keys to those of peers, and our help with their copies.

use std::sync::atomic::Ordering::SeqCst;

use rankwire_ptl::{Access, Error, MemoryDomain, PeerId, PeerMap, Region, RemoteKey, Sink, Token, Transfer};
use slab::Slab;

use crate::area::fence;
use crate::claim::{Request, SLOTS, Slot};
use crate::inbox::Ticket;
use crate::limits::Limits;
use crate::partner::{Partner, Partners};
use crate::reach::{DENIED, Reach, Way};
use crate::record::Control;
use crate::region::{self, Regions, Window};
use crate::segment::Tables;
use crate::transfer::{BUDGET, Job, Transfers, link_ended};

struct Key {
    /// `None` once the link is down.
    partner: Option<Ticket>,
    window: Window,
}

pub struct Domain {
    regions: Regions,
    pub transfers: Transfers,
    partners: Partners,
    tickets: PeerMap<Ticket>,
    keys: Slab<Key>,
    /// Who has asked for help, in which of its slots, and for which use of that.
    asked: Vec<(Ticket, u32, u32)>,
    pub bytes_copied_for_peers: u64,
    /// Whether any partner has been in this process.
    has_threads: bool,
    shortest: usize,
}

impl Domain {
    pub fn new(tables: Tables, limits: Limits, seed: u32) -> Self {
        Self {
            regions: Regions::new(tables.regions.clone(), seed),
            transfers: Transfers::new(limits, tables),
            partners: Partners::default(),
            tickets: PeerMap::default(),
            keys: Slab::with_capacity(16),
            asked: Vec::new(),
            bytes_copied_for_peers: 0,
            has_threads: false,
            shortest: limits.single_copy_min,
        }
    }

    pub fn add(&mut self, peer: PeerId, ticket: Ticket, partner: Partner) {
        self.tickets.insert(peer, ticket);
        self.has_threads |= partner.reach == Reach::Threads;
        self.partners.set(ticket, Some(partner));
    }

    /// The link is down: from now on we do not touch the peer's memory.
    pub fn close(&mut self, peer: PeerId) {
        let Some(ticket) = self.tickets.remove(peer) else { return };
        self.transfers.cancel(Some(ticket), &self.partners);
        self.asked.retain(|(asker, ..)| *asker != ticket);
        for (_, key) in &mut self.keys {
            key.partner.take_if(|partner| *partner == ticket);
        }
        if let Some(partner) = self.partners.get_mut(ticket) {
            partner.peer = None;
        }
    }

    /// After `close`: the peer does not touch our memory either, so its claims and its pin are void.
    pub fn remove(&mut self, ticket: Ticket) {
        self.partners.set(ticket, None);
        self.transfers.collect(&self.partners);
    }

    /// Notes that a peer would like help. It copies by itself what gets none.
    pub fn note_request(&mut self, peer: PeerId, slot: u32, serial: u32) {
        if let Some((ticket, _)) = self.reachable(peer).filter(|_| self.asked.len() < 4 * SLOTS) {
            self.asked.push((ticket, slot, serial));
        }
    }

    pub fn denied_to(&mut self, peer: PeerId) {
        if let Some(partner) = self.tickets.get(peer).and_then(|&ticket| self.partners.get_mut(ticket)) {
            partner.denied = true;
        }
    }

    pub fn describe(&self, peer: PeerId) -> Option<String> {
        let partner = self.partners.get(*self.tickets.get(peer)?)?;
        Some(match if partner.denied { DENIED } else { partner.reach } {
            Reach::None(reason) => format!("two copies ({reason})"),
            _ if self.shortest != 0 => format!("single copy from {} KiB", self.shortest.div_ceil(1024)),
            Reach::Threads | Reach::Process(_) => "single copy".to_owned(),
        })
    }

    /// Whether `poll` has anything to do, now or later.
    #[inline]
    pub fn is_active(&self) -> bool {
        !self.asked.is_empty() || self.transfers.has_loans()
    }

    /// Whether `poll` has anything to do now.
    pub fn has_work(&self) -> bool {
        !self.asked.is_empty() || self.transfers.has_work(&self.partners)
    }

    /// Advances our own transfers or, with none to advance, helps peers. Returns whether anything moved.
    pub fn poll(&mut self, sink: &mut dyn Sink, ask: impl FnMut(PeerId, Control, bool)) -> bool {
        let mut moved = self.transfers.advance(&mut self.partners, ask);
        while let Some((token, result)) = self.transfers.ended.pop_front() {
            moved = true;
            sink.returned(token, result);
        }
        moved || self.help()
    }

    /// Copies chunks that visitors of our regions have not yet claimed. It starts with the latest job, which they
    /// come to last. Returns whether it took any.
    fn help(&mut self) -> bool {
        let mut copied = 0;
        while let Some(&(ticket, slot, serial)) = self.asked.last().filter(|_| copied < BUDGET) {
            let len = self.partners.get(ticket).and_then(|partner| {
                let slot = Slot::new(&partner.tables.claims, slot as usize);
                let (index, request) = slot.claim_back(serial)?;
                let len = self.copy_chunk(partner, request, index);
                slot.finish(len.is_some());
                partner.bell.ring();
                len
            });
            match len {
                Some(len) => copied += len,
                None => drop(self.asked.pop()),
            }
        }
        self.bytes_copied_for_peers += copied as u64;
        copied != 0
    }

    /// Copies a claimed chunk and returns its length, if it is in one of our regions and the kernel allows it.
    fn copy_chunk(&self, partner: &Partner, request: Request, index: u16) -> Option<usize> {
        let start = request.chunk.checked_mul(index.into())?;
        let len = usize::try_from(request.len.checked_sub(start)?.min(request.chunk)).ok()?;
        let (access, way) =
            if request.is_write { (Access::ReadWrite, Way::FromPeer) } else { (Access::Read, Way::ToPeer) };
        let local =
            self.regions.locate(Region(request.region), request.offset.checked_add(start)?, len, access)?;
        // SAFETY: our range is registered for this, and the visitor keeps its buffer until the claim ends.
        unsafe { partner.reach.copy(way, local, request.buffer.checked_add(start)?, len) }.ok()?;
        (len != 0).then_some(len)
    }

    fn reachable(&self, peer: PeerId) -> Option<(Ticket, &Partner)> {
        let ticket = *self.tickets.get(peer)?;
        let partner = self.partners.get(ticket)?;
        (!matches!(partner.reach, Reach::None(_))).then_some((ticket, partner))
    }

    /// # Safety
    /// `local` is valid until the loan ends.
    unsafe fn start(
        &mut self,
        way: Way,
        (key, offset): (RemoteKey, usize),
        local: *const [u8],
        token: Token,
    ) -> Result<Transfer, Error> {
        let key = self.keys.get(key.0 as usize).ok_or_else(|| Error::new("the key has been released"))?;
        let (partner, window, len) = (key.partner.ok_or_else(link_ended)?, key.window, local.len());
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
        let job = unsafe { Job::new(token, partner, way, (window, offset), local) };
        let ended = self.transfers.start(job, &mut self.partners);
        ended.map_or(Ok(Transfer::Started), |end| end.map(|()| Transfer::Done))
    }
}

// SAFETY: a job is reported only when the peer's claims on it have ended, and closing a region
// waits for pins. A peer's unpinned read cannot harm us, and is discarded if the region closed.
unsafe impl MemoryDomain for Domain {
    fn serves(&self, peer: PeerId, len: usize) -> bool {
        len >= self.shortest
            && self.reachable(peer).is_some_and(|(_, partner)| !partner.denied)
            && !self.regions.is_full()
    }

    unsafe fn register(&mut self, start: *mut u8, len: usize, access: Access) -> Result<Region, Error> {
        let region = self.regions.open(start as u64, len, access);
        region.ok_or_else(|| Error::new("too many regions are registered for shared memory"))
    }

    fn deregister(&mut self, region: Region) {
        if self.regions.close(region).is_some_and(|closed| closed.writable || self.has_threads) {
            fence(SeqCst);
            for partner in self.partners.iter() {
                while region::is_pinned(&partner.tables.pin, region) && !partner.socket.has_ended() {
                    std::thread::yield_now();
                }
            }
        }
    }

    fn pack_key(&mut self, region: Region, _: PeerId, out: &mut Vec<u8>) {
        out.extend_from_slice(&region.0.to_le_bytes());
    }

    fn unpack_key(&mut self, peer: PeerId, packed: &[u8]) -> Result<RemoteKey, Error> {
        let (ticket, partner) =
            self.reachable(peer).ok_or_else(|| Error::new("the peer's memory is out of reach"))?;
        let region = packed.try_into().ok().map(|bytes| Region(u64::from_le_bytes(bytes)));
        let window = region.and_then(|region| Window::look_up(&partner.tables.regions, region));
        let window = window.ok_or_else(|| Error::new("the key names no open region"))?;
        Ok(RemoteKey(self.keys.insert(Key { partner: Some(ticket), window }) as u64))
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
        unsafe { self.start(Way::FromPeer, (key, offset), std::ptr::slice_from_raw_parts(into, len), token) }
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
        unsafe { self.start(Way::ToPeer, (key, offset), std::ptr::slice_from_raw_parts(from, len), token) }
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        self.transfers.wait_for_claims(&self.partners);
        for region in self.regions.all() {
            self.deregister(region);
        }
    }
}
