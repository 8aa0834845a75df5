//! The library's own small collectives. They go as messages among any ranks, with any tag, and are not cached.

use rankwire_p2p::{Buffer, Call, Channel, Error};

use crate::algorithm::{bruck, doubling};
use crate::builder::Builder;
use crate::reduction::{LARGEST, VOTE};
use crate::run::{Run, Work};
use crate::schedule::{Area, Schedule, Span};
use crate::site::Seat;

/// An all-reduce of a vote in place.
pub fn voting(seat: Seat<'_>) -> Schedule {
    let (mut builder, vote) = (Builder::new(VOTE, &[]), Span { area: Area::Recv(0), start: 0, len: VOTE });
    doubling::allreduce(&mut builder, seat, vote, vote);
    builder.finish()
}

#[derive(Clone, Copy)]
pub struct Errand<'a> {
    pub channel: &'a Channel,
    pub tag: i32,
    pub call: &'a Call,
}

impl Errand<'_> {
    /// The largest of the ranks' votes.
    pub fn largest(self, seat: Seat<'_>, vote: u32) -> Result<u32, Error> {
        let mut vote = vote.to_be_bytes();
        // SAFETY: the schedule is for one vote.
        unsafe { self.run(&voting(seat), &mut vote) }.map(|()| u32::from_be_bytes(vote))
    }

    /// Every rank's `ours`.
    pub fn swap<const N: usize>(self, seat: Seat<'_>, ours: [u8; N]) -> Result<Vec<[u8; N]>, Error> {
        let (mut builder, mut all) = (Builder::new(1, &[]), vec![ours; seat.size]);
        let span = Span { area: Area::Recv(0), start: 0, len: seat.size * N };
        bruck::allgather(&mut builder, seat, |ranks| span.blocks(ranks, N));
        // SAFETY: the schedule is for this many bytes.
        unsafe { self.run(&builder.finish(), all.as_flattened_mut()) }.map(|()| all)
    }

    /// # Safety
    /// The schedule was made for `data` as its only buffer, and uses no slots.
    unsafe fn run(self, schedule: &Schedule, data: &mut [u8]) -> Result<(), Error> {
        let (Self { channel, tag, call }, recv) = (self, &[Buffer::of_mut(data)]);
        let work =
            Work { schedule, channel, turns: None, send: &[], recv, reduction: &LARGEST, name: call.name };
        // SAFETY: the caller's promise.
        unsafe { Run::new(&work, tag, 0).block(&work, call, &mut None) }
    }
}
