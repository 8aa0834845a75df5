//! The module of both components: sessions over a medium, each with a lifeline.

mod links;
mod stamps;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_ptl::{
    Arm, Counter, Error, Header, Module, Peer, PeerId, Profile, Sent, Sink, Site, Timestamp, Token, Turn,
    Values,
};
use serde::{Deserialize, Serialize};

use crate::lifeline::{Event, Lifelines, Proven};
use crate::medium::{Completion, Medium};
use crate::network::Network;
use crate::protocol::Limits;
use links::Links;

/// How long a module whose medium is full sleeps before it tries again.
const BLOCKED_PAUSE: Duration = Duration::from_micros(200);
/// The most batches that are read in one turn.
const TURN_BATCHES: usize = 4;
/// The most that are read in search of the last datagrams of a peer that has gone.
const DRAIN_BATCHES: usize = 2048;

/// What a module publishes.
#[derive(Serialize, Deserialize)]
struct Address {
    /// Where it listens for lifelines.
    ips: Vec<IpAddr>,
    port: u16,
    limits: Limits,
    medium: Vec<u8>,
}

pub(crate) struct Endpoint<M: Medium> {
    profile: Profile,
    address: Address,
    network: Network,
    retries: u32,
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
        network: Network,
        values: &Values,
        site: &Site,
    ) -> Result<Self, Error> {
        profile.eager_limit = values.number("eager_limit");
        profile.frag_size = values.number("frag_size");
        let (here, timeout) = (network.bind_address(), values.duration("peer_timeout"));
        let cannot_listen = |cause| Error::during(format_args!("cannot listen on {here}"), cause);
        let lifelines = Lifelines::new(profile.component, site, here, timeout, medium.descriptor())
            .map_err(cannot_listen)?;
        let port = lifelines.port().map_err(cannot_listen)?;
        Ok(Self {
            profile,
            address: Address { ips: network.ips(), port, limits: medium.limits(), medium: medium.address() },
            network,
            retries: values.number("retries") as u32,
            links: Links::new(values.flag("timestamps")),
            lifelines,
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

    /// Where to dial the peer's lifeline, best first.
    fn candidates(&self, peer: &Peer) -> Result<Vec<SocketAddr>, Error> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let address = self.address_of(peer)?;
        self.medium.reaches(&address.medium)?;
        let ips = self.network.rank(&address.ips, peer.same_host);
        if ips.is_empty() {
            return Err(Error::new(format!(
                "none of its addresses {:?} can be dialled from here; choose an interface with \
                 --set {}.if_include=...",
                address.ips, self.profile.component
            )));
        }
        Ok(ips.into_iter().map(|ip| SocketAddr::new(ip, address.port)).collect())
    }

    fn add_link(&mut self, proven: &Proven) -> Result<(), Error> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let theirs = self.address_of(&proven.peer)?;
        let (route, mtu) = self.medium.route(&theirs.medium, proven.path)?;
        let ours = self.address.limits;
        let path = Limits { mtu: ours.mtu.min(mtu), ..ours }.shared_with(theirs.limits);
        self.links.add(proven, route, path, ours);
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
        self.remove_link(peer, false);
        self.report_abandoned(sink);
        sink.failed(peer, cause);
    }

    fn report_abandoned(&mut self, sink: &mut dyn Sink) {
        self.abandoned.drain(..).for_each(|token| sink.landed(token, false));
    }

    /// Takes in a batch of completions, and says whether there may be more.
    fn receive(&mut self, ready: bool, now: &mut Option<Instant>, sink: &mut dyn Sink) -> bool {
        let links = &mut self.links;
        let polled = self.medium.poll(ready, |completion| match completion {
            Completion::Received(datagram, stamp) => {
                links.take_in(*now.get_or_insert_with(Instant::now), datagram, stamp, sink);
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
            Event::Up(proven) => match self.add_link(&proven) {
                Ok(()) => sink.up(proven.peer.id),
                Err(cause) => self.fail(proven.peer.id, cause, sink),
            },
            Event::Pong(peer) => {
                if self.links.by_peer.get_mut(peer).is_some_and(|link| link.pong() >= self.retries) {
                    let cause = format!(
                        "it runs, but has acknowledged none of {} retransmissions; {}",
                        self.retries,
                        self.medium.advice()
                    );
                    self.fail(peer, Error::new(cause), sink);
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
                let session = self.links.by_peer.get(peer).map(|link| &link.session);
                let cause = if session.is_some_and(|it| it.acknowledged() == 0 && !it.is_settled()) {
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
        self.candidates(peer).map(drop)
    }

    fn connect(&mut self, peer: &Arc<Peer>) {
        self.lifelines.dial(peer, self.candidates(peer));
    }

    fn disconnect(&mut self, peer: PeerId) {
        self.remove_link(peer, true);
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
        // Lifelines come first: a link's first datagram follows hard on the verdict.
        if (ready || self.lifelines.is_dialling()) && self.lifelines.poll() {
            moved = true;
            while let Some(event) = self.lifelines.next_event() {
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
                if link.session.handle_timeout(now, tally) && !std::mem::replace(&mut link.pinged, true) {
                    self.lifelines.ping(peer);
                }
            });
        }
        Turn {
            moved: moved || self.datagrams() != before,
            pending: !self.links.active.is_empty() || self.lifelines.is_dialling(),
        }
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.lifelines.descriptor()
    }

    fn arm(&mut self) -> Arm {
        let now = Instant::now();
        self.links.transmit_all(now, &mut self.medium, |_, link, _| link.session.hasten_ack());
        if !self.abandoned.is_empty() || !self.medium.arm() || self.lifelines.is_ready() {
            self.roused = true;
            return Arm::Busy;
        }
        let retry = self.links.blocked.then(|| now + BLOCKED_PAUSE);
        Arm::Sleep([self.links.deadline(), self.lifelines.deadline(), retry].into_iter().flatten().min())
    }

    fn describe(&self, peer: PeerId) -> Option<String> {
        self.links.by_peer.get(peer).map(|link| format!("datagrams of up to {} bytes", link.mtu))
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
            ("retransmissions", tally.retransmissions),
            ("timeouts", tally.timeouts),
            ("duplicates", tally.duplicates),
            ("out_of_order", tally.out_of_order),
        ];
        let figures = figures.into_iter().map(|(name, value)| Counter::new(name, value));
        figures.chain(self.medium.counters()).collect()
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
