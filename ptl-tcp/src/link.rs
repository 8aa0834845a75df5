//! What a module keeps for one peer, and how frames go in and out of it.

use std::io::{self, ErrorKind};
use std::time::Instant;

use mio::Interest;
use rankwire_connect::Reactor;
use rankwire_ptl::{Header, PeerId, Sink, Token};

use crate::connection::Connection;
use crate::frame::{self, Notes};
use crate::inbox::{Inbox, Read, Receiving};
use crate::nagle::{self, Nagle};
use crate::outbox::{Outbox, Sending};
use crate::stream::Stream;

/// A longer payload is not held: copying it costs more than the write that it would save.
pub(crate) const HOLD_LIMIT: usize = 16 << 10;
/// A link is given up when this many connections in a row have broken with nothing gained.
const FRUITLESS: u32 = 64;

/// A peer's queues and its stream. What is known of the present socket is in `connection`.
pub(crate) struct Link {
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub stream: Stream,
    /// Whether it is in `Links::readers`, and in `Links::writers`.
    pub reading: bool,
    pub writing: bool,
    pub connection: Connection,
    /// Whether the peer has said that it drops the link, so that the connection's end is no accident.
    is_left: bool,
}

impl Link {
    pub fn new(stream: Stream, connection: Connection) -> Self {
        let (inbox, outbox) = Default::default();
        Self { inbox, outbox, stream, reading: false, writing: false, connection, is_left: false }
    }

    /// Whether it takes frames.
    #[inline]
    pub fn is_usable(&self) -> bool {
        self.connection.broken.is_none() && !self.stream.is_down()
    }

    /// Whether it has nothing to write.
    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
            && self.stream.is_flushed()
            && self.stream.replay.as_ref().is_none_or(|replay| !replay.must_speak())
    }

    /// Whether another connection could help after this error.
    pub fn can_heal(&self, error: &io::Error) -> bool {
        let is_final = matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::TimedOut);
        self.stream.replay.is_some() && !is_final && !self.is_left && self.stream.fruitless() < FRUITLESS
    }

    /// Copies a frame, and says whether it took it. `flushes` counts the module's.
    #[inline]
    pub fn send(
        &mut self,
        (header, payload): (&Header, &[u8]),
        (hold, flushes): (bool, u64),
        shared: &mut Sending,
    ) -> io::Result<bool> {
        let mut prefix = frame::prefix(header, payload.len());
        let mut notes = Notes::default();
        if let Some(replay) = &mut self.stream.replay {
            if !replay.admits(prefix.len() + payload.len()) {
                return Ok(false);
            }
            notes = replay.notes(payload.len());
            prefix.annotate(notes);
        }
        let Self { outbox, stream, connection, .. } = self;
        if !hold && payload.len() <= nagle::SHORT && outbox.is_empty() {
            connection.change_nagle(stream.socket(), |nagle| nagle.note(flushes, Instant::now))?;
            if connection.nagle.needs_acks() {
                prefix.await_ack();
            }
        } else {
            connection.change_nagle(stream.socket(), Nagle::end)?;
        }
        let short = payload.len() <= HOLD_LIMIT;
        if short && (hold || !outbox.is_empty()) && outbox.append(&prefix, payload, shared) {
            if !hold {
                outbox.drain(stream, shared)?;
            }
        } else {
            outbox.drain(stream, shared)?;
            if !outbox.is_empty() || shared.fragments.available() == 0 {
                return Ok(false);
            }
            if !(short && hold && outbox.append(&prefix, payload, shared)) {
                outbox.write_or_copy(stream, &prefix, payload, shared)?;
            }
        }
        stream.replay.iter_mut().for_each(|replay| replay.said(notes));
        Ok(true)
    }

    /// Takes a frame unless it is full, and then says whether it has borrowed the payload.
    ///
    /// # Safety
    /// As for [`rankwire_ptl::Module::lend`].
    pub unsafe fn lend(
        &mut self,
        (header, payload): (&Header, &[u8]),
        (token, as_pages): (Token, bool),
        shared: &mut Sending,
    ) -> io::Result<Option<bool>> {
        self.connection.change_nagle(self.stream.socket(), Nagle::end)?;
        self.outbox.drain(&mut self.stream, shared)?;
        if !self.outbox.is_empty() {
            return Ok(None);
        }
        let mut prefix = frame::prefix(header, payload.len());
        if let Some(replay) = &mut self.stream.replay {
            // The lender waits for the count.
            let notes = Notes { asks: true, ..replay.notes(0) };
            prefix.annotate(notes);
            replay.said(notes);
        }
        // SAFETY: the contract is the same.
        unsafe { self.outbox.write_or_borrow(&mut self.stream, prefix, payload, token, as_pages, shared) }
            .map(Some)
    }

    /// Writes what it has, as far as the socket has room.
    pub fn write(&mut self, shared: &mut Sending) -> io::Result<()> {
        self.connection.change_nagle(self.stream.socket(), Nagle::end)?;
        self.outbox.drain(&mut self.stream, shared)?;
        if let Some(replay) = self.stream.replay.as_mut().filter(|replay| replay.must_speak()) {
            let notes = replay.notes(0);
            if self.outbox.append(&frame::bare(notes), &[], shared) {
                replay.said(notes);
                self.outbox.drain(&mut self.stream, shared)?;
            }
        }
        self.stream.check()
    }

    /// Reads and delivers. The loans that this ends go to `returned`.
    #[inline]
    pub fn read(
        &mut self,
        peer: PeerId,
        (shared, returned): (&mut Receiving, &mut Vec<Token>),
        sink: &mut dyn Sink,
    ) -> io::Result<Read> {
        let read = self.inbox.receive(&mut self.stream, peer, shared, sink);
        if self.stream.replay.is_some() {
            let notes = std::mem::take(&mut self.inbox.heard);
            self.is_left |= notes.is_last;
            self.stream.settle(notes, returned)?;
        }
        read
    }

    /// Tells the peer not to dial again, if that can be done at once. Otherwise its dial finds out.
    pub fn leave(&mut self, shared: &mut Sending) {
        if let Some(replay) = self.stream.replay.as_ref().filter(|_| self.outbox.is_empty()) {
            let last = frame::bare(Notes { count: Some(replay.received), asks: false, is_last: true });
            let _ = self.stream.write(&last, &[], &mut shared.writing);
        }
    }

    /// Registers its socket for the events that it needs when no turn looks at it.
    pub fn leave_to_epoll(&mut self, peer: PeerId, reactor: &Reactor) -> io::Result<()> {
        let needs =
            if self.is_flushed() { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE };
        self.connection.watch(self.stream.socket(), peer, needs, reactor)
    }
}
