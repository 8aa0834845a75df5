//! The proof of a deadlock.
//!
//! A set of ranks is deadlocked if each is blocked, needs only ranks that are in the set or gone,
//! and has nothing in flight or queued to or from those. Snapshots are not simultaneous, so this
//! must hold in two rounds with the same waits and the same counts of frames. Since counts only
//! grow, it then held for all of the ranks at the instant between the rounds, and holds for ever.

use super::snapshot::{Link, Snapshot};

/// What is known of a rank in one round.
#[derive(Clone, Debug, Default)]
pub enum Standing {
    /// It runs, as far as is known.
    #[default]
    Silent,
    /// It has described itself.
    Seen(Box<Snapshot>),
    /// It has finalized, so every peer has had all that it sent.
    Finalized,
    /// It has died.
    Dead,
}

impl Standing {
    /// What the rank said, if anything.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::Seen(snapshot) => Some(snapshot),
            _ => None,
        }
    }

    /// Whether it has left the job for good.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Finalized | Self::Dead)
    }
}

/// The ranks that can never go on. Each slice has an entry for each rank.
///
/// This is a proof if all of `earlier` was known before any snapshot in `later` was asked for.
/// With the same round as both, it is a suspicion.
pub fn deadlocked(earlier: &[Standing], later: &[Standing]) -> Vec<u32> {
    let both = |rank: u32| earlier.get(rank as usize)?.snapshot().zip(later.get(rank as usize)?.snapshot());
    let is_blocked = |(before, now): (&Snapshot, &Snapshot)| {
        !now.waits.is_empty()
            && now.has_same_waits(before)
            && now.needs == before.needs
            && now.doubt.or(before.doubt).is_none()
    };
    let steady_link = |rank, peer| {
        let (before, now) = both(rank)?;
        Some(now.link(peer)).filter(|link| !link.busy && *link == before.link(peer))
    };
    let mut stuck: Vec<bool> =
        (0..later.len() as u32).map(|rank| both(rank).is_some_and(is_blocked)).collect();
    let cannot_help = |stuck: &[bool], rank: u32, peer: u32| {
        let Some(ours) = steady_link(rank, peer) else { return false };
        let mirrors = |theirs: Link| (theirs.sent, theirs.handled) == (ours.handled, ours.sent);
        match earlier.get(peer as usize) {
            None => false,
            Some(_) if ours.closed || peer == rank => true,
            // A link that is still open to a finalized rank is about to fail.
            Some(Standing::Finalized) => ours.sent == 0 && ours.handled == 0,
            Some(_) => {
                stuck.get(peer as usize) == Some(&true) && steady_link(peer, rank).is_some_and(mirrors)
            }
        }
    };
    let mut suspects: Vec<u32> =
        (0..).zip(&stuck).filter(|(_, stuck)| **stuck).map(|(rank, _)| rank).collect();
    loop {
        let count = suspects.len();
        suspects.retain(|&rank| {
            let needs = both(rank).into_iter().flat_map(|(_, now)| now.needs.iter());
            stuck[rank as usize] = { needs }.all(|peer| cannot_help(&stuck, rank, peer));
            stuck[rank as usize]
        });
        if suspects.len() == count {
            suspects.sort_unstable();
            return suspects;
        }
        // A chain of ranks unravels in one sweep from the right end.
        suspects.reverse();
    }
}
