//! Collectives, on packed bytes.
//!
//! `plan` has the algorithms, as series of steps on one buffer. `run` takes steps and blocks, and
//! `background` takes the same steps in a future. `hub` is for crowded hosts. The other files are the calls.

mod background;
mod broadcast;
mod exchange;
mod gather;
pub(crate) mod hub;
mod lengths;
mod memory;
mod plan;
mod reduce;
mod run;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

pub use memory::{Input, Output};

use crate::{Comm, Error, ErrorKind, NULL_RANK};

/// As the root on an intercommunicator, says that this rank is it. The rest of its group gives
/// [`NULL_RANK`], and the other group gives its rank. This is the standard ABI's value.
pub const ROOT: i32 = -4;

/// An associative operation on packed elements.
pub struct Reduction<F: ?Sized> {
    /// The bytes in one element.
    pub element: usize,
    /// Whether operands may change places. If not, they keep the order of their ranks.
    pub commutative: bool,
    /// `combine(left, right)` stores `left op right` in `right`. The two have one length, of at
    /// least one element. Each starts a whole number of elements into a buffer of the caller's or
    /// one aligned to 16 bytes.
    pub combine: F,
}

/// A reduction with any closure. A reference to a [`Reduction`] turns into one by itself.
pub type AnyReduction<'a> = Reduction<dyn Fn(&[u8], &mut [u8]) + 'a>;

type Plain = Reduction<fn(&[u8], &mut [u8])>;

/// For plans that only move bytes.
const NO_REDUCTION: Plain = Reduction { element: 1, commutative: true, combine: |_, _| {} };

/// Consecutive ranks of a collectives channel. Such a rank is called a place, to tell it from a
/// rank in one group.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Team {
    pub first: usize,
    pub size: usize,
}

impl Team {
    pub fn places(self) -> Range<usize> {
        self.first..self.first + self.size
    }
}

/// Part of a tag, so that ranks in different collectives do not take each other's messages.
#[derive(Clone, Copy)]
enum Kind {
    Barrier = 1,
    Broadcast,
    Reduce,
    Allreduce,
    Scan,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Construct,
}

const KIND_BITS: u32 = 4;
/// Tags with this bit are for calls by part of a communicator, which have no number in its sequence.
const PARTIAL: i32 = 1 << 30;
/// No message has this tag.
const UNUSED_TAG: i32 = 0;

/// The collective that a tag belongs to, and its place in the communicator's sequence, from 1.
pub(crate) fn read_tag(tag: i32) -> (&'static str, Option<u32>) {
    const NAMES: [(Kind, &str); 9] = [
        (Kind::Barrier, "barrier"),
        (Kind::Broadcast, "broadcast"),
        (Kind::Reduce, "reduce"),
        (Kind::Allreduce, "allreduce"),
        (Kind::Scan, "scan"),
        (Kind::Gather, "gather"),
        (Kind::Scatter, "scatter"),
        (Kind::Allgather, "allgather"),
        (Kind::Alltoall, "alltoall"),
    ];
    let is_whole = tag & PARTIAL == 0;
    let named = NAMES.iter().find(|&&(kind, _)| is_whole && kind as i32 == tag % (1 << KIND_BITS));
    (
        named.map_or("making a communicator", |&(_, name)| name),
        is_whole.then_some((tag as u32 >> KIND_BITS) + 1),
    )
}

/// Our part in a collective that has a root.
#[derive(Clone, Copy)]
enum Role {
    /// This is an intracommunicator, and the root has this rank.
    Within(usize),
    /// We are the root, and serve the other group.
    Root(Team),
    /// The root is in the other group, at this place.
    Across(usize),
    /// Another rank of our group is the root.
    Idle,
}

impl Comm {
    /// The tag of the next collective. No other within 2^26 of it has the same.
    #[inline(always)]
    fn next_tag(&self, kind: Kind) -> i32 {
        // Collectives start one at a time, so this needs no atomic addition.
        let number = self.sequence.load(Relaxed);
        self.sequence.store(number.wrapping_add(1), Relaxed);
        (number << KIND_BITS | kind as u32) as i32 & (PARTIAL - 1)
    }

    #[inline]
    fn seat(&self) -> plan::Seat {
        plan::Seat { team: self.local, rank: self.rank() as usize }
    }

    /// Our seat among the members of both groups.
    #[inline]
    fn seat_among_all(&self) -> plan::Seat {
        let team = Team { first: 0, size: self.collectives.routes().len() };
        plan::Seat { team, rank: self.collectives.rank() as usize }
    }

    /// The ranks whose data we get: the other group, if there is one.
    fn partners(&self) -> Team {
        self.remote.unwrap_or(self.local)
    }

    #[inline]
    fn role(&self, root: i32) -> Result<Role, Error> {
        let size = self.partners().size;
        match self.remote {
            None if (root as usize) < size => Ok(Role::Within(root as usize)),
            Some(remote) if (root as usize) < size => Ok(Role::Across(remote.first + root as usize)),
            Some(remote) if root == ROOT => Ok(Role::Root(remote)),
            Some(_) if root == NULL_RANK => Ok(Role::Idle),
            _ => Err(Error::new(
                ErrorKind::InvalidRank,
                format!("the root, rank {root}, is not in a communicator of size {size}"),
            )),
        }
    }
}

#[cold]
fn invalid(name: &str, what: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{name}: {what}"))
}

#[cold]
fn not_in_place(name: &str) -> Error {
    invalid(
        name,
        format_args!("only a rank that both gives and gets data in its own group can work in place"),
    )
}

/// The length of each of the `count` blocks in `len` bytes.
fn block_len(name: &str, len: usize, count: usize) -> Result<usize, Error> {
    if len.is_multiple_of(count) {
        return Ok(len / count);
    }
    Err(invalid(name, format_args!("{len} bytes do not divide evenly among {count} ranks")))
}

fn require_blocks(name: &str, count: usize, team: Team) -> Result<(), Error> {
    if count == team.size {
        return Ok(());
    }
    Err(invalid(name, format_args!("{} ranks need a block each, and there are {count}", team.size)))
}
