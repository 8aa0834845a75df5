//! The module of both components: sessions over a medium, each with a lifeline.

mod links;
mod sealing;
mod stamps;
#[cfg(test)]
mod tests;
mod trial;

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_connect::{Connector, Datagrams, Host, Need, Options, Plan};
use rankwire_ptl::{
    Arm, Counter, Error, Header, Module, Peer, PeerId, Profile, Sent, Sink, Site, Timestamp, Token, Turn,
    Values,
};
use serde::{Deserialize, Serialize};

use crate::lifeline::{Event, Lifelines, Proven};
use crate::medium::{Completion, Medium};
use crate::protocol::Limits;
use links::{Link, Links};
use trial::Trial;

/// How long a module whose medium is full sleeps before it tries again.
const BLOCKED_PAUSE: Duration = Duration::from_micros(200);
/// The most batches that are read in one turn.
const TURN_BATCHES: usize = 4;
/// The most that are read in search of the last datagrams of a peer that has gone.
const DRAIN_BATCHES: usize = 2048;

/// A link on trial gets this many times fewer retransmissions, as the next transport waits for it.
const TRIAL_HASTE: u32 = 4;

/// What a module publishes.
#[derive(Serialize, Deserialize)]
struct Address {
    /// Where it listens for lifelines.
    lifelines: Vec<u8>,
    medium: Vec<u8>,
}

/// What a module tells each peer on the lifeline: its limits, and its medium's address.
type Introduction = (Limits, Vec<u8>);

pub(crate) struct Endpoint<M: Medium> {
    profile: Profile,
    address: Address,
    host: Host,
    retries: u32,
    site: Site,
    // Routes are dropped before the medium that they belong to.
    links: Links<M::Route>,
    lifelines: Lifelines,
    medium: M,
    /// Why the medium is of no more use.
    fault: Option<Error>,
    /// Placements that ended with their link, and have yet to be reported.
    abandoned: Vec<Token>,
    /// Whether `arm` found work, so that the next turn looks everywhere.
    roused: bool,
}

impl<M: Medium> Endpoint<M> {
    pub fn open(
        mut profile: Profile,
        medium: M,
        host: Host,
        values: &Values,
        site: &Site,
    ) -> Result<Self, Error> {
        profile.eager_limit = values.number("eager_limit");
        profile.frag_size = values.number("frag_size");
        // Keepalive counts in whole seconds, and one lost probe must not be fatal.
        let timeout = values.duration("peer_timeout").max(Duration::from_secs(2));
        let introduction: Introduction = (medium.limits(), medium.address());
        let options = Options::new(site, timeout, timeout)
            .introducing(postcard::to_stdvec(&introduction).unwrap_or_default());
        let options = if medium.follows_link_policy() { options.following(site.links) } else { options };
        let (connector, listening) = Connector::listen(&host, 0, options)?;
        let watched = medium.descriptors().into_iter().try_for_each(|device| connector.reactor.watch(device));
        watched.map_err(|cause| Error::during("cannot wait for datagrams", cause))?;
        Ok(Self {
            profile,
            address: Address { lifelines: listening, medium: medium.address() },
            host,
            retries: values.number("retries") as u32,
            site: site.clone(),
            links: Links::new(values.flag("timestamps")),
            lifelines: Lifelines::new(connector, timeout),
            medium,
            fault: None,
            abandoned: Vec::new(),
            roused: false,
        })
    }

    fn address_of(&self, peer: &Peer) -> Result<Address, Error> {
        let component = self.profile.component;
        let bytes = peer.addresses_of(component).next();
        let bytes = bytes.ok_or_else(|| Error::new(format!("it has not opened {component}")))?;
        postcard::from_bytes(bytes).map_err(|_| Error::new(format!("its {component} address is malformed")))
    }

