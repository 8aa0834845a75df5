//! Seeded epochs give what a sequential model gives.
//!
//! All ranks draw the same program. In each epoch every stripe of every target belongs to one origin, or takes only
//! sums from all, so the outcome does not depend on timing.

use std::sync::Arc;

use fastrand::Rng;
use rankwire_datatype::op::Op;
use rankwire_datatype::{Datatype, Element, Scalar};
use rankwire_rma::{Action, LockKind, Operation, Spread, Update};
use rankwire_runtime::{Buffer, Error, Instance};

use crate::{CALL, Rig, WAYS, barrier, run};

const RANKS: usize = 3;
/// In elements. The longest stripe is past every transport's eager limit but tcp's.
const STRIPES: [usize; 6] = [1, 9, 40, 300, 3000, 12_000];
const ELEMENT: Element = Element::Scalar(Scalar::integer(8, false));

#[derive(Clone, Copy, PartialEq)]
enum Deed {
    Put,
    Get,
    Accumulate(Action, bool),
    Swap,
}

struct Step {
    origin: usize,
    target: usize,
    deed: Deed,
    start: usize,
    /// Past `start`, in packed order.
    places: Vec<usize>,
    datatype: Arc<Datatype>,
    /// The origin's buffers have an element at every so many.
    spacing: usize,
    operands: Vec<u64>,
    expected: u64,
    /// What is fetched: by the model, and really.
    old: Vec<u64>,
    got: Vec<u64>,
}

/// Elements of a stripe: a run, a vector, or scattered blocks in any order.
fn draw_places(rng: &mut Rng, room: usize) -> Vec<usize> {
    let (block, gap) = (rng.usize(1..4), rng.usize(1..3));
    match rng.u8(..4) {
        0 => (0..room).filter(|place| place % (block + gap) < block).collect(),
        1 => {
            let mut blocks: Vec<_> = (0..room.min(600)).step_by(3).collect();
            rng.shuffle(&mut blocks);
            blocks.into_iter().flat_map(|start| start..room.min(start + 1 + start % 3)).collect()
        }
        _ => (rng.usize(..room.div_ceil(4))..room).collect(),
    }
}

fn datatype_of(places: &[usize]) -> Arc<Datatype> {
    let element = Datatype::of(ELEMENT);
    Arc::new(Datatype::structure(places.iter().map(|&place| (8 * place as isize, 1, &element))).unwrap())
}

impl Step {
    /// Draws a step, and takes it on the model's stripe.
    fn new(
        rng: &mut Rng,
        (origin, target): (usize, usize),
        deed: Deed,
        start: usize,
        stripe: &mut [u64],
    ) -> Self {
        let (places, spacing) =
            if deed == Deed::Swap { (vec![0], 1) } else { (draw_places(rng, stripe.len()), rng.usize(1..3)) };
        let operands: Vec<_> = (0..places.len() * spacing).map(|_| rng.u64(..)).collect();
        let (expected, mut old) = (stripe[0] ^ rng.u64(..2), vec![0; operands.len()]);
        for (index, &place) in places.iter().enumerate() {
            let (value, operand) = (stripe[place], operands[index * spacing]);
            if !matches!(deed, Deed::Put | Deed::Accumulate(_, false)) {
                old[index * spacing] = value;
            }
            stripe[place] = match deed {
                Deed::Put | Deed::Accumulate(Action::Replace, _) => operand,
                Deed::Swap if value == expected => operand,
                Deed::Accumulate(Action::Combine(Op::Sum), _) => value.wrapping_add(operand),
                Deed::Accumulate(Action::Combine(Op::Max), _) => value.max(operand),
                Deed::Accumulate(Action::Combine(_), _) => value ^ operand,
                _ => value,
            };
        }
        let (datatype, got) = (datatype_of(&places), vec![0; old.len()]);
        Self { origin, target, deed, start, places, datatype, spacing, operands, expected, old, got }
    }

    fn take(&mut self, world: &Instance, rig: &Rig, has_request: bool) -> Result<(), Error> {
        let len = 8 * self.places.len();
        let spaced = Arc::new(Datatype::of(ELEMENT).vector(self.places.len(), 1, 16).unwrap());
        let layout = (self.spacing == 2).then_some(spaced as _);
        let buffer =
            |values: *mut u64| Buffer { layout: layout.clone(), ..Buffer::contiguous(values.cast(), len) };
        let (operand, result) = (buffer(self.operands.as_mut_ptr()), buffer(self.got.as_mut_ptr()));
        let operation = match self.deed {
            Deed::Put => Operation::Put(operand),
            Deed::Get => Operation::Get(result),
            Deed::Accumulate(action, fetches) => {
                let update = Update::new(action, ELEMENT).unwrap();
                Operation::Accumulate { update, operand, result: fetches.then_some(result) }
            }
            Deed::Swap => {
                Operation::CompareAndSwap { new: operand, expected: buffer(&raw mut self.expected), result }
            }
        };
        let spread = self.datatype.contiguous_at(1).map_or(Spread::Items(&self.datatype), Spread::Run);
        let access = rig.access((self.target as i32, self.start as isize), spread, len, operation);
        // SAFETY: the step stays in place until its epoch has ended.
        unsafe {
            if !has_request {
                return rig.window.access(&access, CALL);
            }
            world.worker().wait(rig.window.request(&access, CALL)?, CALL)?;
        }
        assert!(self.got == self.old, "a request ended before its result was there");
        Ok(())
    }
}

