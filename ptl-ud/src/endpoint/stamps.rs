//! Matches the completions of datagrams with the frames that they carry.

use std::collections::VecDeque;

use rankwire_ptl::{Direction, Error, Header, PeerId, Placement, Sink, Timestamp, Token};

use crate::medium::Stamp;

/// The most timestamps that wait to be taken. Older ones make way.
const KEPT: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Stamps {
    kept: VecDeque<Timestamp>,
    /// Frames that have left, each with the number of the datagram that carries its last byte.
    leaving: VecDeque<(u64, PeerId, Header)>,
    transmitted: u64,
    completed: u64,
}

impl Stamps {
    /// The medium took a datagram that ends `frames`.
    pub fn transmitted(&mut self, peer: PeerId, frames: impl Iterator<Item = Header>) {
        self.transmitted += 1;
        self.leaving.extend(frames.map(|header| (self.transmitted, peer, header)));
    }

    /// The oldest datagram that the medium took has left.
    pub fn completed(&mut self, stamp: Stamp) {
        self.completed += 1;
        while let Some(&(datagram, peer, header)) = self.leaving.front()
            && datagram <= self.completed
        {
            self.leaving.pop_front();
            self.record(peer, header, Direction::Sent, stamp);
        }
    }

    pub fn take(&mut self) -> Vec<Timestamp> {
        std::mem::take(&mut self.kept).into()
    }

    fn record(&mut self, peer: PeerId, header: Header, direction: Direction, stamp: Stamp) {
        if self.kept.len() == KEPT {
            self.kept.pop_front();
        }
        self.kept.push_back(Timestamp { peer, header, direction, nanos: stamp.nanos, clock: stamp.clock });
    }
}

/// Gives the frames that one datagram completes its stamp, on their way to the sink.
pub(super) struct Stamping<'a> {
    pub sink: &'a mut dyn Sink,
    pub stamps: &'a mut Stamps,
    pub stamp: Stamp,
    /// The frame that is being placed.
    pub placing: &'a mut Option<(PeerId, Header)>,
}

// SAFETY: every placement is the inner sink's, and its end is passed on.
unsafe impl Sink for Stamping<'_> {
    fn frame(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> bool {
        self.stamps.record(peer, *header, Direction::Received, self.stamp);
        self.sink.frame(peer, header, payload)
    }

    fn place(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement> {
        *self.placing = Some((peer, *header));
        self.sink.place(peer, header, len)
    }

    fn shelter(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement> {
        *self.placing = Some((peer, *header));
        self.sink.shelter(peer, header, len)
    }

    fn landed(&mut self, token: Token, whole: bool) {
        if let Some((peer, header)) = self.placing.take() {
            self.stamps.record(peer, header, Direction::Received, self.stamp);
        }
        self.sink.landed(token, whole);
    }

    fn returned(&mut self, token: Token, result: Result<(), Error>) {
        self.sink.returned(token, result);
    }

    fn up(&mut self, peer: PeerId) {
        self.sink.up(peer);
    }

    fn failed(&mut self, peer: PeerId, cause: Error) {
        self.sink.failed(peer, cause);
    }
}