    /// Where to dial the peer's lifeline.
    fn plan(&self, peer: &Peer) -> Result<Plan, Error> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let address = self.address_of(peer)?;
        self.medium.reaches(&address.medium)?;
        self.host.plan(0, [&address.lifelines[..]], peer.same_host)
    }

    /// A route that goes the way of a lifeline, and what both ends can take on it.
    fn route(&mut self, proven: &Proven) -> Result<(M::Route, Limits), Error> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let (theirs, address): Introduction = postcard::from_bytes(&proven.introduction)
            .map_err(|_| Error::new("its introduction is malformed"))?;
        let (route, mtu) = self.medium.route(&address, proven.path)?;
        let ours = self.medium.limits();
        Ok((route, Limits { mtu: ours.mtu.min(mtu), ..ours }.shared_with(theirs)))
    }

    fn add_link(&mut self, proven: &mut Proven) -> Result<(), Error> {
        let (route, path) = self.route(proven)?;
        self.links.add(proven, route, path, self.medium.limits());
        Ok(())
    }

    /// Has a link's datagrams follow its new lifeline. Those that are on their way count as lost.
    fn move_link(&mut self, proven: Proven) -> Result<(), Error> {
        let (mut route, _) = self.route(&proven)?;
        if let Some(link) = self.links.by_peer.get_mut(proven.peer.id) {
            std::mem::swap(&mut link.route, &mut route);
            (link.cipher, link.pinged) = (proven.cipher, false);
        }
        self.medium.release(route);
        Ok(())
    }

    /// Forgets a link. If we are `leaving`, what the peer may lack goes by the lifeline.
    fn remove_link(&mut self, peer: PeerId, leaving: bool) {
        let Some(mut link) = self.links.remove(peer) else {
            return self.lifelines.hang_up(peer, std::iter::empty());
        };
        let remainder = if leaving { link.session.remainder(Instant::now()) } else { Vec::new() };
        self.lifelines.hang_up(peer, remainder.iter().map(|transmit| link.session.parts(transmit)));
        self.medium.release(link.route);
        self.abandoned.extend(link.session.abandon());
    }

    fn fail(&mut self, peer: PeerId, cause: Error, sink: &mut dyn Sink) {
        let is_known =
            self.links.by_peer.get(peer).is_none_or(|link| link.wanted || link.trial == Trial::Passed);
        self.remove_link(peer, false);
        self.report_abandoned(sink);
        if is_known {
            sink.failed(peer, cause);
        }
    }

    fn report_abandoned(&mut self, sink: &mut dyn Sink) {
        self.abandoned.drain(..).for_each(|token| sink.landed(token, false));
    }

    /// Takes in a batch of completions, and says whether there may be more.
    fn receive(&mut self, ready: bool, now: &mut Option<Instant>, sink: &mut dyn Sink) -> bool {
        let links = &mut self.links;
        let polled = self.medium.poll(ready, |completion| match completion {
            Completion::Received(datagram, stamp) => {
                links.receive(*now.get_or_insert_with(Instant::now), datagram, stamp, sink);
            }
            Completion::Sent(stamp) => links.stamps.iter_mut().for_each(|stamps| stamps.completed(stamp)),
        });
        polled.unwrap_or_else(|cause| {
            links.broken = links.peers().into_iter().map(|peer| (peer, cause.clone())).collect();
            self.fault.get_or_insert(cause);
            false
        })
    }

    fn handle(&mut self, event: Event, sink: &mut dyn Sink) {
        match event {
            Event::Up(mut proven) => match self.add_link(&mut proven) {
                Ok(()) if self.medium.needs_trial() => self.links.probe(proven.peer.id),
                Ok(()) => sink.up(proven.peer.id),
                Err(cause) => {
                    self.site.mention_fallback(&self.profile, &cause);
                    self.fail(proven.peer.id, cause, sink);
                }
            },
            Event::Again(proven, has_healed) => {
                let peer = proven.peer.id;
                match self.move_link(proven) {
                    Ok(()) if has_healed => sink.healed(peer),
                    Ok(()) => {}
                    Err(cause) => self.fail(peer, cause, sink),
                }
            }
            Event::Unreachable(peer, cause) => sink.failed(peer, cause),
            Event::Pong(peer) => {
                let Some(link) = self.links.by_peer.get_mut(peer) else { return };
                let is_up = link.trial == Trial::Passed;
                let retries = if is_up { self.retries } else { self.retries.div_ceil(TRIAL_HASTE) };
                if link.pong() >= retries {
                    let cause = Error::new(format!(
                        "it runs, but has acknowledged none of {retries} retransmissions; {}",
                        self.medium.advice()
                    ));
                    if !is_up {
                        self.site.mention_fallback(&self.profile, &cause);
                    }
                    self.fail(peer, cause, sink);
                }
            }
            Event::Datagram(datagram) => self.links.take_in(Instant::now(), &datagram, None, sink),
            Event::Ended(peer, cause) => {
                for _ in 0..DRAIN_BATCHES {
                    if !self.receive(true, &mut None, sink) {
                        break;
                    }
                }
                // The peer may have given up on a blocked path just before we would have.
                let cause = if self.links.by_peer.get(peer).is_some_and(Link::was_never_heard) {
                    Error::new(format!("{cause}, and had acknowledged no datagram; {}", self.medium.advice()))
                } else {
                    cause
                };
                let broken = self.links.broken.iter().find(|(broken, _)| *broken == peer);
                self.fail(peer, broken.map_or(cause, |(_, first)| first.clone()), sink);
            }
        }
    }

    fn datagrams(&self) -> u64 {
        self.links.datagrams_sent + self.links.datagrams_received
    }
}

