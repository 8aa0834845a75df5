//! Bruck's algorithms, which take log p rounds for any number of ranks.

use std::ops::Range;

use super::distances;
use crate::builder::Builder;
use crate::schedule::Span;
use crate::site::Seat;

/// An all-gather on blocks that stay where they belong: a run of them that wraps around goes as two messages.
pub fn allgather(builder: &mut Builder<'_>, seat: Seat<'_>, bytes: impl Fn(Range<usize>) -> Span) {
    let size = seat.size;
    for distance in distances(size) {
        let runs = |first: usize| {
            let end = first + distance.min(size - distance);
            [first..end.min(size), 0..end.saturating_sub(size)].into_iter().filter(|ranks| !ranks.is_empty())
        };
        let (after, before) = seat.around(distance);
        runs(seat.rank).for_each(|ranks| builder.send(seat.place(before), bytes(ranks)));
        runs(after).for_each(|ranks| builder.receive(seat.place(after), bytes(ranks)));
        builder.wait();
    }
}

/// An all-to-all of equal blocks. One that must go `i` ranks on moves by each bit of `i`.
pub fn alltoall(builder: &mut Builder<'_>, seat: Seat<'_>, given: Span, wanted: Span) {
    let (size, len) = (seat.size, wanted.len / seat.size);
    let [blocks, sent, received] = [size, size / 2, size / 2].map(|count| builder.temporary(count * len));
    builder.copy(given.blocks(seat.rank..size, len), blocks.blocks(0..size - seat.rank, len));
    builder.copy(given.blocks(0..seat.rank, len), blocks.blocks(size - seat.rank..size, len));
    for distance in distances(size) {
        // Each run of blocks that moves, and its place in the message.
        let runs = (distance..size).step_by(2 * distance).enumerate().map(|(index, first)| {
            let count = distance.min(size - first);
            (blocks.blocks(first..first + count, len), index * distance..index * distance + count)
        });
        let (count, (after, before)) =
            (runs.clone().next_back().map_or(0, |(_, at)| at.end), seat.around(distance));
        runs.clone().for_each(|(run, at)| builder.copy(run, sent.blocks(at, len)));
        builder.send(seat.place(after), sent.blocks(0..count, len));
        builder.receive(seat.place(before), received.blocks(0..count, len));
        builder.wait();
        runs.for_each(|(run, at)| builder.copy(received.blocks(at, len), run));
    }
    for (distance, from) in (0..size).map(|distance| (distance, seat.around(distance).1)) {
        builder.copy(blocks.blocks(distance..distance + 1, len), wanted.blocks(from..from + 1, len));
    }
}
