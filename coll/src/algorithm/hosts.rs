//! Compositions: inside each host, between one leader of each, and inside again.

use std::ops::Range;

use super::tree::Tree;
use super::{bruck, direct, doubling, halving, pipeline};
use crate::builder::Builder;
use crate::schedule::Span;
use crate::site::{Hosts, Seat};

pub struct Layers<'a> {
    hosts: &'a Hosts,
    /// The ranks of our host, under its leader.
    inside: Tree<'a>,
    leaders: Vec<usize>,
    /// Our host, and the root's.
    host: usize,
    top: usize,
    is_large: bool,
}

impl<'a> Layers<'a> {
    /// `levels` is that of the trees inside hosts.
    pub fn new(hosts: &'a Hosts, rank: usize, root: usize, levels: u32, is_large: bool) -> Self {
        let (leaders, host) = (hosts.leaders(root), hosts.of(rank));
        let inside = Tree { seat: hosts.seat(rank), root: hosts.seat(leaders[host]).rank, levels };
        Self { hosts, inside, leaders, host, top: hosts.of(root), is_large }
    }

    /// Our seat among the leaders, if we are one.
    fn between(&self) -> Option<Seat<'_>> {
        (self.inside.seat.rank == self.inside.root).then(|| Seat::among(&self.leaders, self.host))
    }

    pub fn broadcast(&self, builder: &mut Builder<'_>, data: Span) {
        match self.between() {
            Some(seat) if self.is_large => pipeline::broadcast(builder, seat, self.top, data),
            Some(seat) => Tree { seat, root: self.top, levels: 1 }.broadcast(builder, data),
            None => {}
        }
        self.inside.broadcast(builder, data);
    }

    fn reduce_inside(&self, builder: &mut Builder<'_>, operand: Span, result: Span) {
        if self.is_large {
            direct::by_blocks(builder, self.inside.seat, Some(self.inside.root), operand, result);
        } else {
            self.inside.reduce(builder, operand, result);
        }
    }

    /// Only the root's `result` is used.
    pub fn reduce(&self, builder: &mut Builder<'_>, operand: Span, result: Span) {
        let partial = self.between().map_or(Span::EMPTY, |_| builder.temporary(operand.len));
        self.reduce_inside(builder, operand, partial);
        if let Some(seat) = self.between() {
            Tree { seat, root: self.top, levels: 1 }.reduce(builder, partial, result);
        }
    }

    pub fn allreduce(&self, builder: &mut Builder<'_>, operand: Span, result: Span) {
        self.reduce_inside(builder, operand, result);
        match self.between() {
            Some(seat) if self.is_large => halving::allreduce(builder, seat, result, result),
            Some(seat) => doubling::allreduce(builder, seat, result, result),
            None => {}
        }
        self.inside.broadcast(builder, result);
    }

    /// For hosts that each have a run of ranks.
    pub fn allgather(&self, builder: &mut Builder<'_>, size: usize, bytes: impl Fn(Range<usize>) -> Span) {
        let first = |host: usize| self.leaders.get(host).copied().unwrap_or(size);
        self.inside
            .ascend(builder, |mates| bytes(first(self.host) + mates.start..first(self.host) + mates.end));
        if let Some(seat) = self.between() {
            bruck::allgather(builder, seat, |hosts| bytes(first(hosts.start)..first(hosts.end)));
        }
        self.inside.broadcast(builder, bytes(0..size));
    }

    /// For equal blocks of `len` bytes. Two leaders swap all that their hosts have for each other.
    pub fn alltoall(&self, builder: &mut Builder<'_>, given: Span, wanted: Span, len: usize) {
        let mates = self.inside.seat;
        let Some(seat) = self.between() else {
            builder.send(self.leaders[self.host], given);
            builder.wait();
            return builder.take(self.leaders[self.host], wanted);
        };
        let members = self.hosts.members();
        let mut rows: Vec<_> = (0..mates.size)
            .map(|mate| if mate == 0 { given } else { builder.temporary(given.len) })
            .collect();
        (1..mates.size).for_each(|mate| builder.receive(mates.place(mate), rows[mate]));
        builder.wait();

        let block = |all: Span, index: usize| all.blocks(index..index + 1, len);
        let mut parcels =
            || Vec::from_iter(members.iter().map(|them| builder.temporary(mates.size * them.len() * len)));
        let (outgoing, mut incoming) = (parcels(), parcels());
        incoming[self.host] = outgoing[self.host];
        for (them, &parcel) in members.iter().zip(&outgoing) {
            let blocks = rows.iter().flat_map(|&row| them.iter().map(move |&to| block(row, to)));
            blocks.enumerate().for_each(|(index, from)| builder.copy(from, block(parcel, index)));
        }
        direct::exchange(builder, seat, |host| Some(outgoing[host]), |host| Some(incoming[host]));

        rows[0] = wanted;
        for (mate, &row) in rows.iter().enumerate().rev() {
            for (them, &parcel) in members.iter().zip(&incoming) {
                for (index, &from) in them.iter().enumerate() {
                    builder.copy(block(parcel, index * mates.size + mate), block(row, from));
                }
            }
            if mate != 0 {
                builder.send(mates.place(mate), row);
            }
        }
    }
}
