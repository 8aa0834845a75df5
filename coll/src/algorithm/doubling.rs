//! Recursive doubling: the two halves of a run swap their results, and both combine them in the same order.

use super::fold::{halves, path};
use crate::builder::Builder;
use crate::schedule::{Side, Span};
use crate::site::Seat;

/// With empty spans it is a barrier.
pub fn allreduce(builder: &mut Builder<'_>, seat: Seat<'_>, mut own: Span, result: Span) {
    let runs = path(seat.size, seat.rank, 1);
    builder.scoped(|builder| {
        // A round must not write what it sends.
        if own == result && runs.len() == 1 {
            own = builder.temporary(result.len);
            builder.copy(result, own);
        }
        let mut spare = [None; 2];
        for (depth, ranks) in runs.iter().enumerate().rev() {
            let [left, right] = halves(ranks);
            // Where the left half is longer, the last rank of the right one serves two.
            let (partner, side) = if left.contains(&seat.rank) {
                let across = seat.rank + left.len();
                if across < right.end {
                    builder.send(seat.place(across), own);
                }
                (across.min(right.end - 1), Side::Right)
            } else {
                let across = seat.rank - left.len();
                let last = if seat.rank + 1 == right.end { left.end - 1 } else { across };
                (across..=last).for_each(|to| builder.send(seat.place(to), own));
                (across, Side::Left)
            };
            let target = match depth {
                0 => result,
                _ => *spare[depth % 2].get_or_insert_with(|| builder.temporary(result.len)),
            };
            builder.combine(seat.place(partner), side, own, target);
            builder.wait();
            own = target;
        }
        builder.copy(own, result);
    });
}
