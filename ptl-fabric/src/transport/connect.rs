//! Makes links and ends them.
//!
//! After the handshake the acceptor offers its tag and its endpoint's name, and the dialler answers
//! with its own. With connected endpoints the dialler then connects, and shows the acceptor's tag.
//! When both ends dial, the lower identity's channel is kept, and the other waits in the lobby.

use std::io::ErrorKind;
use std::sync::Arc;

use rankwire_ptl::{Error, Peer, PeerId, Sink};

use super::lanes::Duty;
use super::link::{Link, Stage};
use super::window::Prefix;
use super::{Port, Report, Tag, Transport, enlist};
use crate::ofi::{Endpoint, Event, Info};
use crate::side::Record;

/// How often to dial again when the channel is dropped before the link is up.
const REDIALS: u8 = 3;

impl Transport {
    pub(super) fn want(&mut self, peer: &Arc<Peer>) {
        let failed = |report: &Report| matches!(report, Report::Failed(id, _) if *id == peer.id);
        if let Some(link) = self.links.get_mut(peer.id) {
            link.redials.get_or_insert(REDIALS);
        } else if !self.reports.iter().any(failed)
            && let Err(cause) = self.dial(peer, REDIALS)
        {
            self.reports.push_back(Report::Failed(peer.id, cause));
        }
    }

    fn dial(&mut self, peer: &Arc<Peer>, redials: u8) -> Result<(), Error> {
        let (side, greeting) = self.lobby.dial(peer, self.locate(peer)?)?;
        let link = Link::new(peer.clone(), Stage::Greeting(Box::new(greeting)), side, Some(redials))?;
        enlist(&mut self.active, self.links.insert(peer.id, link));
        Ok(())
    }

    /// Makes a link of a caller that has proved itself, unless it has to wait.
    pub(super) fn admit(&mut self, id: PeerId) {
        let ours = self.links.get(id);
        if ours.is_some_and(|link| !link.is_dialling() || link.peer.local < link.peer.identity) {
            return;
        }
        let redials = ours.and_then(|link| link.redials);
        let Some((peer, side)) = self.lobby.admit(id) else { return };
        let Ok(mut link) = Link::new(peer, Stage::Offered, side, redials) else { return };
        self.remove(id, &Error::new("the peer's dial was taken"));
        if let Err(cause) = offer(&self.port, &mut link) {
            link.end(cause);
        }
        enlist(&mut self.active, self.links.insert(id, link));
    }

    /// Reads a link's side channel.
    pub(super) fn hear(&mut self, id: PeerId, sink: &mut dyn Sink) {
        let Some(link) = self.links.get_mut(id).filter(|link| link.ending.is_none()) else { return };
        enlist(&mut self.active, link);
        let result = match link.side.fill() {
            Ok(()) => self.take_records(id, sink),
            Err(cause) => self.lose_channel(id, &cause),
        };
        if let (Err(cause), Some(link)) = (result, self.links.get_mut(id)) {
            link.end(cause);
        }
    }

    fn lose_channel(&mut self, id: PeerId, cause: &std::io::Error) -> Result<(), Error> {
        let Some(link) = self.links.get(id) else { return Ok(()) };
        let closed = matches!(
            cause.kind(),
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
        );
        let peer = link.peer.clone();
        if closed && let Some(redials @ 1..) = link.redials.filter(|_| !link.is_up()) {
            self.remove(id, &Error::new("the peer hung up"));
            if let Err(cause) = self.dial(&peer, redials - 1) {
                self.reports.push_back(Report::Failed(id, cause));
            }
            self.admit(id);
            return Ok(());
        }
        let place = self.locate(&peer).map_or_else(|_| "the peer".to_owned(), |address| address.to_string());
        Err(Error::new(match (closed, link.is_up()) {
            (true, true) => "the peer closed the connection".to_owned(),
            (true, false) => {
                format!("{place} hung up: the peer has ended, or is out of descriptors (`ulimit -n`)")
            }
            (false, true) => format!("lost the side channel to {place}: {cause}"),
            (false, false) => {
                format!("cannot dial {place}: {cause}; if the peer is alive, check fabric.interface")
            }
        }))
    }

    fn take_records(&mut self, id: PeerId, sink: &mut dyn Sink) -> Result<(), Error> {
        while let Some(link) = self.links.get_mut(id) {
            if let Stage::Greeting(greeting) = &mut link.stage {
                if !greeting.advance(&mut link.side, &link.peer)? {
                    break;
                }
                link.stage = Stage::Proved;
            }
            match link.side.record()? {
                None => break,
                Some(Record::Offer(tag, name)) => self.take_offer(id, tag, &name, sink)?,
                Some(Record::Ack(ack)) => link.advanced |= link.window.acknowledge(ack),
                Some(Record::Ping) => {
                    link.announce(false);
                    link.side.send(&Record::Pong);
                }
                Some(Record::Pong) => link.hear_pong(),
            }
        }
        Ok(())
    }

    fn take_offer(&mut self, id: PeerId, tag: Tag, name: &[u8], sink: &mut dyn Sink) -> Result<(), Error> {
        let Some(link) = self.links.get_mut(id) else { return Ok(()) };
        if link.theirs.replace(tag).is_some() {
            return Err(Error::new("the peer made a second offer"));
        }
        let dialled = link.is_dialling();
        if dialled {
            offer(&self.port, link)?;
        }
        if self.port.shared().is_some() {
            link.address = Some(self.domain.resolve(name)?);
        } else if dialled {
            let ticket = Prefix { tag, ..Prefix::default() }.encode();
            link.endpoint = Some(Endpoint::connect(&self.domain, name, &ticket)?);
            self.stock(Some(id))?;
        }
        self.raise(id, sink);
        Ok(())
    }

    /// Reports the link as up, if it has all that it needs.
    fn raise(&mut self, id: PeerId, sink: &mut dyn Sink) {
        let complete = |link: &&mut Link| link.theirs.is_some() && link.address.is_some() && !link.is_up();
        if let Some(link) = self.links.get_mut(id).filter(complete) {
            (link.stage, link.advanced) = (Stage::Up, true);
            sink.up(id);
            link.deliver_kept(sink);
        }
    }

    /// Takes the events of connected endpoints, and says whether there were any.
    pub(super) fn take_events(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        while let Some(event) = self.domain.events.as_mut().and_then(|events| events.next()) {
            moved = true;
            match event {
                Event::Request(source, request, data) => self.take_request(source, request, &data),
                Event::Connected(source) => {
                    if let Some(link) = self.link_with(source) {
                        link.address = Some(0);
                        let id = link.peer.id;
                        self.raise(id, sink);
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
        let expected =
            |link: &&mut Link| Some(link.ours) == tag && link.endpoint.is_none() && !link.is_dialling();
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
        let known = self.links.get(id).is_some_and(|link| link.is_up() || link.redials.is_some());
        self.remove(id, &cause);
        if known {
            sink.failed(id, cause);
        }
        self.admit(id);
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
}

fn offer(port: &Port, link: &mut Link) -> Result<(), Error> {
    let name = match port {
        Port::Shared(endpoint) => endpoint.name()?,
        Port::Listener(listener) => listener.name()?,
    };
    link.side.send(&Record::Offer(link.ours, name));
    link.stage = Stage::Offered;
    Ok(())
}
