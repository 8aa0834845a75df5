//! Joining two groups into an intercommunicator, and merging one.

use std::collections::HashSet;

use rankwire_pml::Context;
use rankwire_ptl::PeerId;

use super::Comm;
use super::construct::ordered;
use crate::{Buffer, Call, Error, ErrorKind, Route};

/// A peer and a context, as leaders send them.
type Record = [u8; 8];

impl Comm {
    /// An intercommunicator between this group and another of the same job.
    ///
    /// Only `leader` needs `bridge`: a communicator, and the other leader's rank in it. The two
    /// leaders swap one message there, with `tag`, which never meets the program's own.
    pub fn create_inter(
        &self,
        leader: i32,
        bridge: Option<(&Self, i32)>,
        tag: i32,
        call: &Call,
    ) -> Result<Self, Error> {
        self.require_intra(call.name)?;
        let local: Vec<_> = self.bid(0, 0, call)?.into_iter().map(|bid| bid.route).collect();
        let heard = if self.rank() == leader { self.meet(&local, bridge, tag, call) } else { Ok(Vec::new()) };
        // A leader that has failed says so with a count of 0, or its group would wait for ever.
        let mut count = (heard.as_ref().map_or(0, Vec::len) as u32).to_le_bytes();
        self.broadcast(&mut count, leader, call)?;
        let (mut records, count) = (heard?, u32::from_le_bytes(count));
        let job_size = self.engine().roster.facts().size;
        let invalid = |what| Error::new(ErrorKind::InvalidArgument, format!("{}: {what}", call.name));
        self.require_one_job(&local, call)?;
        if !(1..=job_size).contains(&count) {
            return Err(invalid(format!("the leader, rank {leader}, could not learn the other group")));
        }
        records.resize(count as usize, Record::default());
        self.broadcast(records.as_flattened_mut(), leader, call)?;

        let remote: Vec<_> = records.into_iter().map(decode).collect();
        let mut seen = HashSet::new();
        match local.iter().chain(&remote).find(|route| route.peer.0 >= job_size || !seen.insert(route.peer)) {
            Some(route) if route.peer.0 >= job_size => {
                Err(invalid(format!("another message with tag {tag} was taken for the other leader's")))
            }
            Some(route) => Err(invalid(format!("rank {} of the world is in both groups", route.peer.0))),
            None => {
                let leads = local[0].peer.0 < remote[0].peer.0;
                Ok(Self::new_inter(self.engine(), self.rank(), &local, &remote, leads))
            }
        }
    }

    /// Swaps groups with the other leader.
    fn meet(
        &self,
        local: &[Route],
        bridge: Option<(&Self, i32)>,
        tag: i32,
        call: &Call,
    ) -> Result<Vec<Record>, Error> {
        let invalid = |kind, what: &str| Error::new(kind, format!("{}: {what}", call.name));
        let (bridge, other) = bridge.ok_or_else(|| {
            invalid(ErrorKind::InvalidArgument, "the leader has no way to the other leader")
        })?;
        let route = bridge.routes().get(other as usize).ok_or_else(|| {
            let size = bridge.routes().len();
            let what = format!("the other leader, rank {other}, is not in a communicator of size {size}");
            invalid(ErrorKind::InvalidRank, &what)
        })?;
        // A group that cannot be described is sent empty, so that the other one fails too.
        let usable = self.require_one_job(local, call).and(self.require_one_job(&[*route], call));
        let ours: Vec<_> = local.iter().filter(|_| usable.is_ok()).map(encode).collect();
        let mut theirs = vec![Record::default(); self.engine().roster.facts().size as usize];
        let (sent, into) = (Buffer::of(ours.as_flattened()), Buffer::of_mut(theirs.as_flattened_mut()));
        // SAFETY: these are two live vectors, and the call ends both loans.
        let heard = unsafe { bridge.annex().messages.sendrecv((other, tag, sent), (other, tag, into), call) };
        usable?;
        theirs.truncate(heard?.len / size_of::<Record>());
        Ok(theirs)
    }

    /// The number of a peer outside the job means nothing to another process.
    fn require_one_job(&self, routes: &[Route], call: &Call) -> Result<(), Error> {
        if routes.iter().all(|route| route.peer.0 < self.engine().roster.facts().size) {
            return Ok(());
        }
        let advice = "connect the two groups directly instead";
        let message = format!("{} cannot join groups that span programs started apart; {advice}", call.name);
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// One communicator of both groups of an intercommunicator. If only one group says `high`, its
    /// ranks come last.
    pub fn merge(&self, high: bool, call: &Call) -> Result<Self, Error> {
        if !self.is_inter() {
            let message = format!("{} needs an intercommunicator", call.name);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let routes = ordered(self.bid(0, high.into(), call)?);
        let me = self.engine().roster.me();
        let rank = routes.iter().position(|route| route.peer == me).expect("a rank is in its own group");
        Ok(Self::new(self.engine(), routes[rank].context, rank as i32, routes.into()))
    }
}

fn encode(route: &Route) -> Record {
    (u64::from(route.peer.0) << 32 | u64::from(route.context.0)).to_le_bytes()
}

fn decode(record: Record) -> Route {
    let bits = u64::from_le_bytes(record);
    Route { peer: PeerId((bits >> 32) as u32), context: Context(bits as u32) }
}
