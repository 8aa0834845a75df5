//! What the transports offer besides messages: timestamps, and news of their links.

use rankwire_pml::Envelope;
use rankwire_ptl::{Directory, PeerId, Timestamp};

use crate::error::{Error, ErrorKind};
use crate::group::Group;
use crate::worker::Worker;

/// One of the links to a peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// The transport.
    pub component: &'static str,
    /// Its interface, port or provider.
    pub resource: String,
    /// How it carries data, such as "single copy".
    pub detail: Option<String>,
}

impl Worker {
    /// The links that are up to a peer, the one that carries envelopes first.
    pub fn links(&self, peer: PeerId) -> Vec<Link> {
        self.with(|pml| {
            let indexes = pml.peers().find(|report| report.peer == peer).map(|report| report.modules);
            let modules = indexes.into_iter().flatten().filter_map(|index| pml.modules().get(index));
            modules
                .map(|module| Link {
                    component: module.profile().component,
                    resource: module.profile().resource.clone(),
                    detail: module.describe(peer),
                })
                .collect()
        })
    }

    /// Whether a channel names `peer`.
    pub fn is_named(&self, peer: PeerId) -> bool {
        self.notes().channels.values().any(|group| group.rank_of(peer).is_some())
    }

    /// The name of a peer's host.
    pub fn host_of(&self, peer: PeerId) -> Result<String, Error> {
        self.roster.host(peer).map_err(|cause| Error::new(ErrorKind::Launcher, cause.to_string()))
    }

    /// Whether a peer shares this rank's host.
    pub fn is_local(&self, peer: PeerId) -> Result<bool, Error> {
        if let Some(host) = self.roster.host_number(peer) {
            return Ok(Some(host) == self.roster.host_number(self.roster.me()));
        }
        let peer =
            self.roster.peer(peer).map_err(|cause| Error::new(ErrorKind::Launcher, cause.to_string()))?;
        Ok(peer.same_host)
    }

    /// The members of `group` that share this rank's host, in their order there. It asks the launcher nothing.
    pub fn on_this_host(&self, group: &Group) -> Result<Group, Error> {
        let facts = self.roster.facts();
        if !group.lies_below(facts.size) {
            let near =
                group.peers().filter_map(|peer| self.is_local(peer).map(|is| is.then_some(peer)).transpose());
            return near.collect::<Result<Vec<_>, _>>().map(Group::of);
        } else if facts.placement.hosts() == 1 {
            return Ok(group.clone());
        }
        let near =
            facts.placement.host(facts.rank).into_iter().flat_map(|host| facts.placement.ranks_on(host));
        let mut ranks: Vec<_> = near.filter_map(|rank| group.rank_of(PeerId(rank))).collect();
        ranks.sort_unstable();
        Ok(Group::of(ranks.into_iter().filter_map(|rank| group.peer(rank))))
    }

    /// Takes the modules' timestamps of frames that carried or announced a message, each with that
    /// message's envelope. Its context is the receiver's.
    pub fn take_timestamps(&self) -> Vec<(Envelope, Timestamp)> {
        self.with(|pml| {
            let stamps = pml.modules_mut().iter_mut().flat_map(|module| module.take_timestamps());
            stamps.filter_map(|stamp| Some((rankwire_pml::envelope_of(&stamp.header)?, stamp))).collect()
        })
    }
}
