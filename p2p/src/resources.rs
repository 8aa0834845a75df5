//! What the transports offer besides messages: timestamps, and news of their links.

use rankwire_pml::Envelope;
use rankwire_ptl::{Directory, PeerId, Timestamp};

use crate::error::{Error, ErrorKind};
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
        if self.roster.facts().one_host && peer.0 < self.roster.facts().size {
            return Ok(true);
        }
        let peer =
            self.roster.peer(peer).map_err(|cause| Error::new(ErrorKind::Launcher, cause.to_string()))?;
        Ok(peer.same_host)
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
