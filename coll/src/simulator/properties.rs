//! Every algorithm against a plain reference.

use std::sync::Arc;

use fastrand::Rng;
use rankwire_p2p::{Buffer, Layout};

use super::job::Job;
use super::machine::{self, Rank};
use crate::kind::Kind::{self, *};
use crate::parameters::Algorithm;
use crate::reduction::Reduction;

const KINDS: [Kind; 16] = [
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    ReduceScatterBlock,
    Scan,
    Exscan,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
];
const ELEMENT: usize = 2;
const GAP: u8 = 0xee;

type Operation = fn(&[u8], &mut [u8]);

fn add(left: &[u8], right: &mut [u8]) {
    right.iter_mut().zip(left).for_each(|(right, left)| *right = right.wrapping_add(*left));
}

/// Composes maps `x -> a * x + b`, which does not commute.
fn compose(left: &[u8], right: &mut [u8]) {
    for (left, right) in left.chunks(ELEMENT).zip(right.chunks_mut(ELEMENT)) {
        right[1] = (left[0] | 1).wrapping_mul(right[1]).wrapping_add(left[1]);
        right[0] = (left[0] | 1).wrapping_mul(right[0] | 1);
    }
}

/// Every other byte.
struct Gapped;

impl Layout for Gapped {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller's promise.
        (offset..).zip(out).for_each(|(at, byte)| *byte = unsafe { *base.add(2 * at) });
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        (offset..).zip(bytes).for_each(|(at, byte)| unsafe { *base.add(2 * at) = *byte });
    }
}

/// The buffers of one side of a call, with a gap after each byte if `stride` is 2.
struct Memory {
    buffers: Vec<Vec<u8>>,
    stride: usize,
}

impl Memory {
    fn new(lens: &[usize], random: &mut Rng) -> Self {
        let stride = 1 + usize::from(random.u8(..4) == 0);
        let mut buffer =
            |len| (0..len * stride).map(|at| if at % stride == 0 { random.u8(..) } else { GAP }).collect();
        Self { buffers: lens.iter().map(|&len| buffer(len)).collect(), stride }
    }

    fn lend(&mut self) -> Vec<Buffer> {
        let layout = (self.stride == 2).then(|| Arc::new(Gapped) as Arc<dyn Layout>);
        let lend = |bytes: &mut Vec<u8>| Buffer {
            len: bytes.len() / self.stride,
            layout: layout.clone(),
            ..Buffer::of_mut(bytes)
        };
        self.buffers.iter_mut().map(lend).collect()
    }

    /// All of them, packed.
    fn read(&self) -> Vec<u8> {
        let bytes = self.buffers.concat();
        assert!(self.stride == 1 || bytes.iter().skip(1).step_by(2).all(|&byte| byte == GAP));
        bytes.into_iter().step_by(self.stride).collect()
    }
}

/// Gives what each rank had in its `send` and `recv` buffers, and then what it has in the latter.
fn simulate(job: &Job, combine: Operation, random: &mut Rng) -> (Vec<[Vec<u8>; 2]>, Vec<Vec<u8>>) {
    let shapes = (0..job.size()).map(|rank| job.shape(rank));
    let mut memory: Vec<_> =
        shapes.map(|shape| [shape.send, shape.recv].map(|lens| Memory::new(&lens, random))).collect();
    let before = memory.iter().map(|sides| sides.each_ref().map(Memory::read)).collect();
    let rank = |(rank, sides): (usize, &mut [Memory; 2])| {
        Rank::new(job.schedule(rank), Some(sides.each_mut().map(Memory::lend)))
    };
    let mut ranks: Vec<_> = memory.iter_mut().enumerate().map(rank).collect();
    machine::run(
        &mut ranks,
        &Reduction { element: ELEMENT, commutative: job.outline.commutative, combine },
        random,
    );
    assert!(
        job.outline.kind != Barrier
            || ranks.iter().all(|rank| rank.heard.count_ones() as usize == job.size() - 1)
    );
    (before, memory.iter().map(|[_, recv]| recv.read()).collect())
}

