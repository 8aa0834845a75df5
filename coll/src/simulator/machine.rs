//! Ranks that take their steps in a random order. A send ends only at its match, and its bytes are read then, so a
//! schedule that leans on buffering or reuses memory too soon shows it.

use std::collections::{BTreeMap, VecDeque};

use rankwire_p2p::Buffer;

use crate::memory::{Part, Scratch};
use crate::reduction::AnyReduction;
use crate::schedule::{Area, Schedule, Side, Span, Step, Then, Way};
use crate::slots::DEPTH;

pub struct Rank {
    pub schedule: Schedule,
    /// Its `send` and `recv` buffers, unless only costs are counted.
    buffers: Option<[Vec<Buffer>; 2]>,
    scratch: Scratch,
    next: usize,
    passes: usize,
    shift: usize,
    /// Its transfers that have no match yet, and whether the receive at `next` has none.
    open: usize,
    is_receiving: Option<bool>,
    /// The longest chain of messages that has led to it.
    pub rounds: usize,
    /// A bit for each other rank below 128 at which such a chain has begun.
    pub heard: u128,
    /// The place and the length of each message that it has sent.
    pub sent: Vec<(u32, usize)>,
}

impl Rank {
    pub fn new(schedule: Schedule, buffers: Option<[Vec<Buffer>; 2]>) -> Self {
        let mut scratch = Scratch::default();
        scratch.reserve(buffers.as_ref().map_or(0, |_| schedule.scratch)).unwrap();
        let (next, passes, shift, open, is_receiving, rounds, heard, sent) = Default::default();
        Self { schedule, buffers, scratch, next, passes, shift, open, is_receiving, rounds, heard, sent }
    }

    fn shifted(&self, span: Span) -> Span {
        Span { start: span.start + if span.area == Area::Scratch { 0 } else { self.shift }, ..span }
    }

    /// Checks that a span which has been shifted lies in its area.
    fn buffer(&mut self, Span { area, start, len }: Span) -> Buffer {
        let Some([send, recv]) = self.buffers.as_ref().filter(|_| len != 0) else { return Buffer::EMPTY };
        let whole = match area {
            Area::Send(index) => send[index as usize].clone(),
            Area::Recv(index) => recv[index as usize].clone(),
            Area::Scratch => Buffer::contiguous(self.scratch.start(), self.schedule.scratch),
        };
        assert!(start + len <= whole.len);
        Part::of(&whole, start, len).buffer()
    }

    fn reduce(&mut self, spans: [Span; 3], reduction: &AnyReduction<'_>) {
        let buffers = spans.map(|span| self.buffer(self.shifted(span)));
        let [left, right, result] = buffers.each_ref().map(|buffer| Part::of(buffer, 0, buffer.len));
        assert!(left.len == result.len && right.len == result.len && !matches!(spans[2].area, Area::Send(_)));
        if result.len != 0 {
            // SAFETY: the spans were checked, and nothing else runs.
            unsafe { result.reduce(left, right, reduction) }.unwrap();
        }
    }
}

fn bit(rank: usize) -> u128 {
    1u128.checked_shl(rank as u32).unwrap_or(0)
}

fn copy(from: &Buffer, to: &Buffer) {
    assert_eq!(from.len, to.len);
    // SAFETY: both come from spans that were checked, and nothing else runs.
    unsafe { Part::of(from, 0, from.len).copy_to(Part::of(to, 0, to.len)) }
}

/// Half of a transfer.
struct End {
    span: Span,
    way: Way,
    /// What a send adds to its receiver's.
    rounds: usize,
    heard: u128,
    /// Whether a receive holds its rank up.
    blocks: bool,
}

#[derive(Default)]
struct Link {
    sends: VecDeque<End>,
    receives: VecDeque<End>,
}

struct Machine<'a> {
    ranks: &'a mut [Rank],
    links: BTreeMap<(usize, usize), Link>,
    runnable: Vec<usize>,
}

