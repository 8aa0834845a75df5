//! Joining two groups into an intercommunicator, and merging one.

use std::collections::HashSet;

use rankwire_p2p::{Agreement, Buffer, Call, Error, ErrorKind, Group};
use rankwire_ptl::{Identity, PeerId};

use super::construct::ordered;
use super::members::Comm;

/// A peer's job and job rank, as leaders send them.
type Record = [u8; 12];

/// No launcher of ours starts more ranks in all.
const MOST_SPAWNED: u32 = 1 << 20;

impl Comm {
    /// An intercommunicator between this group and another of the same job.
    ///
    /// Only `leader` needs `bridge`: a communicator, and the other leader's rank in it. The two
    /// leaders swap messages there, with `tag`, which never meets the program's own.
    pub fn create_inter(
        &self,
        leader: i32,
        bridge: Option<(&Self, i32)>,
        tag: i32,
        call: &Call,
    ) -> Result<Self, Error> {
        let (collectives, local, worker) = (self.collectives(), self.group(), self.worker());
        let facts = worker.roster.facts();
        collectives.require_intra(call.name)?;
        let is_leader = self.rank() == leader;
        let heard = if is_leader { self.meet(&local, bridge, tag, call) } else { Ok(Vec::new()) };
        // A leader that has failed says so with a count of 0, or its group would wait for ever.
        let mut count = (heard.as_ref().map_or(0, Vec::len) as u32).to_le_bytes();
        collectives.broadcast(&mut count, leader, call)?;
        let (mut records, count) = (heard?, u32::from_le_bytes(count));
        let invalid = |what| Error::new(ErrorKind::InvalidArgument, format!("{}: {what}", call.name));
        if !(1..=self.largest_group()).contains(&count) {
            self.name(local.peers(), call)?;
            return Err(invalid(format!("the leader, rank {leader}, could not learn the other group")));
        }
        records.resize(count as usize, Record::default());
        collectives.broadcast(records.as_flattened_mut(), leader, call)?;

        let names: Vec<_> = records.into_iter().map(decode).collect();
        if names.iter().any(|name| name.job != facts.job_id()) {
            return Err(invalid(format!("another message with tag {tag} was taken for the other leader's")));
        }
        let remote: Vec<_> = names.iter().filter_map(|name| worker.peer_of(name.rank)).collect();
        let knows_all = remote.len() == names.len();
        let mut seen = HashSet::new();
        if let Some(peer) = local.peers().chain(remote.iter().copied()).find(|&peer| !seen.insert(peer)) {
            let rank = worker.job_rank(peer).unwrap_or_default();
            return Err(invalid(format!("rank {rank} of the world is in both groups")));
        }
        let context = Agreement::new(self.worker()).reach(|vote| {
            let vote = if knows_all { vote } else { Agreement::FAILED };
            let (ours, mut theirs) = (collectives.largest(vote, call)?.to_be_bytes(), [0; 4]);
            let heard =
                bridge.filter(|_| is_leader).map(|bridge| swap(bridge, tag, (&ours, &mut theirs), call));
            let mut largest = if matches!(heard, Some(Err(_))) {
                Agreement::FAILED.to_be_bytes()
            } else {
                ours.max(theirs)
            };
            collectives.broadcast(&mut largest, leader, call)?;
            heard.transpose().map(|_| u32::from_be_bytes(largest))
        });
        if !knows_all {
            let advice = "spawn them from a communicator that holds this process, or connect the groups";
            return Err(invalid(format!(
                "the other group has processes that were spawned apart from this one; {advice}"
            )));
        }
        let leads = local.peer(0).and_then(|first| worker.job_rank(first)) < Some(names[0].rank);
        Ok(Self::new_inter(worker, context?, self.rank(), (&local, Group::of(remote)), leads))
    }

    /// Swaps groups with the other leader.
    fn meet(
        &self,
        local: &Group,
        bridge: Option<(&Self, i32)>,
        tag: i32,
        call: &Call,
    ) -> Result<Vec<Record>, Error> {
        let invalid = |kind, what: &str| Error::new(kind, format!("{}: {what}", call.name));
        let (bridge, other) = bridge.ok_or_else(|| {
            invalid(ErrorKind::InvalidArgument, "the leader has no way to the other leader")
        })?;
        let peer = bridge.partners().peer(other).ok_or_else(|| {
            let size = bridge.partners().size();
            let what = format!("the other leader, rank {other}, is not in a communicator of size {size}");
            invalid(ErrorKind::InvalidRank, &what)
        })?;
        // A group that cannot be named is sent empty, so that the other one fails too.
        let ours = self.name([peer], call).and_then(|_| self.name(local.peers(), call));
        let (sent, mut count) = (ours.as_deref().unwrap_or_default(), [0; 4]);
        let counted = swap((bridge, other), tag, (&(sent.len() as u32).to_le_bytes(), &mut count), call);
        let mut theirs =
            vec![Record::default(); u32::from_le_bytes(count).min(self.largest_group()) as usize];
        let records = (sent.as_flattened(), theirs.as_flattened_mut());
        let heard = counted.and_then(|_| swap((bridge, other), tag, records, call));
        ours?;
        theirs.truncate(heard? / size_of::<Record>());
        Ok(theirs)
    }

    fn largest_group(&self) -> u32 {
        self.worker().roster.facts().size.max(MOST_SPAWNED)
    }

    /// Names peers as other processes know them.
    fn name(&self, peers: impl IntoIterator<Item = PeerId>, call: &Call) -> Result<Vec<Record>, Error> {
        let (worker, job) = (self.worker(), self.worker().roster.facts().job_id());
        let name = |peer| Some(encode(Identity { job, rank: worker.job_rank(peer)? }));
        let names: Option<_> = peers.into_iter().map(name).collect();
        names.ok_or_else(|| {
            let advice = "connect the two groups directly instead";
            let message =
                format!("{} cannot join groups that span programs started apart; {advice}", call.name);
            Error::new(ErrorKind::InvalidArgument, message)
        })
    }

    /// One communicator of both groups of an intercommunicator. If only one group says `high`, its
    /// ranks come last.
    pub fn merge(&self, high: bool, call: &Call) -> Result<Self, Error> {
        if !self.is_inter() {
            let message = format!("{} needs an intercommunicator", call.name);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let (context, bids) = self.bid(0, high.into(), call)?;
        let group = ordered(bids);
        let rank = group.rank_of(self.worker().roster.me()).expect("a rank is in its own group");
        Ok(Self::new(self.worker(), context, rank, group))
    }
}

/// Swaps a message with the other leader, and gives the length of that one's.
fn swap(
    (bridge, other): (&Comm, i32),
    tag: i32,
    (ours, theirs): (&[u8], &mut [u8]),
    call: &Call,
) -> Result<usize, Error> {
    let (sent, into) = ((other, tag, Buffer::of(ours)), (other, tag, Buffer::of_mut(theirs)));
    // SAFETY: these are two live slices, and the call ends both loans.
    unsafe { bridge.annex().sendrecv(sent, into, call) }.map(|heard| heard.len)
}

fn encode(Identity { job, rank }: Identity) -> Record {
    let mut record = Record::default();
    record[..8].copy_from_slice(&job.to_le_bytes());
    record[8..].copy_from_slice(&rank.to_le_bytes());
    record
}

fn decode([job @ .., a, b, c, d]: Record) -> Identity {
    Identity { job: u64::from_le_bytes(job), rank: u32::from_le_bytes([a, b, c, d]) }
}
