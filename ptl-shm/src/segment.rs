//! The layout of the files that peers share.

use std::fs::File;
use std::io;

use crate::area::{self, Area};
use crate::limits::MIN_INBOX;
use crate::record::{LINE, MAX_QUEUE};
use crate::{claim, inbox, region, ring};

/// A word that is kept from all others has two lines, as processors fetch them in pairs.
const WORD_LEN: usize = 2 * LINE;

fn check(size: usize, min: usize) -> io::Result<()> {
    if size.is_power_of_two() && (min..=MAX_QUEUE).contains(&size) {
        Ok(())
    } else {
        Err(io::Error::other(format!("a queue cannot have {size} bytes")))
    }
}

/// What a module shows of its long copies.
#[derive(Clone)]
pub struct Tables {
    /// One word: the peer's region that it is touching.
    pub pin: Area,
    pub claims: Area,
    pub regions: Area,
}

/// What a module shares with all of its peers.
pub struct Segment {
    pub sleep: Area,
    pub inbox: Area,
    pub tables: Tables,
}

impl Segment {
    fn parts(inbox_size: usize) -> [usize; 5] {
        [WORD_LEN, inbox::footprint(inbox_size), WORD_LEN, claim::TABLE_LEN, region::TABLE_LEN]
    }

    pub fn file_len(inbox_size: usize) -> usize {
        Self::parts(inbox_size).iter().sum()
    }

    /// Makes our own. With `place`, the part that peers write first comes from our NUMA node.
    pub fn create(inbox_size: usize, place: bool) -> io::Result<File> {
        let file = area::create(Self::file_len(inbox_size))?;
        if place {
            area::place_here(&file, WORD_LEN + inbox::footprint(inbox_size))?;
        }
        Ok(file)
    }

    pub fn map(file: &File, inbox_size: usize) -> io::Result<Self> {
        check(inbox_size, MIN_INBOX)?;
        let (area, mut end) = (Area::map(file, Self::file_len(inbox_size), false)?, 0);
        let [sleep, inbox, pin, claims, regions] = Self::parts(inbox_size).map(|len| {
            end += len;
            area.part(end - len, len)
        });
        Ok(Self { sleep, inbox, tables: Tables { pin, claims, regions } })
    }
}

/// Maps a ring that has to carry payloads of `max_payload`. Its reader does so first, so with `populate` the
/// pages come from the reader's NUMA node.
pub fn map_ring(file: &File, size: usize, max_payload: usize, populate: bool) -> io::Result<Area> {
    check(size, ring::size_for(0, max_payload))?;
    Area::map(file, ring::Layout::new(size).footprint(), populate)
}
