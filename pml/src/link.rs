//! Choosing the modules that link us to a peer.
//!
//! All modules of the best priority that reach the peer dial at once. The first link up becomes the
//! primary, and the others are rails for fragments. If none comes up, the next priority is tried.

use rankwire_ptl::{Error, PeerId};

use crate::layer::Pml;
use crate::ledger::Ledger;
use crate::remote::{Outgoing, members};

impl Pml {
    /// Starts a link to `peer` now, rather than at the first send.
    pub fn connect(&mut self, peer: PeerId) {
        self.ledger.remote(peer).wanted = true;
        self.ledger.attend(peer);
        self.serve();
    }

    /// Goes on with a peer of [`News::look_ups`](crate::News::look_ups), which the directory now knows, or never will.
    pub fn looked_up(&mut self, peer: PeerId, outcome: Result<(), Error>) {
        if self.ledger.remotes.get(peer).is_some_and(|remote| remote.ended.is_none()) {
            outcome.unwrap_or_else(|cause| self.ledger.lose(peer, cause));
            self.ledger.attend(peer);
            self.serve();
        }
    }

    /// The peer's primary module. If it has none, this dials where that is due.
    pub(crate) fn route(&mut self, peer: PeerId) -> Option<usize> {
        let remote = self.ledger.remote(peer);
        if remote.primary.is_none() {
            remote.primary = members(remote.up).max_by_key(|&module| self.modules[module].profile().priority);
            match remote.primary {
                Some(module) => {
                    if !remote.parting.begun() {
                        remote.direct = self.modules[module].profile().eager_limit + 1;
                    }
                    self.ledger.grant(peer);
                    return Some(module);
                }
                None if remote.wanted && remote.dialling == 0 && !remote.is_suspect => {
                    if let Err(cause) = self.dial(peer) {
                        self.ledger.suspect(peer, cause);
                    }
                    return None;
                }
                None => {}
            }
        }
        remote.primary
    }

    fn dial(&mut self, peer: PeerId) -> Result<(), Error> {
        if !self.directory.knows(peer) {
            if !std::mem::replace(&mut self.ledger.remote(peer).looked_up, true) {
                self.ledger.news.look_ups.push(peer);
                self.ledger.has_news = true;
            }
            return Ok(());
        }
        let known = self.directory.peer(peer)?;
        let Ledger { remotes, labels, .. } = &mut self.ledger;
        let remote = remotes.get_mut(peer).expect("a peer that is dialled is in use");
        while remote.dialling == 0 {
            let priorities = self.modules.iter().map(|module| module.profile().priority);
            let Some(best) =
                priorities.filter(|&priority| remote.tried.is_none_or(|tried| priority < tried)).max()
            else {
                let causes = std::mem::take(&mut remote.causes);
                return Err(Error::new(if causes.is_empty() {
                    "no transport is open".into()
                } else {
                    causes.join("; ")
                }));
            };
            remote.tried = Some(best);
            for (index, module) in self.modules.iter_mut().enumerate() {
                if module.profile().priority == best && known.modules >> index & 1 != 0 {
                    match module.reaches(&known) {
                        Ok(()) => {
                            module.connect(&known);
                            remote.dialling |= 1 << index;
                        }
                        Err(cause) => remote.causes.push(format!("{}: {cause}", labels[index])),
                    }
                }
            }
        }
        self.pending = true;
        Ok(())
    }
}

impl Ledger {
    /// Makes our first credit the first frame on a link.
    fn grant(&mut self, peer: PeerId) {
        let Some(remote) = self.remotes.get_mut(peer) else { return };
        self.budget.open(&mut remote.account);
        if remote.backlog.front() != Some(&Outgoing::Grant) {
            remote.backlog.push_front(Outgoing::Grant);
        }
    }

    pub fn on_grant(&mut self, peer: PeerId, credit: u32) {
        if let Some(remote) = self.remotes.get_mut(peer)
            && !std::mem::replace(&mut remote.heard_grant, true)
        {
            remote.account.available = remote.account.available.saturating_add(credit);
            self.attend(peer);
        }
    }

    pub fn on_up(&mut self, peer: PeerId, module: usize) {
        let remote = self.remote(peer);
        remote.up |= 1 << module;
        remote.dialling &= !(1 << module);
        self.attend(peer);
    }

    pub fn on_healed(&mut self, peer: PeerId) {
        if !std::mem::replace(&mut self.has_healed, true) {
            (self.news.healed, self.has_news) = (Some(peer), true);
        }
    }

    pub fn on_failed(&mut self, peer: PeerId, module: usize, cause: Error) {
        let Some(remote) = self.remotes.get_mut(peer) else { return };
        let bit = 1 << module;
        let was_primary = remote.primary == Some(module);
        if remote.used & bit != 0 || (was_primary && remote.frames_sent + remote.frames_handled != 0) {
            return self.suspect(peer, cause);
        }
        // Nothing was lost with it, so that another link will do.
        if was_primary {
            remote.primary = None;
            remote.direct = 0;
        }
        // A reset at the very end of a handshake leaves one end with a link that the other never had.
        if (remote.up, remote.dialling) == (bit, 0) && !std::mem::replace(&mut remote.has_retried, true) {
            (remote.tried, remote.causes) = (None, Vec::new());
        } else if (remote.up | remote.dialling) & bit != 0 && remote.wanted && remote.frames_sent == 0 {
            remote.causes.push(cause.to_string());
        }
        remote.up &= !bit;
        remote.dialling &= !bit;
        self.attend(peer);
    }
}
