//! An all-to-all in place, which needs room for only one more segment.

use crate::builder::Builder;
use crate::schedule::Span;
use crate::site::Seat;

pub fn alltoall(
    builder: &mut Builder<'_>,
    seat: Seat<'_>,
    segment: usize,
    block: impl Fn(usize) -> Option<Span>,
) {
    // In each round, the ranks of a pair add up to the same number.
    for partner in (0..seat.size).map(|sum| (sum + seat.size - seat.rank) % seat.size) {
        let Some(block) = block(partner).filter(|_| partner != seat.rank) else { continue };
        builder.segments(&[block.len], segment, |builder, window| {
            let (part, place) = (window.of(block), seat.place(partner));
            let copy = builder.temporary(part.len);
            builder.copy(part, copy);
            builder.send(place, copy);
            builder.receive(place, part);
        });
    }
}