/// What a rank's `recv` buffers begin with afterwards.
fn expected(job: &Job, combine: Operation, before: &[[Vec<u8>; 2]], rank: usize) -> Vec<u8> {
    let (kind, root, all) = (job.outline.kind, job.outline.root as usize, 0..job.size());
    let sent = |from: usize, to: usize| {
        let in_place = job.works_in_place(from) && !matches!(kind, Scatter | Scatterv);
        let start = match kind {
            Gather | Gatherv | Allgather | Allgatherv if in_place => {
                (0..from).map(|it| job.block(it, from)).sum()
            }
            Reduce | Allreduce | Scan | Exscan | Gather | Gatherv | Allgather | Allgatherv => 0,
            _ => (0..to).map(|it| job.block(from, it)).sum(),
        };
        before[from][usize::from(in_place)][start..][..job.block(from, to)].to_vec()
    };
    let reduced = |ranks: std::ops::Range<usize>| {
        let fold = |left: Vec<u8>, mut right: Vec<u8>| {
            combine(&left, &mut right);
            right
        };
        ranks.map(|from| sent(from, rank)).reduce(fold).unwrap_or_else(|| before[rank][1].clone())
    };
    match kind {
        Barrier => vec![],
        Broadcast => before[root][1].clone(),
        Reduce | Gather | Gatherv if rank != root => vec![],
        Scatter | Scatterv if job.works_in_place(rank) => vec![],
        Scatter | Scatterv => sent(root, rank),
        Reduce | Allreduce | ReduceScatter | ReduceScatterBlock => reduced(all),
        Scan => reduced(0..rank + 1),
        Exscan => reduced(0..rank),
        _ => all.flat_map(|from| sent(from, rank)).collect(),
    }
}

fn random_job(kind: Kind, size: usize, random: &mut Rng) -> Job {
    let most = [1, 1, 2, 5, 200][random.usize(..5)];
    let mut hosts: Vec<_> = (0..size).map(|_| random.u32(..most)).collect();
    if random.bool() {
        hosts.sort_unstable();
    }
    let count = random.usize(..if size > 12 { 5 } else { [2, 9, 150][size % 3] });
    let mut job = Job::new(kind, hosts, count, ELEMENT);
    job.site.tuning.segment = [4, 64, 1 << 19][random.usize(..3)];
    (job.site.is_oversubscribed, job.site.is_strict, job.in_place) =
        (random.bool(), random.u8(..8) == 0, random.bool());
    (job.outline.commutative, job.outline.has_slots) = (random.bool(), random.bool());
    job.outline.root = if kind.has_root() { random.usize(..size) as i32 } else { 0 };
    job
}

#[test]
fn every_algorithm_gives_what_the_reference_does() {
    let mut random = Rng::with_seed(20);
    for (size, kind) in (1..=70).flat_map(|size| KINDS.map(|kind| (size, kind))) {
        for forced in
            Algorithm::ALL.map(Some).into_iter().chain([None]).cycle().take(if size <= 12 { 72 } else { 12 })
        {
            let mut job = random_job(kind, size, &mut random);
            if !job.with_problem(0, |problem| forced.is_none_or(|forced| problem.allows(forced))) {
                continue;
            }
            job.site.tuning.forced = forced;
            let combine = if job.outline.commutative { add } else { compose };
            let check = || {
                let (before, after) = simulate(&job, combine, &mut random);
                (0..size).all(|rank| after[rank].starts_with(&expected(&job, combine, &before, rank)))
            };
            let is_right = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check)).unwrap_or(false);
            assert!(is_right, "{forced:?} on {size} ranks, in place: {}, {:?}", job.in_place, job.shape(0));
        }
    }
}

#[test]
fn all_reductions_within_a_host_give_the_same_bits() {
    // This is neither associative nor commutative, as rounding is not.
    let combine: Operation = |left, right| {
        right
            .iter_mut()
            .zip(left)
            .for_each(|(right, left)| *right = left.wrapping_mul(3).wrapping_sub(right.wrapping_mul(5)));
    };
    for size in 1..=40 {
        let results = Algorithm::ALL.map(|forced| {
            let mut job = Job::new(Allreduce, vec![0; size], 50, ELEMENT);
            (job.site.tuning.forced, job.outline.commutative) = (Some(forced), false);
            simulate(&job, combine, &mut Rng::with_seed(size as u64)).1
        });
        assert!(results.iter().flatten().all(|result| *result == results[0][0]), "on {size} ranks");
    }
}
