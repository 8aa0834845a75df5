//! The calls of all ranks, and the messages between them.

use std::borrow::Cow;
use std::collections::HashMap;

use super::event::{Event, Message, Side};

#[derive(Default)]
pub struct Timeline {
    /// The name of each host.
    pub hosts: Vec<String>,
    /// For each rank, the index of its host.
    pub host_of: Vec<usize>,
    pub origins: HashMap<Origin, u32>,
    pub tracks: Vec<Track>,
}

/// A function, and where it was called.
pub type Origin = (Cow<'static, str>, Option<(Cow<'static, str>, u32)>);

/// One call. Its times are on its rank's clock.
pub struct Slice {
    pub origin: u32,
    pub thread: u32,
    pub start: u64,
    pub end: u64,
    /// The job ended first.
    pub unfinished: bool,
}

/// A message's end, and the index of the slice in which it lies.
pub struct End {
    pub message: Message,
    pub slice: u32,
    pub time: u64,
}

#[derive(Default)]
pub struct Track {
    pub slices: Vec<Slice>,
    pub ends: Vec<End>,
    pub last: Event,
    pub dropped: u64,
}

/// A message from a rank to a rank.
pub struct Flow<'a> {
    pub from: (u32, &'a End),
    pub to: (u32, &'a End),
}

impl Timeline {
    pub fn intern(&mut self, origin: Origin) -> u32 {
        let next = self.origins.len() as u32;
        *self.origins.entry(origin).or_insert(next)
    }

    pub fn dropped(&self) -> u64 {
        self.tracks.iter().fold(0, |sum, track| sum.saturating_add(track.dropped))
    }
}

impl Track {
    /// Puts the ends in the order in which they match, without the sends that were cancelled.
    pub fn sort_ends(&mut self) {
        self.ends.sort_by_key(|end| end.message.order);
        self.ends.dedup_by(|later, earlier| {
            let is_cancelled = later.message.order == earlier.message.order;
            if is_cancelled {
                earlier.message.side = Side::Cancelled;
            }
            is_cancelled
        });
        self.ends.retain(|end| end.message.side != Side::Cancelled);
    }
}

/// Of the messages with one envelope, the n-th that was sent meets the n-th receive that got one.
pub fn pair(tracks: &[Track]) -> Vec<Flow<'_>> {
    let ends = |side: Side| {
        let all = (0..).zip(tracks).flat_map(|(rank, track)| track.ends.iter().map(move |end| (rank, end)));
        let mut ends: Vec<(u32, &End)> = all.filter(|(_, end)| end.message.side == side).collect();
        ends.sort_by_key(envelope);
        ends
    };
    let mut receives = ends(Side::Received).into_iter().peekable();
    let meet = |from| {
        while receives.next_if(|to| envelope(to) < envelope(&from)).is_some() {}
        receives.next_if(|to| envelope(to) == envelope(&from)).map(|to| Flow { from, to })
    };
    ends(Side::Sent).into_iter().filter_map(meet).collect()
}

/// The sender, the receiver, the context and the tag.
fn envelope(&(rank, end): &(u32, &End)) -> (u32, u32, u32, i32) {
    let Message { side, peer, context, tag, .. } = end.message;
    if side == Side::Sent { (rank, peer, context, tag) } else { (peer, rank, context, tag) }
}
