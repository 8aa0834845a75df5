//! An all-gather that passes each block around a ring, and so needs two links.

use crate::builder::Builder;
use crate::schedule::Span;
use crate::site::Seat;

pub fn allgather(builder: &mut Builder<'_>, seat: Seat<'_>, block: impl Fn(usize) -> Span) {
    for round in 1..seat.size {
        let (after, before) = seat.around(1);
        builder.send(seat.place(after), block(seat.around(round - 1).1));
        builder.receive(seat.place(before), block(seat.around(round).1));
        builder.wait();
    }
}
