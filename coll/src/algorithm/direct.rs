//! One round, in which each block goes straight to the rank that needs it.

use std::ops::Range;

use super::fold::Fold;
use super::tree::FLAT;
use crate::builder::Builder;
use crate::schedule::Span;
use crate::site::{Seat, Team};

/// Our own block is copied while the others are on their way: a short one before the receives, which may wait for a
/// slot, and a longer one after them, as its senders wait for those.
const SHORT_COPY: usize = 32 << 10;

/// Sends each other rank its block. Each rank turns to another one first.
fn send_all(builder: &mut Builder<'_>, seat: Seat<'_>, given: impl Fn(usize) -> Option<Span>) {
    for to in (1..seat.size).map(|distance| seat.around(distance).0) {
        given(to).into_iter().for_each(|block| builder.send(seat.place(to), block));
    }
}

/// Sends each rank what is `given` for it, and receives what is `wanted` from it.
pub fn exchange(
    builder: &mut Builder<'_>,
    seat: Seat<'_>,
    given: impl Fn(usize) -> Option<Span>,
    wanted: impl Fn(usize) -> Option<Span>,
) {
    send_all(builder, seat, &given);
    let mut own = given(seat.rank).zip(wanted(seat.rank));
    if let Some((from, to)) = own.take_if(|(_, to)| to.len <= SHORT_COPY) {
        builder.copy(from, to);
    }
    for from in (1..seat.size).map(|distance| seat.around(distance).1) {
        wanted(from).into_iter().for_each(|block| builder.receive(seat.place(from), block));
    }
    own.into_iter().for_each(|(from, to)| builder.copy(from, to));
    builder.wait();
}

/// The same with the other group of an intercommunicator.
pub fn exchange_across(
    builder: &mut Builder<'_>,
    (rank, remote): (usize, Team),
    given: impl Fn(usize) -> Option<Span>,
    wanted: impl Fn(usize) -> Option<Span>,
) {
    let partners = (0..remote.size).map(|distance| (rank + distance) % remote.size);
    for to in partners.clone() {
        given(to).into_iter().for_each(|block| builder.send(remote.first + to, block));
    }
    for from in partners {
        wanted(from).into_iter().for_each(|block| builder.receive(remote.first + from, block));
    }
    builder.wait();
}

/// Each rank reduces the blocks that all have for it. `result` is our own block, or apart from all of them.
pub fn reduce_scatter(
    builder: &mut Builder<'_>,
    seat: Seat<'_>,
    given: impl Fn(usize) -> Span,
    result: Span,
) {
    send_all(builder, seat, |to| Some(given(to)));
    let sender = |ranks: &Range<usize>| seat.place(ranks.start);
    Fold { rank: seat.rank, own: given(seat.rank), sender }.write(builder, 0..seat.size, FLAT, result);
    builder.wait();
}

/// Each rank reduces everything.
pub fn allreduce(builder: &mut Builder<'_>, seat: Seat<'_>, mut operand: Span, result: Span) {
    if operand == result {
        operand = builder.temporary(result.len);
        builder.copy(result, operand);
    }
    reduce_scatter(builder, seat, |_| operand, result);
}

/// Two rounds: each rank reduces one block of the operands, and gives it to `root`, or with none to everyone.
pub fn by_blocks(
    builder: &mut Builder<'_>,
    seat: Seat<'_>,
    root: Option<usize>,
    operand: Span,
    result: Span,
) {
    let (element, elements) = (builder.element, operand.len / builder.element);
    let block = |all: Span, rank: usize| {
        all.blocks(elements * rank / seat.size..elements * (rank + 1) / seat.size, element)
    };
    let gets = |rank: usize| root.is_none_or(|root| root == rank);
    builder.scoped(|builder| {
        let len = block(operand, seat.rank).len;
        let own = if gets(seat.rank) { block(result, seat.rank) } else { builder.temporary(len) };
        reduce_scatter(builder, seat, |rank| block(operand, rank), own);
        builder.verdict();
        exchange(
            builder,
            seat,
            |to| gets(to).then_some(own),
            |from| gets(seat.rank).then(|| block(result, from)),
        );
    });
}
