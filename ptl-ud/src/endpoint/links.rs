//! The links that are up, and the datagrams that go in and out of them.

use std::collections::VecDeque;
use std::time::Instant;

use rankwire_connect::Datagrams;
use rankwire_ptl::handshake::Role;
use rankwire_ptl::{Error, Header, PeerId, PeerMap, Sink};
use rustc_hash::FxHashMap;

use super::sealing::{self, Sealer};
use super::stamps::{Stamping, Stamps};
use super::trial::{Trial, Trying};
use crate::lifeline::Proven;
use crate::medium::{BATCH, Medium, Parts, Stamp};
use crate::protocol::{Flow, Limits, Packet, Session, Tally, Transmit};

/// With no more links than this, each keeps its buffers while it is idle.
const WARM_LINKS: usize = 16;

pub(super) struct Link<R> {
    pub session: Session,
    pub route: R,
    pub cipher: Option<Datagrams>,
    pub mtu: u32,
    /// Whether a ping awaits its pong.
    pub pinged: bool,
    pub trial: Trial,
    /// Whether we were asked to connect, so that a failure is reported even before it is up.
    pub wanted: bool,
    inbound_tag: u64,
    listed: bool,
    broken: bool,
    /// How much was acknowledged at the last pong, and how many pongs have found it so.
    stall: (u64, u32),
    /// The frames that are to get a stamp and have yet to leave, each with its end in the stream.
    unstamped: VecDeque<(u64, Header)>,
    placing: Option<(PeerId, Header)>,
}

impl<R> Link<R> {
    /// Notes a pong, and says how many in a row have come with nothing newly acknowledged.
    pub fn pong(&mut self) -> u32 {
        let acknowledged = self.session.acknowledged();
        self.pinged = false;
        self.stall = (acknowledged, if self.stall.0 == acknowledged { self.stall.1 + 1 } else { 0 });
        self.stall.1
    }

    /// Whether the peer was seen to run while it acknowledged nothing at all. One that only died was not.
    pub fn was_never_heard(&self) -> bool {
        self.session.acknowledged() == 0 && self.stall.1 > 0
    }
}

pub(super) struct Links<R> {
    pub by_peer: PeerMap<Link<R>>,
    /// The links that may have something to send, or a deadline.
    pub active: Vec<PeerId>,
    /// The links that are to fail.
    pub broken: Vec<(PeerId, Error)>,
    pub stamps: Option<Stamps>,
    pub tally: Tally,
    pub datagrams_sent: u64,
    pub datagrams_received: u64,
    pub datagrams_foreign: u64,
    /// Those that bore the tag of an encrypted link, and were changed, repeated, or under its old keys.
    pub datagrams_rejected: u64,
    /// Whether the medium had no room for a datagram.
    pub blocked: bool,
    by_tag: FxHashMap<u64, PeerId>,
    batch: Vec<Transmit>,
    sealer: Sealer,
    /// Room for a decrypted datagram, once any link is encrypted.
    opened: Option<Vec<u8>>,
}

impl<R> Links<R> {
    pub fn new(timestamps: bool) -> Self {
        Self {
            by_peer: PeerMap::default(),
            active: Vec::new(),
            broken: Vec::new(),
            stamps: timestamps.then(Stamps::default),
            tally: Tally::default(),
            datagrams_sent: 0,
            datagrams_received: 0,
            datagrams_foreign: 0,
            datagrams_rejected: 0,
            blocked: false,
            by_tag: FxHashMap::default(),
            batch: Vec::with_capacity(BATCH),
            sealer: Sealer::default(),
            opened: None,
        }
    }

    pub fn add(&mut self, proven: &mut Proven, route: R, path: Limits, ours: Limits) {
        let flow = |at: usize| Flow {
            tag: u64::from_le_bytes(std::array::from_fn(|i| proven.key[at + i])),
            first: u32::from_le_bytes(std::array::from_fn(|i| proven.key[at + 8 + i])),
        };
        let [outbound, inbound] = if proven.role == Role::Dialler { [0, 16] } else { [16, 0] }.map(flow);
        let peer = proven.peer.id;
        let (cipher, mtu, mut path) = (proven.cipher.take(), path.mtu, path);
        if cipher.is_some() {
            path.mtu -= Datagrams::OVERHEAD as u32;
            self.opened.get_or_insert_default();
        }
        let link = Link {
            session: Session::new(peer, outbound, inbound, path, ours),
            route,
            cipher,
            mtu,
            pinged: false,
            trial: Trial::Passed,
            wanted: proven.wanted,
            inbound_tag: inbound.tag,
            listed: false,
            broken: false,
            stall: (0, 0),
            unstamped: VecDeque::new(),
            placing: None,
        };
        self.by_tag.insert(inbound.tag, peer);
        self.by_peer.insert(peer, link);
    }

    /// Puts a new link on trial.
    pub fn probe(&mut self, peer: PeerId) {
        let Some(link) = self.by_peer.get_mut(peer) else { return };
        link.session.push(&Header::default(), &vec![0; link.mtu as usize], &mut self.tally);
        (link.trial, link.listed) = (Trial::Begun, true);
        self.active.push(peer);
    }

    pub fn remove(&mut self, peer: PeerId) -> Option<Link<R>> {
        let link = self.by_peer.remove(peer)?;
        self.by_tag.remove(&link.inbound_tag);
        self.active.retain(|active| *active != peer);
        self.broken.retain(|(broken, _)| *broken != peer);
        Some(link)
    }

    pub fn peers(&self) -> Vec<PeerId> {
        self.by_tag.values().copied().collect()
    }

