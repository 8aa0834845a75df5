//! Makes links and ends them.
//!
//! On a new side channel each end offers its tag and its endpoint's name. With connected endpoints
//! the dialler then connects, and shows the acceptor's tag.

use rankwire_connect::{Channel, Connection, is_hang_up, plain};
use rankwire_ptl::handshake::Role;
use rankwire_ptl::{Error, PeerId, Sink};

use super::Transport;
use super::lanes::Duty;
use super::link::{Link, enlist};
use super::port::Port;
use super::side::Record;
use super::window::{Prefix, Tag};
use crate::ofi::{Endpoint, Event, Info};

impl Transport {
    /// Starts a link with a new connection as its side channel.
    pub(super) fn admit(
        &mut self,
        Connection { socket, peer, role, wanted, .. }: Connection,
        sink: &mut dyn Sink,
    ) {
        let id = peer.id;
        let start = || {
            self.check_room(&peer)?;
            let side = Channel::new(socket, id, self.limits.timeout, &self.connector.reactor);
            let side = side.map_err(|cause| Error::during("cannot keep the side channel", cause))?;
            let mut link = Link::new(peer, role, side, wanted)?;
            Record::Offer(link.ours, self.port.name()?).send(&mut link.side);
            Ok(link)
        };
        match start() {
            Ok(link) => enlist(&mut self.active, self.links.insert(id, link)),
            Err(cause) => {
                self.connector.release(id);
                if wanted {
                    sink.failed(id, cause);
                }
            }
        }
    }

    /// Reads a link's side channel.
    pub(super) fn hear(&mut self, id: PeerId, sink: &mut dyn Sink) {
        let Some(link) = self.links.get_mut(id).filter(|link| link.ending.is_none()) else { return };
        enlist(&mut self.active, link);
        if let (Err(cause), Some(link)) = (self.take_records(id, sink), self.links.get_mut(id)) {
            link.end(cause);
        }
    }

    fn take_records(&mut self, id: PeerId, sink: &mut dyn Sink) -> Result<(), Error> {
        while let Some(link) = self.links.get_mut(id) {
            match Record::receive(&mut link.side) {
                Ok(None) => break,
                Ok(Some(Record::Offer(tag, name))) => self.take_offer(id, tag, &name)?,
                Ok(Some(Record::Ack(ack))) => link.advanced |= link.window.acknowledge(ack),
                Ok(Some(Record::Ping)) => {
                    link.announce(false);
                    Record::Pong.send(&mut link.side);
                }
                Ok(Some(Record::Pong)) => link.hear_pong(),
                Ok(Some(Record::Heard)) => {
                    link.trial.confirmed = true;
                    link.raise(sink);
                }
                Err(cause) if is_hang_up(&cause) => {
                    link.has_left = true;
                    return Err(Error::new("the peer closed the connection"));
                }
                Err(cause) => return Err(Error::during("lost the side channel", plain(&cause))),
            }
        }
        Ok(())
    }

    fn take_offer(&mut self, id: PeerId, tag: Tag, name: &[u8]) -> Result<(), Error> {
        let Some(link) = self.links.get_mut(id) else { return Ok(()) };
        if link.theirs.replace(tag).is_some() {
            return Err(Error::new("the peer made a second offer"));
        }
        if self.port.shared().is_some() {
            link.address = Some(self.domain.resolve(name)?);
        } else if link.role == Role::Dialler {
            let ticket = Prefix { tag, ..Prefix::default() }.encode();
            link.endpoint = Some(Endpoint::connect(&self.domain, name, &ticket)?);
            self.stock(Some(id))?;
        }
        self.probe(id)
    }

    /// Takes the events of connected endpoints, and says whether there were any.
    pub(super) fn take_events(&mut self) -> bool {
        let mut moved = false;
        while let Some(event) = self.domain.events.as_mut().and_then(|events| events.next()) {
            moved = true;
            match event {
                Event::Request(source, request, data) => self.take_request(source, request, &data),
                Event::Connected(source) => {
                    if let Some(link) = self.link_with(source) {
                        link.address = Some(0);
                        let id = link.peer.id;
                        if let (Err(cause), Some(link)) = (self.probe(id), self.links.get_mut(id)) {
                            link.end(cause);
                        }
                    }
                }
                Event::Ended(source, cause) => self.link_with(source).map_or((), |link| link.end(cause)),
            }
        }
        moved
    }

