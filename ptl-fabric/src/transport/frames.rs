//! Sends and receives frames.
//!
//! An injected message has no completion, and a provider may need further turns to get it out. So a
//! frame is always `Queued`, and its link has work until the peer acknowledges it.

use rankwire_ptl::{Error, HEADER_LEN, Header, PeerId, Sent, Sink};

use super::Transport;
use super::lanes::{Duty, Lanes};
use super::link::{Link, enlist};
use super::port::Port;
use super::window::Prefix;
use crate::constants::MAX_MESSAGE;
use crate::ofi::Completion;

#[inline]
fn compose(message: &mut [u8], prefix: Prefix, header: &Header, payload: &[u8]) {
    let (start, rest) = message.split_at_mut(Prefix::LEN + HEADER_LEN);
    start[..Prefix::LEN].copy_from_slice(&prefix.encode());
    start[Prefix::LEN..].copy_from_slice(header);
    rest.copy_from_slice(payload);
}

/// Posts a link's backlog in order, as far as the provider has room. Says whether any of it left.
pub(super) fn post_backlog(link: &mut Link, port: &Port, lanes: &Lanes) -> bool {
    let before = link.backlog.len();
    while let Some(&(lane, len)) = link.backlog.front() {
        // SAFETY: the lane is left alone until its completion, or until its endpoint is closed.
        match unsafe { link.route(port).send(lanes.buffer(lane, len)) } {
            Ok(true) => link.unannounced = link.backlog.pop_front().is_some(),
            Ok(false) => break,
            Err(cause) => {
                link.end(cause);
                break;
            }
        }
    }
    link.backlog.len() < before
}

impl Transport {
    #[inline]
    pub(super) fn send_frame(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        let Some(link) = self.links.get_mut(peer).filter(|link| link.is_usable()) else { return Sent::Busy };
        let len = Prefix::LEN + HEADER_LEN + payload.len();
        assert!(len <= MAX_MESSAGE, "a payload is no longer than the profile allows");
        // One lane is always to be had, so that stopped peers cannot hold up the others.
        let has_lane =
            link.lanes == 0 || self.sending < self.limits.sends && 2 * link.lanes < self.limits.sends;
        if link.window.is_full() || !has_lane {
            return Sent::Busy;
        }
        enlist(&mut self.active, link);
        link.unannounced = true;
        self.counts.frames_sent += 1;
        let prefix = link.window.send(link.theirs.unwrap_or_default(), HEADER_LEN + payload.len());
        if let Some(message) = self.scratch.get_mut(..len).filter(|_| link.backlog.is_empty()) {
            compose(message, prefix, header, payload);
            match link.route(&self.port).inject(message) {
                Ok(true) => {
                    self.counts.frames_injected += 1;
                    return Sent::Queued;
                }
                Ok(false) => {}
                Err(cause) => {
                    link.end(cause);
                    return Sent::Busy;
                }
            }
        }
        let lane = match self.lanes.take(&self.domain, &self.port, Duty::Send(peer)) {
            Ok(lane) => lane,
            Err(cause) => {
                link.end(cause);
                return Sent::Busy;
            }
        };
        // SAFETY: the lane was free.
        compose(&mut unsafe { self.lanes.bytes(lane) }[..len], prefix, header, payload);
        self.sending += 1;
        link.lanes += 1;
        link.backlog.push_back((lane, len));
        post_backlog(link, &self.port, &self.lanes);
        self.counts.frames_backlogged += u64::from(!link.backlog.is_empty());
        Sent::Queued
    }

    /// Gives an endpoint its receives: that of a link, or the shared one.
    pub(super) fn stock(&mut self, owner: Option<PeerId>) -> Result<(), Error> {
        for _ in 0..self.limits.receives {
            self.unposted.push(self.lanes.take(&self.domain, &self.port, Duty::Receive(owner))?);
        }
        self.post_receives();
        Ok(())
    }

    #[inline]
    pub(super) fn post_receives(&mut self) {
        while let Some(&lane) = self.unposted.last() {
            let Duty::Receive(owner) = self.lanes.duty(lane) else {
                unreachable!("only receives are unposted")
            };
            let link = owner.and_then(|peer| self.links.get(peer));
            let endpoint = link.and_then(|link| link.endpoint.as_ref()).or(self.port.shared());
            let endpoint = endpoint.expect("a receive does not outlive its endpoint");
            // SAFETY: the lane is left alone until its completion, or until its endpoint is closed.
            match unsafe { endpoint.receive(self.lanes.buffer(lane, MAX_MESSAGE)) } {
                Ok(true) => {}
                Ok(false) => return,
                Err(cause) => self.end_links(owner, &cause),
            }
            self.unposted.pop();
        }
    }