    /// Copies a frame to its link, if that has room. Says whether a whole datagram now waits.
    pub fn push(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Option<bool> {
        let link = self.by_peer.get_mut(peer).filter(|link| link.trial == Trial::Passed)?;
        let end = link.session.push(header, payload, &mut self.tally)?;
        if self.stamps.is_some() {
            link.unstamped.push_back((end, *header));
        }
        if !std::mem::replace(&mut link.listed, true) {
            self.active.push(peer);
        }
        Some(link.session.has_full_segment())
    }

    /// As [`Self::take_in`], for a datagram from the medium, which must be encrypted if its link is.
    pub fn receive(&mut self, now: Instant, datagram: &[u8], stamp: Option<Stamp>, sink: &mut dyn Sink) {
        let peer = self.opened.as_ref().and_then(|_| self.by_tag.get(&sealing::tag_of(datagram)?));
        let Some(cipher) = peer.and_then(|&peer| self.by_peer.get_mut(peer)?.cipher.as_mut()) else {
            return self.take_in(now, datagram, stamp, sink);
        };
        let mut room = self.opened.replace(Vec::new()).unwrap_or_default();
        match sealing::open(cipher, datagram, &mut room) {
            Some(datagram) => self.take_in(now, datagram, stamp, sink),
            None => self.datagrams_rejected += 1,
        }
        self.opened = Some(room);
    }

    /// Hands a datagram to the link whose tag it bears, if any does.
    pub fn take_in(&mut self, now: Instant, datagram: &[u8], stamp: Option<Stamp>, sink: &mut dyn Sink) {
        let find = |packet: Packet<'_>| self.by_tag.get(&packet.tag()).copied();
        let packet = Packet::parse(datagram);
        let Some((packet, peer)) = packet.zip(packet.and_then(find)) else {
            return self.datagrams_foreign += 1;
        };
        let Some(link) = self.by_peer.get_mut(peer).filter(|link| !link.broken) else { return };
        self.datagrams_received += 1;
        let mut stamping;
        let sink: &mut dyn Sink = match self.stamps.as_mut().zip(stamp) {
            Some((stamps, stamp)) => {
                stamping = Stamping { sink, stamps, stamp, placing: &mut link.placing };
                &mut stamping
            }
            None => sink,
        };
        let handled = if link.trial == Trial::Passed {
            link.session.handle_packet(now, &packet, sink, &mut self.tally)
        } else {
            let mut sink = Trying { sink, trial: &mut link.trial };
            let handled = link.session.handle_packet(now, &packet, &mut sink, &mut self.tally);
            if link.session.acknowledged() > link.mtu.into() {
                sink.pass(peer);
            }
            handled
        };
        if let Err(cause) = handled {
            link.broken = true;
            self.broken.push((peer, cause));
        }
        if !std::mem::replace(&mut link.listed, true) {
            self.active.push(peer);
        }
    }

    /// Sends all that a link's window and the medium allow.
    pub fn transmit(&mut self, peer: PeerId, now: Instant, medium: &mut impl Medium<Route = R>) {
        let Some(link) = self.by_peer.get_mut(peer) else { return };
        loop {
            self.batch.clear();
            let next = || link.session.poll_transmit(now, &mut self.tally);
            self.batch.extend(std::iter::from_fn(next).take(BATCH));
            let parts = |transmit| link.session.parts(transmit);
            let mut send = |datagrams: &[Parts]| match &mut link.cipher {
                Some(cipher) => {
                    self.sealer.transmit(cipher, datagrams, |it| medium.transmit(&link.route, it))
                }
                None => medium.transmit(&link.route, datagrams),
            };
            let taken = match &self.batch[..] {
                [] => return,
                [only] => send(&[parts(only)]),
                batch => {
                    let all: [Parts; BATCH] =
                        std::array::from_fn(|i| batch.get(i).map(parts).unwrap_or_default());
                    send(&all[..batch.len()])
                }
            };
            let (sent, refused) = self.batch.split_at(taken);
            self.datagrams_sent += taken as u64;
            if let Some(stamps) = &mut self.stamps {
                for transmit in sent {
                    let ended = link.unstamped.partition_point(|(end, _)| *end <= transmit.reach());
                    stamps.transmitted(peer, link.unstamped.drain(..ended).map(|(_, header)| header));
                }
            }
            refused.iter().for_each(|transmit| link.session.take_back(transmit));
            self.blocked |= !refused.is_empty();
            if taken < BATCH {
                return;
            }
        }
    }

    /// Gives each active link its turn, after `prepare`, and drops those with no work from the list.
    pub fn transmit_all(
        &mut self,
        now: Instant,
        medium: &mut impl Medium<Route = R>,
        mut prepare: impl FnMut(PeerId, &mut Link<R>, &mut Tally),
    ) {
        if std::mem::take(&mut self.blocked) && !self.active.is_empty() {
            // The first in the list must not always get what room there is.
            self.active.rotate_left(1);
        }
        let mut active = std::mem::take(&mut self.active);
        active.retain(|&peer| {
            if let Some(link) = self.by_peer.get_mut(peer) {
                prepare(peer, link, &mut self.tally);
            }
            self.transmit(peer, now, medium);
            let Some(link) = self.by_peer.get_mut(peer) else { return false };
            link.listed = !link.session.is_settled();
            if !link.listed && self.by_tag.len() > WARM_LINKS {
                link.session.shrink();
            }
            link.listed
        });
        self.active = active;
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.active.iter().filter_map(|&peer| self.by_peer.get(peer)?.session.deadline()).min()
    }
}