// SAFETY: it borrows nothing to send. A placement is written only by its link's session, within its
// length, and is reported by that session when whole, or from `abandoned` once the session is gone.
unsafe impl<M: Medium> Module for Endpoint<M> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn address(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.address).unwrap_or_default()
    }

    fn reaches(&self, peer: &Peer) -> Result<(), Error> {
        self.plan(peer).map(drop)
    }

    fn connect(&mut self, peer: &Arc<Peer>) {
        self.links.by_peer.get_mut(peer.id).into_iter().for_each(|link| link.wanted = true);
        self.lifelines.connector.connect(peer, self.plan(peer));
    }

    fn disconnect(&mut self, peer: PeerId) {
        self.remove_link(peer, true);
        self.lifelines.connector.disconnect(peer);
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], hold: bool) -> Sent {
        let Some(full) = self.links.push(peer, header, payload) else { return Sent::Busy };
        if full || !hold {
            self.links.transmit(peer, Instant::now(), &mut self.medium);
        }
        Sent::Queued
    }

    fn flush(&mut self) {
        if !self.links.active.is_empty() {
            self.links.transmit_all(Instant::now(), &mut self.medium, |_, _, _| {});
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        let ready = std::mem::take(&mut self.roused) || ready;
        let before = self.datagrams();
        let mut moved = !self.abandoned.is_empty();
        self.report_abandoned(sink);
        // Lifelines come first: a link's first datagram follows hard on the handshake.
        if ready || self.lifelines.connector.is_busy() {
            moved |= self.lifelines.connector.poll();
            while let Some(event) = self.lifelines.next_event() {
                moved = true;
                self.handle(event, sink);
            }
        }
        let mut now = None;
        for _ in 0..TURN_BATCHES {
            if !self.receive(ready, &mut now, sink) {
                break;
            }
            moved = true;
        }
        while let Some((peer, cause)) = self.links.broken.pop() {
            moved = true;
            self.fail(peer, cause, sink);
        }
        if !self.links.active.is_empty() {
            let now = now.unwrap_or_else(Instant::now);
            self.links.transmit_all(now, &mut self.medium, |peer, link, tally| {
                if link.cipher.as_ref().is_some_and(Datagrams::is_worn) {
                    self.lifelines.connector.mend(peer, Need::Worn);
                }
                if !link.session.handle_timeout(now, tally) {
                } else if std::mem::replace(&mut link.pinged, true) {
                    self.lifelines.suspect(peer);
                } else {
                    self.lifelines.ping(peer);
                }
            });
        }
        Turn {
            moved: moved || self.datagrams() != before,
            pending: !self.links.active.is_empty() || self.lifelines.connector.is_busy(),
        }
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.lifelines.connector.reactor.descriptor()
    }

    fn arm(&mut self) -> Arm {
        let now = Instant::now();
        self.links.transmit_all(now, &mut self.medium, |_, link, _| link.session.hasten_ack());
        if !self.abandoned.is_empty() || !self.medium.arm() {
            self.roused = true;
            return Arm::Busy;
        }
        let retry = self.links.blocked.then(|| now + BLOCKED_PAUSE);
        Arm::Sleep([self.links.deadline(), retry].into_iter().flatten().min())
    }

    fn describe(&self, peer: PeerId) -> Option<String> {
        let link = self.links.by_peer.get(peer)?;
        let encrypted = if link.cipher.is_some() { ", encrypted" } else { "" };
        Some(format!("datagrams of up to {} bytes{encrypted}", link.mtu))
    }

    fn counters(&self) -> Vec<Counter> {
        let (links, tally) = (&self.links, self.links.tally);
        let figures = [
            ("frames_sent", tally.frames_sent),
            ("frames_received", tally.frames_received),
            ("bytes_sent", tally.bytes_sent),
            ("bytes_received", tally.bytes_received),
            ("datagrams_sent", links.datagrams_sent),
            ("datagrams_received", links.datagrams_received),
            ("datagrams_foreign", links.datagrams_foreign),
            ("datagrams_rejected", links.datagrams_rejected),
            ("retransmissions", tally.retransmissions),
            ("timeouts", tally.timeouts),
            ("duplicates", tally.duplicates),
            ("out_of_order", tally.out_of_order),
        ];
        let figures = figures.into_iter().map(|(name, value)| Counter::new(name, value));
        let healing =
            self.lifelines.connector.counters().into_iter().filter(|_| self.medium.follows_link_policy());
        figures.chain(healing).chain(self.medium.counters()).collect()
    }

    fn take_timestamps(&mut self) -> Vec<Timestamp> {
        self.links.stamps.as_mut().map(|stamps| stamps.take()).unwrap_or_default()
    }
}

impl<M: Medium> Drop for Endpoint<M> {
    fn drop(&mut self) {
        self.links.peers().into_iter().for_each(|peer| self.remove_link(peer, true));
    }
}
