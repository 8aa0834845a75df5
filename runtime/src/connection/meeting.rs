//! How two groups become each other's peers.
//!
//! In rounds over the line every process says which host it is on, which contexts suit it, how to reach it,
//! and that it is ready to be dialled. Then each pair swaps an empty message, as only a link that has carried
//! one counts as lost when it ends.

use std::collections::HashSet;
use std::time::Instant;

use rankwire_bootstrap::host_key;
use rankwire_p2p::{Agreement, Buffer, Call, Error, ErrorKind, Group};
use rankwire_ptl::{Identity, Peer, Secret};
use serde::{Deserialize, Serialize};

use super::gateway::Gateway;
use super::line::soon;
use super::party::Party;
use super::tie::{Connection, Tie};
use crate::comm::Comm;

/// The most processes in the other group. It bounds what their word makes us allocate.
const LARGEST_GROUP: usize = 1 << 16;

/// What a group is to the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Server,
    Client,
    Parent,
    Child,
}

/// What a process says of itself first.
#[derive(Serialize, Deserialize)]
struct Introduction {
    host_key: [u8; 24],
    host: String,
    pid: u32,
    /// Its world and rank. A rank may be its own client.
    identity: (u64, u32),
}

/// A process's addresses for peers on other hosts, and for those on its own.
type Addresses = [Vec<(String, Vec<u8>)>; 2];

impl Gateway {
    pub(crate) fn meet(&self, party: Party, role: Role, call: &Call) -> Result<Connection, Error> {
        let (serves, is_family) =
            (matches!(role, Role::Server | Role::Parent), matches!(role, Role::Parent | Role::Child));
        let (worker, host_key) = (&self.worker, host_key());
        let host = worker.roster.facts().host.clone();
        let identity = (worker.roster.facts().id, worker.roster.facts().rank);
        let introduction = Ok(Introduction { host_key, host, pid: std::process::id(), identity });
        // A port answers only when its program accepts, which may be much later.
        let deadline = if serves { Some(soon(call.deadline)) } else { call.deadline };
        let (ours, theirs) = party.round(introduction, serves, deadline, call)?;
        if theirs.len() > LARGEST_GROUP {
            let message = format!("the other group has more than {LARGEST_GROUP} processes");
            return Err(Error::new(ErrorKind::PeerLost, message));
        }
        let others: HashSet<_> = theirs.iter().map(|it| it.identity).collect();
        // A rank in both groups votes as the server, and its two ends then need a context each.
        let (abstains, end) = (!serves && others.contains(&identity), Some(soon(call.deadline)));
        let agree = || {
            let agreement = Agreement::new(worker);
            (if abstains { agreement.abstaining() } else { agreement }).reach(|vote| {
                let (ours, theirs) = party.round(Ok(vote), serves, end, call)?;
                Ok(ours.into_iter().chain(theirs).max().unwrap_or(vote))
            })
        };
        let overlap = ours.iter().any(|it| others.contains(&it.identity));
        let context = agree().and_then(|first| {
            Ok((first, overlap.then(|| Ok::<_, Error>((agree()?, agree()?))).transpose()?))
        });
        // A server passes over a client that it cannot agree with.
        let blame = |error: Error| match error.kind() {
            ErrorKind::System => Error::new(ErrorKind::PeerLost, error.to_string()),
            _ => error,
        };
        let ((context, directed), key) = (context.map_err(blame)?, party.share_key(call));

        let sets = [false, true].map(|same_host| {
            let is_needed = theirs.iter().any(|them| (them.host_key == host_key) == same_host);
            if is_needed { self.modules(same_host) } else { Ok(0) }
        });
        let prepared = (|[far, near]: [Result<u64, Error>; 2]| Ok::<_, Error>((key?, [far?, near?])))(sets);
        let addresses = prepared.clone().map(|(_, sets)| sets.map(|set| self.addresses(set)));
        let (_, addresses) = party.round::<Addresses>(addresses, serves, Some(soon(call.deadline)), call)?;
        let (key, sets) = prepared?;
        if addresses.len() != theirs.len() {
            return Err(Error::new(ErrorKind::PeerLost, "the other group has changed its size"));
        }

        let derive = |purpose: &str| blake3::derive_key(purpose, &key.0);
        let identity = |of_server: bool, rank: usize| {
            let name =
                derive(if of_server { "rankwire server identity" } else { "rankwire client identity" });
            Identity { job: u64::from_le_bytes(std::array::from_fn(|i| name[i])), rank: rank as u32 }
        };
        let (secret, local) = (Secret(derive("rankwire link secret")), identity(serves, party.rank()));
        let mut tie = Tie::new(worker);
        let (mut remote, mut relatives) = (Vec::new(), Vec::new());
        for (rank, (them, mut addresses)) in theirs.into_iter().zip(addresses).enumerate() {
            let host: String = them.host.chars().filter(|c| !c.is_control()).take(255).collect();
            let job_rank = worker.roster.facts().job_rank_of(them.identity).filter(|_| is_family);
            let id = worker.roster.enrol(&host, |id| {
                let mut peer = Peer::new(id, identity(!serves, rank), local, secret.clone());
                peer.name = match job_rank {
                    Some(rank) => format!("rank {rank} on {host}"),
                    None if serves => format!("the client (process {} on {host})", them.pid),
                    None => format!("the server (process {} on {host})", them.pid),
                };
                (peer.same_host, peer.same_job) = (them.host_key == host_key, false);
                peer.addresses = std::mem::take(&mut addresses[usize::from(peer.same_host)]);
                peer.modules = sets[usize::from(peer.same_host)];
                peer
            });
            tie.add(id);
            remote.push(id);
            relatives.push((id, job_rank));
        }
        let mut comm = Comm::new_inter(
            worker,
            context,
            party.rank() as i32,
            (&party.members(), Group::of(remote)),
            serves,
        );
        match directed {
            Some((to_server, to_client)) if serves => comm.direct_messages(to_server, to_client),
            Some((to_server, to_client)) => comm.direct_messages(to_client, to_server),
            None => {}
        }

        let linked = (party.round(Ok(true), serves, Some(soon(call.deadline)), call))
            .and_then(|_| party.agree(greet(&comm, soon(call.deadline), call), call));
        match linked {
            Ok(()) => {
                relatives.into_iter().for_each(|(peer, job_rank)| worker.relate(peer, job_rank));
                Ok((comm, tie))
            }
            Err(error) => {
                drop(comm);
                tie.sever();
                Err(error)
            }
        }
    }
}

/// Swaps an empty message with each process of the other group.
fn greet(comm: &Comm, deadline: Instant, call: &Call) -> Result<(), Error> {
    let (worker, mut requests) = (comm.worker(), Vec::new());
    for rank in 0..comm.partners().size() {
        // SAFETY: the buffers are empty.
        requests
            .extend(unsafe { [comm.irecv(rank, 0, Buffer::EMPTY)?, comm.isend(rank, 0, Buffer::EMPTY)?] });
    }
    let outcome =
        requests.iter().try_for_each(|&request| worker.wait(request, &call.until(Some(deadline))).map(drop));
    outcome.map_err(|error| {
        requests.into_iter().for_each(|request| worker.detach(request, None));
        Error::new(ErrorKind::PeerLost, format!("no transport links the two programs: {error}"))
    })
}
