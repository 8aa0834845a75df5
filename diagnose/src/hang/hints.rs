//! The lines of a report that point at the mistake.

use super::phrase::{label, peers};
use super::proof::Standing;
use super::ranks::Ranks;
use super::snapshot::{Buffering, Kind, Label, Operation, Snapshot};
use crate::text::counted;

const MOST_NEAR_MISSES: usize = 4;
/// A longer cycle is shown by its ends.
const LONGEST_CYCLE: usize = 12;

type Waiter<'a> = (u32, &'a Snapshot);

/// The hints about the ranks in `waiting`.
pub(super) fn all(standings: &[Standing], waiting: &Ranks) -> Vec<String> {
    let seen = |rank: u32| Some((rank, standings.get(rank as usize)?.snapshot()?));
    let waiters: Vec<Waiter> = waiting.iter().filter_map(seen).collect();
    let cycle = find_cycle(&waiters);
    let mut lines = Vec::from_iter(cycle.as_deref().map(show_cycle));
    lines.extend(left_behind(standings, &waiters));
    let mut misses = waiters.iter().filter_map(near_miss);
    lines.extend(misses.by_ref().take(MOST_NEAR_MISSES));
    lines.extend(match misses.count() {
        0 => None,
        1 => Some("and 1 more near miss".into()),
        more => Some(format!("and {more} more near misses")),
    });
    lines.extend(waiters.iter().find_map(|waiter| mixed_collectives(waiter, &waiters)));
    lines
        .extend(cycle.iter().flatten().filter_map(|&rank| seen(rank)).find_map(|it| buffering(it, &waiters)));
    lines
}

fn index_of(waiters: &[Waiter], rank: u32) -> Option<usize> {
    waiters.binary_search_by_key(&rank, |&(rank, _)| rank).ok()
}

/// Ranks that each need the next. A rank needs itself only if it needs no other.
fn find_cycle(waiters: &[Waiter]) -> Option<Vec<u32>> {
    let successors = |index: usize| {
        let (rank, snapshot) = waiters[index];
        let needs =
            snapshot.needs.iter().take_while(|&peer| waiters.last().is_some_and(|last| peer <= last.0));
        let needs = needs.filter(move |&peer| peer != rank || snapshot.needs.only().is_some());
        needs.filter_map(|peer| index_of(waiters, peer))
    };
    let (mut visited, mut on_path) = (vec![false; waiters.len()], vec![false; waiters.len()]);
    for start in 0..waiters.len() {
        let (mut path, mut next) = (Vec::new(), Some(start));
        loop {
            match next {
                Some(index) if on_path[index] => {
                    let cycle = path.iter().map(|&(at, _)| at).skip_while(|&at| at != index);
                    return Some(cycle.map(|at: usize| waiters[at].0).collect());
                }
                Some(index) if !visited[index] => {
                    (visited[index], on_path[index]) = (true, true);
                    path.push((index, successors(index)));
                }
                Some(_) => {}
                None => path.pop().into_iter().for_each(|(index, _)| on_path[index] = false),
            }
            let Some((_, rest)) = path.last_mut() else { break };
            next = rest.next();
        }
    }
    None
}

fn show_cycle(cycle: &[u32]) -> String {
    let mut steps: Vec<String> = cycle.iter().chain(&cycle[..1]).map(u32::to_string).collect();
    let mut count = String::new();
    if cycle.len() > LONGEST_CYCLE {
        steps.splice(4..cycle.len() - 2, ["...".into()]);
        count = format!(" ({} ranks)", cycle.len());
    }
    format!("cycle: {}{count}", steps.join(" -> "))
}

fn left_behind(standings: &[Standing], waiters: &[Waiter]) -> Option<String> {
    let is_finalized = |peer: u32| matches!(standings.get(peer as usize), Some(Standing::Finalized));
    let forsaken =
        || waiters.iter().filter(|(_, it)| it.needs.iter().take(standings.len()).any(is_finalized));
    let ranks: Ranks = forsaken().map(|&(rank, _)| rank).collect();
    let is_missed = |&peer: &u32| is_finalized(peer) && forsaken().any(|(_, it)| it.needs.contains(peer));
    let gone: Ranks = (0..standings.len() as u32).filter(is_missed).collect();
    let (wait, have) = (ranks.pick("waits", "wait"), gone.pick("has", "have"));
    (!ranks.is_empty())
        .then(|| format!("{} {wait} for {}, which {have} finalized", ranks.named(), gone.named()))
}

