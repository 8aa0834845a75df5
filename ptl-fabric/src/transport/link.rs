//! What is kept for one peer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_connect::Channel;
use rankwire_ptl::handshake::Role;
use rankwire_ptl::{Error, HEADER_LEN, Peer, PeerId, Sink};

use super::port::Port;
use super::side::Record;
use super::trial::Trial;
use super::window::{Tag, Window};
use crate::ofi::{Endpoint, Route, random, sys};

/// A peer that answers this many pings over the time-out, while nothing moves, cannot be reached.
const PINGS: u32 = 10;

pub struct Link {
    pub peer: Arc<Peer>,
    /// Which end of the side channel we are.
    pub role: Role,
    /// Whether it has passed its trial.
    pub is_up: bool,
    pub trial: Trial,
    /// Its own endpoint, where the provider's are connected.
    pub endpoint: Option<Endpoint>,
    pub side: Channel,
    /// The peer on the shared endpoint, or `Some(0)` once its own is connected.
    pub address: Option<sys::fi_addr_t>,
    pub ours: Tag,
    pub theirs: Option<Tag>,
    /// Whether we were asked to connect, so that a failure is reported even before it is up.
    pub wanted: bool,
    pub window: Window,
    /// Lanes with messages that the provider had no room for, and their lengths, oldest first.
    pub backlog: VecDeque<(usize, usize)>,
    /// Transfers with pieces that are not posted yet, oldest first.
    pub transfers: VecDeque<usize>,
    /// The lanes that its sends and pieces hold.
    pub lanes: usize,
    /// Why it ends, once the frames that did arrive are delivered.
    pub ending: Option<Error>,
    /// Whether the peer has closed the side channel.
    pub has_left: bool,
    /// Whether it is in the module's list of links with work.
    pub listed: bool,
    /// Whether the peer may be asleep on something that we posted.
    pub unannounced: bool,
    /// Whether the provider has carried anything since the last tick.
    pub advanced: bool,
    /// The turns since it began to end in which no completion came.
    pub drained: u32,
    stall: Option<Stall>,
}

/// A time in which the link had work, and the provider carried none of it.
struct Stall {
    /// When the last ping was answered, or `None` while one is out.
    since: Option<Instant>,
    pongs: u32,
}

impl Link {
    pub fn new(peer: Arc<Peer>, role: Role, side: Channel, wanted: bool) -> Result<Self, Error> {
        Ok(Self {
            ours: Tag { slot: peer.id.0, cookie: random()? },
            peer,
            role,
            is_up: false,
            trial: Trial::default(),
            endpoint: None,
            side,
            address: None,
            theirs: None,
            wanted,
            window: Window::default(),
            backlog: VecDeque::new(),
            transfers: VecDeque::new(),
            lanes: 0,
            ending: None,
            has_left: false,
            listed: false,
            unannounced: false,
            advanced: false,
            drained: 0,
            stall: None,
        })
    }

    #[inline]
    pub fn is_usable(&self) -> bool {
        self.is_up && self.ending.is_none()
    }

    /// Whether the provider has something of ours to carry.
    #[inline]
    pub fn is_sending(&self) -> bool {
        self.window.awaits_ack() || self.lanes > 0 || !self.transfers.is_empty()
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.is_sending() || self.window.owes_ack() || !self.is_usable()
    }

    /// The way to the peer, once the link has its address.
    #[inline]
    pub fn route<'a>(&'a self, port: &'a Port) -> Route<'a> {
        let endpoint = self.endpoint.as_ref().or(port.shared()).expect("a link that sends has an endpoint");
        endpoint.to(self.address.unwrap_or_default())
    }

    #[cold]
    pub fn end(&mut self, cause: Error) {
        self.ending.get_or_insert(cause);
    }

    /// Delivers the frames that came early, as far as their turn has come.
    #[inline]
    pub fn deliver_kept(&mut self, sink: &mut dyn Sink) {
        while let Some(frame) = self.window.next_kept() {
            let (header, payload) =
                frame.split_first_chunk::<HEADER_LEN>().expect("only whole frames are kept");
            sink.frame(self.peer.id, header, payload);
        }
    }

    /// Sends the acknowledgement that is owed. With `wake`, also wakes a peer that has work to do.
    pub fn announce(&mut self, wake: bool) {
        if self.is_usable() && (self.window.owes_ack() || wake && self.unannounced && self.is_sending()) {
            Record::Ack(self.window.tell()).send(&mut self.side);
            self.unannounced = false;
        }
    }

    /// Ends the link if the peer runs and still nothing moves. A stopped peer answers no ping.
    /// A trial has half the time, as the next transport waits for it.
    pub fn watch(&mut self, now: Instant, timeout: Duration) {
        let waiting = self.is_sending() || !self.is_up;
        if std::mem::take(&mut self.advanced) || !waiting {
            self.stall = None;
            return;
        }
        let (pings, timeout) = if self.is_up { (PINGS, timeout) } else { (PINGS / 2, timeout / 2) };
        let stall = self.stall.get_or_insert(Stall { since: Some(now), pongs: 0 });
        if stall.pongs >= pings {
            self.end(Error::new(format!(
                "the peer is running, but the provider has carried nothing to it for {timeout:?}; \
                 check the fabric, or choose another with fabric.provider or fabric.domain"
            )));
        } else if stall.since.take_if(|since| now - *since >= timeout / pings).is_some() {
            Record::Ping.send(&mut self.side);
        }
    }

    pub fn hear_pong(&mut self) {
        if let Some(stall) = self.stall.as_mut().filter(|stall| stall.since.is_none()) {
            *stall = Stall { since: Some(Instant::now()), pongs: stall.pongs + 1 };
        }
    }

    /// Notes that the link has no work, so that a later stall starts afresh.
    pub fn rest(&mut self) {
        (self.listed, self.stall) = (false, None);
    }
}

/// Puts a link on the list of those with work.
#[inline]
pub fn enlist(active: &mut Vec<PeerId>, link: &mut Link) {
    if !std::mem::replace(&mut link.listed, true) {
        active.push(link.peer.id);
    }
}