    fn link_with(&mut self, source: usize) -> Option<&mut Link> {
        let is_source =
            |link: &Link| link.endpoint.as_ref().is_some_and(|endpoint| endpoint.source() == source);
        let (_, link) = self.links.iter_mut().find(|(_, link)| is_source(link))?;
        enlist(&mut self.active, link);
        Some(link)
    }

    fn take_request(&mut self, source: usize, request: Info, data: &[u8]) {
        let Port::Listener(listener) = &self.port else { return };
        if source != listener.source() {
            return;
        }
        let tag = data.first_chunk().map(|bytes| Prefix::decode(bytes).tag);
        let expected = |link: &&mut Link| {
            Some(link.ours) == tag && link.endpoint.is_none() && link.role == Role::Acceptor
        };
        let Some(link) = tag.and_then(|tag| self.links.get_mut(tag.peer())).filter(expected) else {
            self.counts.strays += 1;
            return listener.reject(request);
        };
        let id = link.peer.id;
        let accepted =
            Endpoint::open(&self.domain, &request).and_then(|new| link.endpoint.insert(new).accept());
        if let (Err(cause), Some(link)) =
            (accepted.and_then(|()| self.stock(Some(id))), self.links.get_mut(id))
        {
            link.end(cause);
        }
    }

    /// Reports the end of a link, and lets the peer's next dial in.
    pub(super) fn fail(&mut self, id: PeerId, cause: Error, sink: &mut dyn Sink) {
        let known = self.links.get(id).is_some_and(|link| link.is_up || link.wanted);
        if self.links.get(id).is_some_and(|link| !link.is_up && !link.has_left) {
            self.site.mention_fallback(&self.profile, &cause);
        }
        self.remove(id, &cause);
        if known {
            sink.failed(id, cause);
        }
        self.connector.release(id);
    }

    /// Forgets a link, takes its lanes back as far as the provider lets go, and ends its transfers.
    pub(super) fn remove(&mut self, id: PeerId, cause: &Error) {
        let Some(mut link) = self.links.remove(id) else { return };
        self.active.retain(|peer| *peer != id);
        self.sending -= link.lanes;
        link.backlog.iter().for_each(|(lane, _)| self.lanes.assign(*lane, Duty::Free));
        let closed = link.endpoint.take().is_some();
        let next = if closed { Duty::Retired } else { Duty::Orphan };
        for lane in 0..self.lanes.count() {
            match self.lanes.duty(lane) {
                Duty::Send(peer) | Duty::Receive(Some(peer)) if peer == id => self.lanes.assign(lane, next),
                Duty::Piece { peer, transfer, .. } if peer == id && (closed || !self.rma.is_direct()) => {
                    self.lanes.assign(lane, next);
                    self.rma.abandon_piece(transfer);
                }
                _ => {}
            }
        }
        self.unposted.retain(|lane| self.lanes.duty(*lane) != Duty::Retired);
        self.rma.end_link(id, cause, &mut self.reports);
    }

    /// Closes the endpoint that all peers share, which is the only way to take lent memory back from the provider.
    #[cold]
    pub(super) fn give_up(&mut self, sink: &mut dyn Sink) {
        let cause = Error::new(format!(
            "the endpoint was closed, as the provider held on to a transfer with a lost peer for {:?}",
            self.limits.timeout
        ));
        self.port = Port::Closed(cause.clone());
        for peer in self.links.iter().map(|(peer, _)| peer).collect::<Vec<_>>() {
            self.fail(peer, cause.clone(), sink);
        }
        self.rma.abandon_all(&mut self.reports);
        (self.lanes, self.unposted) = Default::default();
    }
}