/// How many of sender, communicator and tag keep a receive from matching a message, if they compare at all.
fn distance(receive: &Operation, message: &Operation) -> Option<usize> {
    let is_collective = |it: &Operation| matches!(it.label, Label::Collective { .. });
    if !matches!(receive.kind, Kind::Receive | Kind::Probe)
        || is_collective(receive)
        || is_collective(message)
    {
        return None;
    }
    let agreements = [
        receive.peers.contains(message.peers.only()?),
        receive.communicator == message.communicator,
        receive.label == Label::AnyTag || receive.label == message.label,
    ];
    Some(agreements.into_iter().filter(|agrees| !agrees).count())
}

fn near_miss(&(rank, snapshot): &Waiter) -> Option<String> {
    let pairs =
        snapshot.awaited().flat_map(|receive| snapshot.held.iter().map(move |message| (receive, message)));
    let (receive, message) = pairs
        .filter(|(receive, message)| distance(receive, message) == Some(1))
        .min_by_key(|(receive, message)| receive.peers != message.peers)?;
    let on = |it: &Operation| {
        if receive.communicator == message.communicator {
            String::new()
        } else {
            format!(" on {}", it.communicator)
        }
    };
    Some(format!(
        "rank {rank} waits for {} from {}{}, and holds a message from {} with {}{}",
        label(&receive.label),
        peers(&receive.peers),
        on(receive),
        peers(&message.peers),
        label(&message.label),
        on(message),
    ))
}

/// Finds a peer that took another collective for the one that this rank is in.
fn mixed_collectives(&(rank, snapshot): &Waiter, waiters: &[Waiter]) -> Option<String> {
    snapshot.awaited().find_map(|ours| {
        let Label::Collective { name, number: Some(number) } = &ours.label else { return None };
        let partner = ours.peers.only().and_then(|peer| index_of(waiters, peer)).map(|index| waiters[index]);
        let awaited =
            partner.into_iter().flat_map(|(peer, it)| it.awaited().map(move |theirs| (peer, theirs)));
        let held = snapshot.held.iter().filter_map(|message| Some((message.peers.only()?, message)));
        held.chain(awaited).find_map(|(peer, theirs)| match &theirs.label {
            Label::Collective { name: other, number: Some(theirs_number) }
                if theirs_number == number && other != name && theirs.communicator == ours.communicator =>
            {
                let comm = &ours.communicator;
                Some(format!(
                    "collective {number} on {comm} is {name} on rank {rank}, but {other} on rank {peer}"
                ))
            }
            _ => None,
        })
    })
}

/// Explains a standard send in a cycle, unless its receiver is looking for it by the wrong envelope.
fn buffering((rank, snapshot): Waiter, waiters: &[Waiter]) -> Option<String> {
    snapshot.awaited().find_map(|send| {
        let receiver = waiters[index_of(waiters, send.peers.only()?)?].1;
        let message = Operation { peers: [rank].into_iter().collect(), ..send.clone() };
        let is_sought = |it: &Operation| it.peers.contains(rank) && distance(it, &message).is_some();
        let cause = match send.buffering.as_ref().filter(|_| !receiver.awaited().any(is_sought))? {
            Buffering::Limit { bytes, parameter } => {
                let parameter = parameter.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
                format!("only sends of up to {}{parameter} end before their receive", counted(*bytes, "byte"))
            }
            Buffering::Budget => "the receiver has no more room for early messages (pml.budget)".into(),
            Buffering::Strict => "under --strict (pml.strict) no send ends before its receive".into(),
        };
        let bytes = counted(send.bytes, "byte");
        Some(format!("the program relies on buffering: rank {rank} sends {bytes}, and {cause}"))
    })
}
