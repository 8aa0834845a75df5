//! Scans by recursive doubling.

use super::distances;
use crate::builder::Builder;
use crate::schedule::{Side, Span};
use crate::site::Seat;

/// Gives the span that holds the reduction of the ranks up to ours.
fn running(builder: &mut Builder<'_>, seat: Seat<'_>, mut own: Span) -> Span {
    let mut spare = [None; 2];
    for (round, distance) in distances(seat.size).enumerate() {
        if seat.rank + distance < seat.size {
            builder.send(seat.place(seat.rank + distance), own);
        }
        if let Some(below) = seat.rank.checked_sub(distance) {
            let target = *spare[round % 2].get_or_insert_with(|| builder.temporary(own.len));
            builder.combine(seat.place(below), Side::Left, own, target);
            own = target;
        }
        builder.wait();
    }
    own
}

pub fn inclusive(builder: &mut Builder<'_>, seat: Seat<'_>, operand: Span, result: Span) {
    let own = running(builder, seat, operand);
    builder.copy(own, result);
}

/// Rank 0's `result` is not used.
pub fn exclusive(builder: &mut Builder<'_>, seat: Seat<'_>, operand: Span, result: Span) {
    // The last rank's operand is in no result.
    let size = seat.size - 1;
    if seat.rank < size {
        let own = running(builder, seat.below(size), operand);
        builder.send(seat.place(seat.rank + 1), own);
    }
    if seat.rank != 0 {
        builder.take(seat.place(seat.rank - 1), result);
    }
}