    /// Handles one batch of completions, and says whether there were any.
    #[inline]
    pub(super) fn take_completions(&mut self, sink: &mut dyn Sink) -> bool {
        let Some(first) = self.domain.completions.next() else {
            self.lanes.reclaim();
            return false;
        };
        let mut next = Some(first);
        while let Some(completion) = next {
            match completion {
                Completion::Done(context, _) if context.is_null() => {}
                // SAFETY: every operation with a completion was posted with a lane's context.
                Completion::Done(context, len) => self.complete(unsafe { Lanes::of(context) }, Ok(len), sink),
                Completion::Failed(context, cause) => {
                    self.counts.error_completions += 1;
                    // A failed injection names no link. Its peer is dead, or the link stalls and ends.
                    if let Some(lane) = self.lanes.find(context) {
                        self.complete(lane, Err(cause), sink);
                    }
                }
                Completion::Broken(cause) => {
                    self.end_links(None, &cause);
                    return false;
                }
            }
            next = self.domain.completions.next_at_hand();
        }
        true
    }

    #[inline]
    fn complete(&mut self, lane: usize, result: Result<usize, Error>, sink: &mut dyn Sink) {
        match (self.lanes.duty(lane), result) {
            (Duty::Receive(_), Ok(len)) => {
                self.receive(lane, len, sink);
                self.unposted.push(lane);
            }
            (Duty::Receive(None), Err(_)) => self.unposted.push(lane),
            (Duty::Receive(owner), Err(cause)) => {
                self.end_links(owner, &Error::during("a receive failed", cause))
            }
            (Duty::Send(peer), result) => {
                self.release(lane, peer);
                if let Err(cause) = result {
                    self.end_links(Some(peer), &Error::during("a send failed", cause));
                }
            }
            (Duty::Piece { transfer, offset, len, .. }, result) => {
                self.complete_piece(lane, transfer, offset..offset + len, result.map(drop));
            }
            (Duty::Orphan, _) => self.lanes.assign(lane, Duty::Free),
            (Duty::Free | Duty::Retired, _) => {}
        }
    }

    /// Frees the lane of a send or a piece that has completed.
    #[inline]
    pub(super) fn release(&mut self, lane: usize, peer: PeerId) {
        self.lanes.assign(lane, Duty::Free);
        if let Some(link) = self.links.get_mut(peer) {
            link.lanes -= 1;
            link.advanced = true;
            self.sending -= 1;
        }
    }

    #[inline]
    fn receive(&mut self, lane: usize, len: usize, sink: &mut dyn Sink) {
        // SAFETY: its receive has completed, and it is not posted again before the next turn.
        let message = unsafe { self.lanes.bytes(lane) }.get(..len).unwrap_or_default();
        let parts = message.split_first_chunk().and_then(|(prefix, frame)| {
            let prefix = Prefix::decode(prefix);
            let link = self.links.get_mut(prefix.tag.peer()).filter(|link| link.ours == prefix.tag)?;
            Some((link, prefix, frame))
        });
        let Some((link, prefix, frame)) = parts else { return self.counts.strays += 1 };
        let Some((header, payload)) = frame.split_first_chunk() else {
            link.hear_probe();
            return link.raise(sink);
        };
        self.counts.frames_received += 1;
        enlist(&mut self.active, link);
        link.advanced |= link.window.acknowledge(prefix.ack);
        if link.is_up && link.window.accept(prefix.sequence, frame.len()) {
            sink.frame(prefix.tag.peer(), header, payload);
            link.deliver_kept(sink);
        } else {
            self.counts.frames_reordered += 1;
            if let Err(cause) = link.window.keep(prefix.sequence, frame) {
                link.end(cause);
            }
        }
    }

    /// Ends the link to one peer, or all links.
    #[cold]
    fn end_links(&mut self, only: Option<PeerId>, cause: &Error) {
        for (_, link) in self.links.iter_mut().filter(|(peer, _)| only.is_none_or(|only| only == *peer)) {
            link.end(cause.clone());
            enlist(&mut self.active, link);
        }
    }
}
