//! How two groups become each other's peers.
//!
//! In three rounds over the line every process says which host it is on, how to reach it, and that
//! it is ready to be dialled. Then each pair swaps an empty message, as only a link that has carried
//! one counts as lost when it ends.

use std::time::Instant;

use rankwire_bootstrap::host_key;
use rankwire_pml::Context;
use rankwire_ptl::{Identity, Peer, Secret};
use serde::{Deserialize, Serialize};

use super::gateway::Gateway;
use super::line::soon;
use super::party::Party;
use super::tie::Tie;
use crate::{Buffer, Call, Comm, Error, ErrorKind, Route};

/// The most processes in the other group. It bounds what their word makes us allocate.
const LARGEST_GROUP: usize = 1 << 16;

/// What a process says of itself first.
#[derive(Serialize, Deserialize)]
struct Introduction {
    host_key: [u8; 24],
    host: String,
    pid: u32,
    context: u32,
}

/// A process's addresses for peers on other hosts, and for those on its own.
type Addresses = [Vec<(String, Vec<u8>)>; 2];

impl Gateway {
    pub(super) fn meet(&self, party: Party, serves: bool, call: &Call) -> Result<(Comm, Tie), Error> {
        let (engine, host_key) = (&self.engine, host_key());
        let host = engine.roster.facts().host.clone();
        let introduction = (engine.new_context()).map(|context| Introduction {
            host_key,
            host,
            pid: std::process::id(),
            context: context.0,
        });
        // A port answers only when its program accepts, which may be much later.
        let deadline = if serves { Some(soon(call.deadline)) } else { call.deadline };
        let (ours, theirs) = party.round(introduction, serves, deadline, call)?;
        if theirs.len() > LARGEST_GROUP {
            let message = format!("the other group has more than {LARGEST_GROUP} processes");
            return Err(Error::new(ErrorKind::PeerLost, message));
        }
        let key = party.share_key(call);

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
        engine.expect_outsiders();
        let mut tie = Tie::new(engine);
        let mut remote = Vec::new();
        for (rank, (them, mut addresses)) in theirs.into_iter().zip(addresses).enumerate() {
            let host: String = them.host.chars().filter(|c| !c.is_control()).take(255).collect();
            let id = engine.roster.enrol(&host, |id| {
                let mut peer = Peer::new(id, identity(!serves, rank), local, secret.clone());
                peer.name = format!(
                    "the {} (process {} on {host})",
                    if serves { "client" } else { "server" },
                    them.pid
                );
                (peer.same_host, peer.same_job) = (them.host_key == host_key, false);
                peer.addresses = std::mem::take(&mut addresses[usize::from(peer.same_host)]);
                peer.modules = sets[usize::from(peer.same_host)];
                peer
            });
            tie.add(id);
            remote.push(Route { peer: id, context: Context(them.context) });
        }
        let local: Vec<_> = (party.members().into_iter().zip(ours))
            .map(|(peer, member)| Route { peer, context: Context(member.context) })
            .collect();
        let comm = Comm::new_inter(engine, party.rank() as i32, &local, &remote, serves);

        let linked = (party.round(Ok(true), serves, Some(soon(call.deadline)), call))
            .and_then(|_| party.agree(greet(&comm, soon(call.deadline), call), call));
        match linked {
            Ok(()) => Ok((comm, tie)),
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
    let (engine, mut requests) = (comm.engine(), Vec::new());
    for rank in 0..comm.routes().len() as i32 {
        // SAFETY: the buffers are empty.
        requests
            .extend(unsafe { [comm.irecv(rank, 0, Buffer::EMPTY)?, comm.isend(rank, 0, Buffer::EMPTY)?] });
    }
    let outcome =
        requests.iter().try_for_each(|&request| engine.wait(request, &call.until(Some(deadline))).map(drop));
    outcome.map_err(|error| {
        requests.into_iter().for_each(|request| engine.detach(request, None));
        Error::new(ErrorKind::PeerLost, format!("no transport links the two programs: {error}"))
    })
}
