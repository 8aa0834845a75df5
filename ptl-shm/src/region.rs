//! The table in which a module publishes its registered memory.
//!
//! A key is only an index and a generation, so a stale or damaged one names no memory. A reader in
//! another process checks after its copy that the region is still open. A peer whose copy could do
//! harm (a write, or any copy within one process) pins the entry, and closing waits for that.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use rankwire_ptl::{Access, Region};
use slab::Slab;

use crate::area::Area;
use crate::heap::Place;
use crate::inbox::Ticket;
use crate::record::LINE;

const ENTRIES: usize = 4096;
pub const TABLE_LEN: usize = ENTRIES * LINE;

/// The generation in the high half, or 0 when closed. The pinning ticket plus one in the low half.
const STATE: usize = 0;
/// The length, shifted left over a bit that allows writes.
const EXTENT: usize = 8;
const PLACE: usize = 16;
const LOW: u64 = u32::MAX as u64;

fn index(region: Region) -> usize {
    (region.0 & LOW) as usize
}

fn state(table: &Area, region: Region) -> &AtomicU64 {
    table.word(index(region) * LINE + STATE)
}

struct Registered {
    region: Region,
    address: u64,
    len: usize,
    writable: bool,
}

/// Our own regions.
pub struct Regions {
    table: Area,
    /// What we believe, as peers can write to the table.
    open: Slab<Registered>,
    generation: u32,
}

impl Regions {
    pub fn new(table: Area) -> Self {
        Self { table, open: Slab::with_capacity(64), generation: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.open.len() == ENTRIES
    }

    pub fn all(&self) -> Vec<Region> {
        self.open.iter().map(|(_, open)| open.region).collect()
    }

    pub fn open(&mut self, place: Place, len: usize, access: Access) -> Option<Region> {
        if self.is_full() {
            return None;
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        let region = Region(u64::from(self.generation) << 32 | self.open.vacant_key() as u64);
        let writable = access == Access::ReadWrite;
        let at = self.open.insert(Registered { region, address: place.address, len, writable }) * LINE;
        // Whoever reads the new fields must also see that the entry's last region was closed.
        fence(Release);
        self.table.word(at + EXTENT).store((len as u64) << 1 | u64::from(writable), Relaxed);
        place.store(&self.table, at + PLACE);
        state(&self.table, region).store(region.0 & !LOW, Release);
        Some(region)
    }

    /// Closes a region, and waits out the chunk that a peer may be copying under a pin.
    /// `has_threads` says that a peer is in this process.
    pub fn close(&mut self, region: Region, has_threads: bool, has_ended: impl Fn(Ticket) -> bool) {
        if self.locate(region, 0, 0).is_none() {
            return;
        }
        let state = state(&self.table, region);
        let mut pin = if has_threads || self.open[index(region)].writable {
            state.fetch_and(LOW, AcqRel) & LOW
        } else {
            // Nobody can have pinned it, and a store does not wait for the line. A reader that sees what
            // the memory is used for next sees this too.
            state.store(0, Relaxed);
            fence(Release);
            0
        };
        while pin != 0 && !has_ended(Ticket(pin as u32 - 1)) {
            std::thread::yield_now();
            pin = state.load(Acquire) & LOW;
        }
        self.open.remove(index(region));
    }

    /// The length of a region, or 0 if it is not open.
    pub fn len_of(&self, region: Region) -> usize {
        self.open.get(index(region)).filter(|open| open.region == region).map_or(0, |open| open.len)
    }

    /// The address of a range that lies wholly in an open region.
    pub fn locate(&self, region: Region, offset: u64, len: usize) -> Option<*mut u8> {
        let open = self.open.get(index(region)).filter(|open| open.region == region)?;
        (offset.checked_add(len as u64)? <= open.len as u64).then(|| (open.address + offset) as *mut u8)
    }

    /// Removes the pins of a peer that will never copy again.
    pub fn evict(&self, ticket: Ticket) {
        for (_, open) in &self.open {
            let generation = open.region.0 & !LOW;
            let pinned = generation | (u64::from(ticket.0) + 1);
            let _ = state(&self.table, open.region).compare_exchange(pinned, generation, Relaxed, Relaxed);
        }
    }
}

/// A peer's region, as its table described it.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub region: Region,
    pub place: Place,
    pub len: usize,
    pub writable: bool,
}

impl Window {
    pub fn look_up(table: &Area, region: Region) -> Option<Self> {
        let generation = region.0 & !LOW;
        if generation == 0
            || index(region) >= ENTRIES
            || state(table, region).load(Acquire) & !LOW != generation
        {
            return None;
        }
        let at = index(region) * LINE;
        let extent = table.word(at + EXTENT).load(Relaxed);
        let place = Place::load(table, at + PLACE);
        let window = Self { region, place, len: (extent >> 1).try_into().ok()?, writable: extent & 1 != 0 };
        place.address.checked_add(extent >> 1)?;
        window.is_open(table).then_some(window)
    }

    /// Whether the region was open during all that we have read so far.
    pub fn is_open(&self, table: &Area) -> bool {
        fence(Acquire);
        state(table, self.region).load(Relaxed) & !LOW == self.region.0 & !LOW
    }

    /// Keeps the region from being closed. It fails if it is closed, or if another peer pins it.
    pub fn pin(&self, table: &Area, ticket: Ticket) -> bool {
        let generation = self.region.0 & !LOW;
        let pinned = generation | (u64::from(ticket.0) + 1);
        state(table, self.region).compare_exchange(generation, pinned, Acquire, Relaxed).is_ok()
    }

    pub fn unpin(&self, table: &Area) {
        state(table, self.region).fetch_and(!LOW, Release);
    }
}