/// Panics if the ranks get stuck.
pub fn run(ranks: &mut [Rank], reduction: &AnyReduction<'_>, random: &mut fastrand::Rng) {
    let mut machine = Machine { runnable: (0..ranks.len()).collect(), ranks, links: BTreeMap::new() };
    while !machine.runnable.is_empty() {
        let rank = machine.runnable.swap_remove(random.usize(..machine.runnable.len()));
        while machine.step(rank, reduction) {}
    }
    let is_stuck = |rank: &Rank| rank.next < rank.schedule.steps.len() || rank.open != 0;
    assert_eq!(ranks.iter().position(is_stuck), None, "a rank is stuck");
}

impl Machine<'_> {
    /// Takes one step, unless it has to wait.
    fn step(&mut self, me: usize, reduction: &AnyReduction<'_>) -> bool {
        let rank = &mut self.ranks[me];
        let Some(&step) = rank.schedule.steps.get(rank.next) else { return false };
        match step {
            Step::Send { to, data, .. } => {
                let sends = &mut self.links.entry((me, to.place as usize)).or_default().sends;
                assert!(sends.iter().filter(|end| matches!(end.way, Way::Slot(_))).count() < DEPTH as usize);
                sends.push_back(End {
                    span: rank.shifted(data),
                    way: to.way,
                    rounds: rank.rounds + 1,
                    heard: rank.heard | bit(me),
                    blocks: false,
                });
                rank.sent.push((to.place, data.len));
                rank.open += 1;
                self.transfer(me, to.place as usize);
            }
            Step::Receive { from, data, then } => match rank.is_receiving {
                None => {
                    assert!(!matches!(data.area, Area::Send(_)));
                    let blocks = then != Then::GoOn || matches!(from.way, Way::Slot(_));
                    let end = End { span: rank.shifted(data), way: from.way, rounds: 0, heard: 0, blocks };
                    self.links.entry((from.place as usize, me)).or_default().receives.push_back(end);
                    (rank.open, rank.is_receiving) = (rank.open + 1, Some(blocks));
                    self.transfer(from.place as usize, me);
                    return true;
                }
                Some(true) => return false,
                Some(false) => {
                    rank.is_receiving = None;
                    if let Then::Combine { side, ours, result } = then {
                        rank.reduce(
                            if side == Side::Left { [data, ours, result] } else { [ours, data, result] },
                            reduction,
                        );
                    }
                }
            },
            Step::Wait | Step::Verdict if rank.open != 0 => return false,
            Step::Wait | Step::Verdict | Step::Note(_) => {}
            Step::Copy { from, to } => {
                assert!(!matches!(to.area, Area::Send(_)));
                copy(&rank.buffer(rank.shifted(from)), &rank.buffer(rank.shifted(to)));
            }
            Step::Reduce { left, right, result } => rank.reduce([left, right, result], reduction),
            Step::Repeat { steps, times, stride } => {
                rank.passes = (rank.passes + 1) % times;
                rank.shift = rank.passes * stride;
                if rank.passes != 0 {
                    rank.next -= steps;
                    return true;
                }
            }
        }
        self.ranks[me].next += 1;
        true
    }

    fn transfer(&mut self, from: usize, to: usize) {
        let link = self.links.entry((from, to)).or_default();
        if link.sends.is_empty() || link.receives.is_empty() {
            return;
        }
        let (send, receive) = (link.sends.pop_front().unwrap(), link.receives.pop_front().unwrap());
        assert!(from != to && send.span.len == receive.span.len);
        assert_eq!(std::mem::discriminant(&send.way), std::mem::discriminant(&receive.way));
        copy(&self.ranks[from].buffer(send.span), &self.ranks[to].buffer(receive.span));
        self.ranks[from].open -= 1;
        let receiver = &mut self.ranks[to];
        (receiver.open, receiver.rounds) = (receiver.open - 1, receiver.rounds.max(send.rounds));
        receiver.heard |= send.heard & !bit(to);
        if receive.blocks {
            receiver.is_receiving = Some(false);
        }
        self.runnable.extend([from, to]);
    }
}
