//! What a window's callers and its state inside the engine both see.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};

use rankwire_ptl::PeerId;
use rankwire_runtime::Group;

use crate::epoch::Epoch;
use crate::table::{Entry, Table};

/// Where a window's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// The program.
    Created,
    /// The library.
    Allocated,
    /// The library, for ranks of one host that use it with loads and stores.
    Shared,
    /// The program, which attaches and detaches it.
    Dynamic,
}

/// One rank's memory in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// Its address in this process.
    pub base: *mut u8,
    /// Its length.
    pub len: usize,
    /// The bytes that a displacement counts in.
    pub unit: usize,
}

// SAFETY: it is only an address.
unsafe impl Send for Part {}
// SAFETY: the same.
unsafe impl Sync for Part {}

impl Part {
    /// No memory.
    pub const EMPTY: Self = Self { base: std::ptr::null_mut(), len: 0, unit: 1 };

    /// The offset of a displacement, if the bytes from `low` to `high` past it lie within the part.
    pub(crate) fn offset_of(&self, displacement: i64, (low, high): (i128, i128)) -> Option<isize> {
        let offset = i128::from(displacement).checked_mul(self.unit as i128)?;
        (offset.checked_add(low)? >= 0 && offset.checked_add(high)? <= self.len as i128)
            .then_some(offset as isize)
    }
}

pub struct Common {
    pub table: Table,
    pub epoch: Epoch,
    /// Set once a member is lost. Calls then ask the engine about their targets.
    pub is_troubled: AtomicBool,
    /// The same on all members, and on no other window of theirs.
    pub id: u32,
    pub rank: i32,
    pub group: Group,
    pub flavor: Flavor,
    pub own: Part,
    pub name: Mutex<String>,
}

impl Common {
    pub fn peer(&self, rank: i32) -> PeerId {
        self.group.peer(rank).expect("the rank was checked")
    }

    pub fn own_entry(&self) -> &Entry {
        self.table.entry(self.rank)
    }

    /// How reports and errors name the window.
    pub fn title(&self) -> String {
        match &**self.name.lock().unwrap_or_else(PoisonError::into_inner) {
            "" => format!("window {}", self.id),
            name => format!("window {name:?}"),
        }
    }

    /// How they name a member.
    pub fn member(&self, peer: PeerId) -> String {
        format!("rank {} of {}", self.group.rank_of(peer).unwrap_or(-1), self.title())
    }
}
