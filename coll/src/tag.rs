//! The tags of the collectives' messages.

use rankwire_p2p::Label;

/// Part of a tag, so that ranks in different collectives do not take each other's messages.
#[derive(Clone, Copy)]
pub enum Kind {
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

pub const KIND_BITS: u32 = 4;
/// Tags with this bit are for calls by part of a communicator, which have no number in its sequence.
pub const PARTIAL: i32 = 1 << 30;
/// No message has this tag.
pub const UNUSED_TAG: i32 = 0;

/// The collective that a tag belongs to, and its place in the communicator's sequence, from 1.
pub fn read_tag(tag: i32) -> Label {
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
    let name = named.map_or("making a communicator", |&(_, name)| name).into();
    Label::Collective { name, number: is_whole.then_some((tag as u32 >> KIND_BITS) + 1) }
}
