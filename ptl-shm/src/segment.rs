//! The layout of the files that peers share.

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;

use crate::area::{self, Area};
use crate::cores::{self, Cores};
use crate::limits::MIN_INBOX;
use crate::record::{LINE, MAX_QUEUE};
use crate::ring::Shuttles;
use crate::{claim, inbox, region, ring};

/// Two lines, as processors fetch them in pairs.
const SLEEP_LEN: usize = 2 * LINE;

fn check(size: usize, min: usize) -> io::Result<()> {
    if size.is_power_of_two() && (min..=MAX_QUEUE).contains(&size) {
        Ok(())
    } else {
        Err(io::Error::other(format!("a queue cannot have {size} bytes")))
    }
}

/// What a module shares with all of its peers.
pub struct Segment {
    pub sleep: Area,
    pub inbox: Area,
    pub regions: Area,
}

impl Segment {
    pub fn file_len(inbox_size: usize) -> usize {
        SLEEP_LEN + inbox::footprint(inbox_size) + region::TABLE_LEN
    }

    pub fn map(file: &File, inbox_size: usize) -> io::Result<Self> {
        check(inbox_size, MIN_INBOX)?;
        let area = Area::map(file, 0, Self::file_len(inbox_size), false)?;
        let inbox_len = inbox::footprint(inbox_size);
        Ok(Self {
            sleep: area.part(0, SLEEP_LEN),
            inbox: area.part(SLEEP_LEN, inbox_len),
            regions: area.part(SLEEP_LEN + inbox_len, region::TABLE_LEN),
        })
    }
}

/// What a module shares with one busy sender.
pub struct Lane {
    /// The shuttle that starts at the sender.
    pub shuttle: Area,
    pub claims: Area,
    pub ring: Area,
}

impl Lane {
    pub fn file_len(ring_size: usize) -> usize {
        claim::FOOTPRINT + ring::footprint(ring_size) + Shuttles::FOOTPRINT
    }

    /// Maps a lane whose ring has to carry payloads of `max_payload`.
    pub fn map(file: &File, ring_size: usize, max_payload: usize, populate: bool) -> io::Result<Self> {
        check(ring_size, ring::size_for(0, max_payload))?;
        let area = Area::map(file, 0, Self::file_len(ring_size), populate)?;
        Ok(Self {
            shuttle: area.part(Self::file_len(ring_size) - Shuttles::FOOTPRINT, Shuttles::FOOTPRINT),
            claims: area.part(0, claim::FOOTPRINT),
            ring: area.part(claim::FOOTPRINT, ring::footprint(ring_size)),
        })
    }
}

/// The file that all of a job's ranks on this host have: the counts of cores, and then the board. Each rank sets it
/// to the same length.
fn open_commons(commons: BorrowedFd<'_>) -> io::Result<File> {
    let file = File::from(commons.try_clone_to_owned()?);
    area::grow(&file, (cores::FOOTPRINT + BOARD_LEN) as u64)?;
    Ok(file)
}

pub const BOARD_LEN: usize = 128 << 10;

pub fn map_cores(commons: BorrowedFd<'_>) -> io::Result<Cores> {
    let file = open_commons(commons)?;
    Ok(Cores::new(Area::map(&file, 0, cores::FOOTPRINT, false)?, file.metadata()?.ino()))
}

pub fn map_board(commons: BorrowedFd<'_>) -> io::Result<Area> {
    Area::map(&open_commons(commons)?, cores::FOOTPRINT as u64, BOARD_LEN, false)
}
