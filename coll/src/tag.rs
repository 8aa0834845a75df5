//! The tags of the collectives' messages: a number in the communicator's sequence, three marks, and a topic.

use rankwire_p2p::Label;

use crate::kind::Kind;

/// Part of a tag, so that ranks in different collectives do not take each other's messages.
#[derive(Clone, Copy)]
pub enum Topic {
    Barrier = 1,
    Broadcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Neighbors,
    File,
    /// What goes before a collective, whichever that is.
    Preface,
    Construct,
}

const NAMES: [&str; Topic::Preface as usize] = [
    "barrier",
    "broadcast",
    "reduce",
    "allreduce",
    "reduce_scatter",
    "scan",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
    "neighbour exchange",
    "exchange of a file's data",
    "the start of a collective",
];

impl From<Kind> for Topic {
    #[inline(always)]
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Barrier => Self::Barrier,
            Kind::Broadcast => Self::Broadcast,
            Kind::Reduce => Self::Reduce,
            Kind::Allreduce => Self::Allreduce,
            Kind::ReduceScatter | Kind::ReduceScatterBlock => Self::ReduceScatter,
            Kind::Scan | Kind::Exscan => Self::Scan,
            Kind::Gather | Kind::Gatherv => Self::Gather,
            Kind::Scatter | Kind::Scatterv => Self::Scatter,
            Kind::Allgather | Kind::Allgatherv => Self::Allgather,
            Kind::Alltoall | Kind::Alltoallv => Self::Alltoall,
            _ => Self::Neighbors,
        }
    }
}

const TOPIC: i32 = 0xf;
/// Marks the message that wakes a rank which sleeps on a slot.
pub const WAKE: i32 = 1 << 4;
/// Marks a persistent collective, which keeps its number while the sequence wraps.
pub const PERSISTENT: i32 = 1 << 5;
/// Marks a non-blocking collective. Those have a sequence of their own.
pub const NON_BLOCKING: i32 = 1 << 6;
const NUMBER_SHIFT: u32 = 7;
/// Tags with this bit are for calls by part of a communicator, which have no number in its sequence.
pub const PARTIAL: i32 = 1 << 30;
/// No message has this tag.
pub const UNUSED_TAG: i32 = 0;

/// No other collective within 2^23 of this one has the same tag.
#[inline(always)]
pub fn tag(number: u32, topic: Topic) -> i32 {
    (number << NUMBER_SHIFT | topic as u32) as i32 & (PARTIAL - 1)
}

/// A tag for the exchanges of a file, on a channel of their own. Reports name it so.
pub const fn file_tag(step: u32) -> i32 {
    (step << NUMBER_SHIFT | Topic::File as u32) as i32
}

pub fn preface(tag: i32) -> i32 {
    tag & !TOPIC | Topic::Preface as i32
}

/// Whether `tag` is that of an earlier collective than `other`.
pub fn is_before(tag: i32, other: i32) -> bool {
    ((tag >> NUMBER_SHIFT) - (other >> NUMBER_SHIFT)) << (NUMBER_SHIFT + 2) < 0
}

pub fn name(tag: i32) -> &'static str {
    let known = NAMES.get(((tag & TOPIC) - 1) as usize).filter(|_| tag & PARTIAL == 0);
    known.copied().unwrap_or("making a communicator")
}

pub fn number(tag: i32) -> u32 {
    (tag as u32 >> NUMBER_SHIFT) + 1
}

/// The collective that a tag belongs to, and its place among the communicator's blocking ones, from 1.
pub fn read_tag(tag: i32) -> Label {
    let is_numbered = tag & (PARTIAL | NON_BLOCKING) == 0 && tag & TOPIC != Topic::File as i32;
    Label::Collective { name: name(tag).into(), number: is_numbered.then(|| number(tag)) }
}
