//! The memory that this rank has opened to a window's members. Every access from a peer is checked here.

use std::collections::BTreeSet;
use std::sync::Arc;

use rankwire_pml::{Breach, Buffer};

use crate::common::Part;
use crate::stretches::Stretches;
use crate::wire::{Place, Refusal};

pub enum Exposure {
    Part(Part),
    /// The start and the length of each attached region.
    Attached(BTreeSet<(usize, usize)>),
    /// The window is being freed.
    Withdrawn,
}

/// Why a peer's message is not acted on.
pub enum Denial {
    /// Its program made a mistake.
    Refused(Refusal),
    /// It broke the protocol.
    Breach(Breach),
}

impl From<Breach> for Denial {
    fn from(breach: Breach) -> Self {
        Self::Breach(breach)
    }
}

/// The region that starts last among those that have bytes before `end`.
fn last_before(regions: &BTreeSet<(usize, usize)>, end: usize) -> Option<(usize, usize)> {
    regions.range(..(end, 0)).rfind(|(_, len)| *len != 0).copied()
}

impl Exposure {
    /// Whether the bytes from `low` to `high` past a displacement are exposed. There is at least one.
    fn holds(&self, displacement: i64, low: i128, high: i128) -> bool {
        match self {
            Self::Part(part) => part.offset_of(displacement, (low, high)).is_some(),
            Self::Attached(regions) => {
                let address = |offset| usize::try_from(i128::from(displacement) + offset).ok();
                address(low).zip(address(high)).is_some_and(|(low, high)| {
                    last_before(regions, high).is_some_and(|(start, len)| start <= low && high - start <= len)
                })
            }
            Self::Withdrawn => false,
        }
    }

    /// The `len` bytes that a peer names, with the table of stretches that it sent for them.
    pub fn locate(&self, place: Place, table: &[u8], len: usize) -> Result<Buffer, Denial> {
        let Place { displacement, offset, .. } = place;
        let (base, unit, own_len) = match self {
            Self::Part(part) => (part.base.expose_provenance(), part.unit, Some(part.len as u64)),
            Self::Attached(_) => (0, 1, None),
            Self::Withdrawn => return Err(Denial::Refused(Refusal::NoWindow)),
        };
        if len == 0 {
            return Err("an access to a window has no bytes".into());
        }
        let holds = |low, high| self.holds(displacement, i128::from(offset) + low, i128::from(offset) + high);
        let stretches = if table.is_empty() { None } else { Some(Stretches::parse(table, len)?) };
        if !stretches.as_ref().map_or_else(|| holds(0, len as i128), |stretches| stretches.lie_within(holds))
        {
            return Err(Denial::Refused(Refusal::Outside { displacement, len: own_len }));
        }
        let start =
            base.wrapping_add((displacement as usize).wrapping_mul(unit)).wrapping_add(offset as usize);
        let run = Buffer::contiguous(std::ptr::with_exposed_provenance_mut(start), len);
        Ok(Buffer { layout: stretches.map(|stretches| Arc::new(stretches) as _), ..run })
    }

    pub fn attach(&mut self, start: usize, len: usize) -> Result<(), &'static str> {
        let Self::Attached(regions) = self else { return Err("the window is not dynamic") };
        let end = start.checked_add(len).ok_or("the memory ends past the last address")?;
        if len != 0 && last_before(regions, end).is_some_and(|(other, len)| other + len > start) {
            return Err("the memory overlaps some that is attached already");
        }
        regions.insert((start, len));
        Ok(())
    }

    pub fn detach(&mut self, start: usize) -> Result<(), &'static str> {
        let Self::Attached(regions) = self else { return Err("the window is not dynamic") };
        let region = regions.range((start, 0)..=(start, usize::MAX)).next().copied();
        regions.remove(&region.ok_or("no memory that is attached starts at that address")?);
        Ok(())
    }
}
