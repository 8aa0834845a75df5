//! The trial of a new link, as a fabric may fail where the side channel works.
//!
//! Each end sends a *probe*, which is a prefix with no frame, and tells on the side channel that it has the peer's.
//! A link that fails before both have crossed has lost nothing, and the next transport can take over.

use rankwire_ptl::{Error, PeerId, Sink};

use super::Transport;
use super::frames::post_backlog;
use super::lanes::Duty;
use super::link::{Link, enlist};
use super::side::Record;
use super::window::Prefix;

#[derive(Default)]
pub struct Trial {
    sent: bool,
    /// Whether the peer's probe has come.
    heard: bool,
    /// Whether the peer has ours.
    pub confirmed: bool,
}

impl Link {
    #[cold]
    pub fn hear_probe(&mut self) {
        if !std::mem::replace(&mut self.trial.heard, true) {
            Record::Heard.send(&mut self.side);
        }
    }

    /// Reports the link as up, if it has just passed.
    pub fn raise(&mut self, sink: &mut dyn Sink) {
        if self.trial.sent && self.trial.heard && self.trial.confirmed && !self.is_up {
            (self.is_up, self.advanced) = (true, true);
            sink.up(self.peer.id);
            self.deliver_kept(sink);
        }
    }
}

impl Transport {
    /// Sends the probe, if the link has the peer's offer, and a connection where it needs one.
    pub(super) fn probe(&mut self, id: PeerId) -> Result<(), Error> {
        let Some(link) = self.links.get_mut(id).filter(|link| !link.trial.sent) else { return Ok(()) };
        let Some(tag) = link.theirs.filter(|_| link.address.is_some()) else { return Ok(()) };
        let lane = self.lanes.take(&self.domain, &self.port, Duty::Send(id))?;
        // SAFETY: the lane was free.
        let message = unsafe { self.lanes.bytes(lane) };
        message[..Prefix::LEN].copy_from_slice(&Prefix { tag, ..Prefix::default() }.encode());
        (link.trial.sent, link.lanes, self.sending) = (true, link.lanes + 1, self.sending + 1);
        link.backlog.push_back((lane, Prefix::LEN));
        enlist(&mut self.active, link);
        post_backlog(link, &self.port, &self.lanes);
        Ok(())
    }
}
