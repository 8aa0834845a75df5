//! The table in which a module publishes its registered memory.
//!
//! A key is only an index and a generation, so a stale or damaged one names no memory. A reader in
//! another process checks after its copy that the region is still open. A peer whose copy could do
//! harm (a write, or any copy within one process) *pins* the region, by naming it in a word of its own. So
//! peers never wait for each other, and only the region's owner waits for them, when it closes it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_ptl::{Access, Region};
use slab::Slab;

use crate::area::{Area, View, fence};
use crate::record::LINE;

const ENTRIES: usize = 4096;
pub const TABLE_LEN: usize = ENTRIES * LINE;

/// The region's key, or 0 when it is closed.
const KEY: usize = 0;
/// The length, shifted left over a bit that allows writes.
const EXTENT: usize = 8;
const ADDRESS: usize = 16;

fn index(region: Region) -> usize {
    region.0 as usize % ENTRIES
}

fn entry(table: &Area, region: Region) -> View<'_> {
    table.view(index(region) * LINE, LINE)
}

/// A region, as its owner's table describes it.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub region: Region,
    pub address: u64,
    pub len: usize,
    pub writable: bool,
}

impl Window {
    pub fn look_up(table: &Area, region: Region) -> Option<Self> {
        let entry = entry(table, region);
        if region.0 == 0 || entry.word(KEY).load(Acquire) != region.0 {
            return None;
        }
        let (extent, address) = (entry.word(EXTENT).load(Relaxed), entry.word(ADDRESS).load(Relaxed));
        let window = Self { region, address, len: (extent >> 1).try_into().ok()?, writable: extent & 1 != 0 };
        address.checked_add(extent >> 1)?;
        window.is_open(table).then_some(window)
    }

    /// Whether the region was open during all that we have read so far.
    pub fn is_open(&self, table: &Area) -> bool {
        fence(Acquire);
        entry(table, self.region).word(KEY).load(Relaxed) == self.region.0
    }

    /// Runs `copy` if the region is open, and keeps it so meanwhile. `pin` is our own word.
    pub fn pinned<T>(&self, table: &Area, pin: &Area, copy: impl FnOnce() -> T) -> Option<T> {
        pin.word(0).store(self.region.0, Release);
        fence(SeqCst);
        let result = self.is_open(table).then(copy);
        pin.word(0).store(0, Release);
        result
    }
}

/// Whether the peer with this word may still be copying, after [`Regions::close`] and a fence.
pub fn is_pinned(pin: &Area, region: Region) -> bool {
    pin.word(0).load(Acquire) == region.0
}

/// Our own regions.
pub struct Regions {
    table: Area,
    /// What we believe, as peers can write to the table.
    open: Slab<Window>,
    generation: u64,
}

impl Regions {
    /// A random `seed` keeps our keys apart from those of others, which a peer may pin too.
    pub fn new(table: Area, seed: u32) -> Self {
        Self { table, open: Slab::with_capacity(64), generation: seed.into() }
    }

    pub fn is_full(&self) -> bool {
        self.open.len() == ENTRIES
    }

    pub fn all(&self) -> Vec<Region> {
        self.open.iter().map(|(_, open)| open.region).collect()
    }

    pub fn open(&mut self, address: u64, len: usize, access: Access) -> Option<Region> {
        if self.is_full() {
            return None;
        }
        self.generation += 1;
        let region = Region(self.generation * ENTRIES as u64 + self.open.vacant_key() as u64);
        let (entry, writable) = (entry(&self.table, region), access == Access::ReadWrite);
        self.open.insert(Window { region, address, len, writable });
        entry.word(EXTENT).store((len as u64) << 1 | u64::from(writable), Relaxed);
        entry.word(ADDRESS).store(address, Relaxed);
        entry.word(KEY).store(region.0, Release);
        Some(region)
    }

    /// Closes a region, and returns what it was.
    pub fn close(&mut self, region: Region) -> Option<Window> {
        self.locate(region, 0, 0, Access::Read)?;
        entry(&self.table, region).word(KEY).store(0, Relaxed);
        // A reader that sees what the memory or the entry is used for next sees this too.
        fence(Release);
        Some(self.open.remove(index(region)))
    }

    /// The address of a range that lies wholly in a region that is open for `access`.
    pub fn locate(&self, region: Region, offset: u64, len: usize, access: Access) -> Option<*mut u8> {
        let suits = |open: &&Window| open.region == region && (open.writable || access == Access::Read);
        let open = self.open.get(index(region)).filter(suits)?;
        (offset.checked_add(len as u64)? <= open.len as u64).then(|| (open.address + offset) as *mut u8)
    }
}
