//! What the table's choices cost.

use super::job::Job;
use super::machine::{self, Rank};
use crate::kind::Kind::{self, *};
use crate::reduction::NO_REDUCTION;
use crate::schedule::Step;

const MIB: usize = 1 << 20;

fn on_hosts(size: usize, width: usize) -> Vec<u32> {
    (0..size).map(|rank| (rank / width) as u32).collect()
}

#[test]
fn no_rank_takes_more_than_8_mib() {
    let kinds = [
        Broadcast,
        Reduce,
        Allreduce,
        ReduceScatterBlock,
        Scan,
        Exscan,
        Gather,
        Scatter,
        Allgatherv,
        Alltoall,
    ];
    for (size, width) in [(2, 2), (2, 1), (8, 8), (8, 4), (70, 70), (70, 1), (300, 20)] {
        for (kind, len) in
            kinds.into_iter().flat_map(|kind| [8, 2048, 16 << 10, MIB, 512 * MIB].map(|len| (kind, len)))
        {
            for (has_slots, in_place) in [(false, false), (true, true)] {
                let mut job = Job::new(kind, on_hosts(size, width), len / 8, 8);
                (job.outline.has_slots, job.in_place) = (has_slots, in_place);
                for schedule in [0, size - 1].map(|rank| job.schedule(rank)) {
                    let taken = schedule.scratch + size_of_val(&schedule.steps[..]);
                    assert!(
                        taken <= 8 * MIB,
                        "{kind:?} of {len} bytes on {size} ranks, {width} a host, takes {taken}"
                    );
                }
            }
        }
    }
}

#[test]
fn an_uneven_all_to_all_sends_no_empty_block() {
    let job = Job::new(Alltoallv, on_hosts(9, 1), 3, 8);
    let receivers = job.schedule(0).steps.into_iter().filter_map(|step| match step {
        Step::Send { to, .. } => Some(to.place as usize),
        _ => None,
    });
    assert!(receivers.eq((1..9).filter(|&to| job.block(0, to) != 0)) && job.block(0, 2) == 0);
}

/// A row of the table in docs/collectives.md.
fn row(name: &str, kind: Kind, len: usize) -> String {
    const WIDTH: usize = 100;
    let job = Job::new(kind, on_hosts(10_000, WIDTH), len / 8, 8);
    let rank = |rank| {
        let mut schedule = job.schedule(rank);
        if !schedule.steps.iter().any(|step| matches!(step, Step::Repeat { .. })) {
            schedule.steps =
                schedule.steps.iter().filter(|step| !matches!(step, Step::Copy { .. })).copied().collect();
        }
        Rank::new(schedule, None)
    };
    let mut ranks: Vec<_> = (0..job.size()).map(rank).collect();
    machine::run(&mut ranks, &NO_REDUCTION, &mut fastrand::Rng::with_seed(1));
    let most = |figure: fn(&Rank) -> usize| ranks.iter().map(figure).max().unwrap();
    let from_host = |(host, mates): (usize, &[Rank])| {
        let sent = mates.iter().flat_map(|rank| &rank.sent).filter(|(to, _)| *to as usize / WIDTH != host);
        sent.fold((0, 0), |(count, bytes), (_, len)| (count + 1, bytes + len))
    };
    let hosts: Vec<(usize, usize)> = ranks.chunks(WIDTH).enumerate().map(from_host).collect();
    let (messages, bytes) =
        (hosts.iter().map(|it| it.0).max().unwrap(), hosts.iter().map(|it| it.1).max().unwrap());
    let (rounds, scratch) = (most(|rank| rank.rounds), most(|rank| rank.schedule.scratch));
    format!("| {name} | {rounds} | {messages} | {} | {} |", shown(bytes), shown(scratch))
}

fn shown(bytes: usize) -> String {
    match bytes {
        0..1024 => format!("{bytes} B"),
        1024..MIB => format!("{:.0} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / MIB as f64),
    }
}

#[test]
#[ignore = "it needs an optimised build; .ci/long/collectives runs it"]
fn the_documented_costs_at_10_000_ranks_are_right() {
    let rows = [
        row("Barrier", Barrier, 0),
        row("Broadcast, 8 B", Broadcast, 8),
        row("Broadcast, 4 MiB", Broadcast, 4 * MIB),
        row("Reduce, 8 B", Reduce, 8),
        row("All-reduce, 8 B", Allreduce, 8),
        row("All-reduce, 1 MiB", Allreduce, MIB),
        row("Reduce-scatter, 8 B blocks", ReduceScatterBlock, 8),
        row("Scan, 8 B", Scan, 8),
        row("Gather, 8 B blocks", Gather, 8),
        row("All-gather, 8 B blocks", Allgather, 8),
        row("All-to-all, 8 B blocks", Alltoall, 8),
    ];
    let (table, page) = (rows.join("\n"), concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/collectives.md"));
    assert!(std::fs::read_to_string(page).unwrap().contains(&table), "the table is now\n{table}");
}
