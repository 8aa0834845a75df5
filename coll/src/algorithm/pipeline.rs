//! A broadcast down a binary tree. Cut into segments, it keeps all levels busy, and no rank sends more than twice.

use crate::builder::Builder;
use crate::schedule::Span;
use crate::site::Seat;

pub fn broadcast(builder: &mut Builder<'_>, seat: Seat<'_>, root: usize, data: Span) {
    let (node, place) =
        ((seat.rank + seat.size - root) % seat.size, |node| seat.place((node + root) % seat.size));
    if node != 0 {
        builder.take(place((node - 1) / 2), data);
    }
    (2 * node + 1..seat.size.min(2 * node + 3)).for_each(|child| builder.send(place(child), data));
}
