//! Rabenseifner's all-reduce: recursive halving, and then doubling. No rank sends much more than twice its operand.

use std::ops::Range;

use super::fold::halves;
use crate::builder::Builder;
use crate::schedule::{Side, Span};
use crate::site::Seat;

pub fn allreduce(builder: &mut Builder<'_>, seat: Seat<'_>, mut own: Span, result: Span) {
    // After this many halvings, runs of one or two ranks are left. They are the corners of a hypercube.
    let levels = seat.size.ilog2();
    let ranks_at = |corner: usize| -> Range<usize> {
        (0..levels).rev().fold(0..seat.size, |ranks, bit| halves(&ranks)[corner >> bit & 1].clone())
    };
    let corner = (0..levels).rev().fold(0, |corner, bit| {
        if ranks_at(corner | 1 << bit).start <= seat.rank { corner | 1 << bit } else { corner }
    });
    let pair = ranks_at(corner);
    if seat.rank != pair.start {
        builder.send(seat.place(pair.start), own);
        builder.wait();
        return builder.take(seat.place(pair.start), result);
    }
    let second = (pair.len() == 2).then(|| seat.place(pair.start + 1));
    if let Some(second) = second {
        builder.combine(second, Side::Right, own, result);
        own = result;
    }

    let (element, mut rounds) = (builder.element, Vec::new());
    let mut elements = 0..result.len / element;
    for bit in 0..levels {
        let (partner, [low, high]) = (seat.place(ranks_at(corner ^ 1 << bit).start), halves(&elements));
        let (kept, given, side) =
            if corner >> bit & 1 == 0 { (low, high, Side::Right) } else { (high, low, Side::Left) };
        let target = result.blocks(kept.clone(), element);
        builder.send(partner, own.blocks(given.clone(), element));
        builder.combine(partner, side, own.blocks(kept.clone(), element), target);
        builder.wait();
        rounds.push((partner, target, result.blocks(given, element)));
        (elements, own) = (kept, result);
    }
    builder.copy(own, result);
    for (partner, kept, given) in rounds.into_iter().rev() {
        builder.send(partner, kept);
        builder.receive(partner, given);
        builder.wait();
    }
    second.into_iter().for_each(|second| builder.send(second, result));
    builder.wait();
}