fn draw_epoch(rng: &mut Rng, model: &mut [Vec<u64>]) -> Vec<Step> {
    let mut steps = Vec::new();
    for (target, memory) in model.iter_mut().enumerate() {
        let mut start = 0;
        for len in STRIPES {
            let atomic = |rng: &mut Rng| {
                let combine = [Op::Sum, Op::Max, Op::BitXor].map(Action::Combine);
                let action = rng.choice([&combine[..], &[Action::Replace, Action::Keep]].concat()).unwrap();
                if rng.u8(..6) == 0 { Deed::Swap } else { Deed::Accumulate(action, rng.bool()) }
            };
            let owner = rng.usize(..RANKS);
            let deeds: Vec<_> = match rng.u8(..if len > 1000 { 12 } else { 4 }) {
                0 => vec![(owner, Deed::Put)],
                1 => vec![(owner, Deed::Get), (rng.usize(..RANKS), Deed::Get)],
                2 => (0..4).map(|_| (owner, atomic(rng))).collect(),
                3 => (0..RANKS)
                    .map(|origin| (origin, Deed::Accumulate(Action::Combine(Op::Sum), false)))
                    .collect(),
                _ => Vec::new(),
            };
            let stripe = &mut memory[start..start + len];
            steps.extend(
                deeds.into_iter().map(|(origin, deed)| Step::new(rng, (origin, target), deed, start, stripe)),
            );
            start += len;
        }
    }
    steps
}

fn take_epoch(
    world: &Instance,
    rig: &Rig,
    style: u8,
    steps: &mut [Step],
    rng: &mut Rng,
) -> Result<(), Error> {
    let (window, everyone) = (&rig.window, world.comm().group());
    let mut take = |only: Option<usize>| {
        let mut chosen = steps.iter_mut().filter(|step| only.is_none_or(|target| step.target == target));
        chosen.try_for_each(|step| step.take(world, rig, rng.u8(..4) == 0))
    };
    match style {
        0 => window.fence(true, CALL).and_then(|()| take(None)).and_then(|()| window.fence(false, CALL)),
        1 => {
            window.post(&everyone, true, CALL).and_then(|()| window.start(&everyone, true, CALL))?;
            take(None).and_then(|()| window.complete(CALL)).and_then(|()| window.await_origins(CALL))
        }
        2 | 3 => {
            window.lock_all(style == 2, CALL).and_then(|()| take(None))?;
            window.unlock_all(CALL).and_then(|()| barrier(world))
        }
        _ => {
            for target in 0..RANKS {
                let kind = if (target + window.rank() as usize).is_multiple_of(2) {
                    LockKind::Shared
                } else {
                    LockKind::Exclusive
                };
                window.lock(target as i32, Some(kind), CALL).and_then(|()| take(Some(target)))?;
                window.unlock(target as i32, CALL)?;
            }
            barrier(world)
        }
    }
}

#[test]
fn seeded_epochs_give_what_a_sequential_model_gives() {
    let first = std::env::var("RANKWIRE_SEED").map_or(0, |seed| seed.parse().unwrap());
    for (way, seed) in WAYS.into_iter().zip(first..) {
        let len = STRIPES.iter().sum();
        run(way, (RANKS, len), |world, rig| {
            let (mut rng, mut model, rank) =
                (Rng::with_seed(seed), vec![vec![0; len]; RANKS], rig.window.rank() as usize);
            for epoch in 0..15 {
                let (mut steps, mut own_rng) = (draw_epoch(&mut rng, &mut model), rng.fork());
                steps.retain(|step| step.origin == rank);
                take_epoch(world, rig, epoch % 5, &mut steps, &mut own_rng)?;
                assert!(
                    steps.iter().all(|step| step.got == step.old),
                    "a result is wrong in epoch {epoch} of seed {seed}"
                );
                assert!(
                    (0..len).map(|index| rig.load(index)).eq(model[rank].iter().copied()),
                    "epoch {epoch} of seed {seed}"
                );
                barrier(world)?;
            }
            Ok(())
        });
    }
}
