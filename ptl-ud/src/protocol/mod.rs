//! The reliability protocol. It makes no system call and reads no clock.
//!
//! Each direction of a link is a stream of frames, cut into numbered *segments* that fit one
//! datagram each. Small frames share a segment, and long ones span several. The receiver
//! acknowledges cumulatively in every datagram, and selectively once it sees a gap. The protocol
//! never gives up on a peer: whether that is dead is for its caller to find out.

mod framing;
mod limits;
mod receiver;
mod recovery;
mod sender;
#[cfg(test)]
mod simulator;
mod tally;
mod wire;

use std::time::Instant;

use rankwire_ptl::{Error, Header, PeerId, Sink, Token};

use framing::Assembler;
pub(crate) use framing::MAX_PAYLOAD;
pub(crate) use limits::{Limits, MAX_SEGMENTS, MIN_MTU};
use receiver::Receiver;
use sender::{Sender, Span};
pub(crate) use tally::Tally;
pub(crate) use wire::{HEAD_LEN, Packet};
use wire::{Head, Kind, SACK_LEN};

/// What names one direction of a link. Both ends derive it from the handshake.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flow {
    /// Starts every datagram, and cannot be guessed from outside the job.
    pub tag: u64,
    /// The first sequence number and the first serial.
    pub first: u32,
}

/// A datagram that is to leave. [`Session::parts`] gives its bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transmit {
    head: [u8; HEAD_LEN],
    body: Body,
}

#[derive(Clone, Copy, Debug)]
enum Body {
    Segment { seq: u32, span: Span },
    Sack { bits: [u8; SACK_LEN], len: usize },
}

impl Transmit {
    /// How far into the stream the datagram reaches. An acknowledgement reaches nowhere.
    pub fn reach(&self) -> u64 {
        match self.body {
            Body::Segment { span, .. } => span.end(),
            Body::Sack { .. } => 0,
        }
    }
}

/// One end of a link.
pub(crate) struct Session {
    tag: u64,
    sender: Sender,
    receiver: Receiver,
    assembler: Assembler,
}

impl Session {
    /// A session that sends within `path`, and holds no more than `ours` out of order.
    pub fn new(peer: PeerId, outbound: Flow, inbound: Flow, path: Limits, ours: Limits) -> Self {
        Self {
            tag: outbound.tag,
            sender: Sender::new(outbound.first, path),
            receiver: Receiver::new(inbound.first, ours),
            assembler: Assembler::new(peer),
        }
    }

    /// Copies a frame into the stream and says where it ends, unless the window is full.
    pub fn push(&mut self, header: &Header, payload: &[u8], tally: &mut Tally) -> Option<u64> {
        let end = self.sender.push(&framing::prefix(header, payload.len()), payload)?;
        tally.frames_sent += 1;
        tally.bytes_sent += payload.len() as u64;
        Some(end)
    }

    /// Whether enough is waiting to fill a datagram.
    pub fn has_full_segment(&self) -> bool {
        self.sender.has_full_segment()
    }

    /// Takes in a datagram that bears this session's tag, and delivers the frames that it completes.
    pub fn handle_packet(
        &mut self,
        now: Instant,
        packet: &Packet,
        sink: &mut dyn Sink,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        let Packet { head, body } = *packet;
        if head.kind == Kind::Ack {
            self.sender.handle_ack(now, head.ack, head.echo, Some(body));
            return Ok(());
        }
        self.sender.handle_ack(now, head.ack, head.echo, None);
        if self.receiver.handle_segment(now, &head, body, tally) {
            self.assembler.feed(body, sink, tally)?;
            while let Some(segment) = self.receiver.pop_held() {
                self.assembler.feed(&segment, sink, tally)?;
            }
        }
        Ok(())
    }

    /// Acts on the deadlines that have passed. Says whether the peer has long been silent.
    pub fn handle_timeout(&mut self, now: Instant, tally: &mut Tally) -> bool {
        self.receiver.handle_timeout(now);
        self.sender.handle_timeout(now, tally)
    }

    /// Makes an acknowledgement that was waiting for a ride leave now.
    pub fn hasten_ack(&mut self) {
        self.receiver.hasten_ack();
    }

    /// The next datagram to send.
    pub fn poll_transmit(&mut self, now: Instant, tally: &mut Tally) -> Option<Transmit> {
        if let Some((bits, len)) = self.receiver.poll_ack() {
            return Some(Transmit { head: self.head(Kind::Ack, 0, 0), body: Body::Sack { bits, len } });
        }
        let segment = self.sender.poll_segment(now, tally)?;
        self.receiver.ack_rides_along();
        let kind = if segment.urgent { Kind::UrgentData } else { Kind::Data };
        let body = Body::Segment { seq: segment.seq, span: segment.span };
        Some(Transmit { head: self.head(kind, segment.seq, segment.serial), body })
    }

    /// Takes back a datagram that the medium had no room for. That is not a sign of congestion.
    pub fn take_back(&mut self, transmit: &Transmit) {
        self.receiver.ack_now();
        if let Body::Segment { seq, .. } = transmit.body {
            self.sender.take_back(seq);
        }
    }

    /// The bytes of a datagram, which hold until the session next takes in a packet.
    pub fn parts<'a>(&'a self, transmit: &'a Transmit) -> [&'a [u8]; 3] {
        let [first, second] = match &transmit.body {
            Body::Segment { span, .. } => self.sender.bytes(*span),
            Body::Sack { bits, len } => [&bits[..*len], &[]],
        };
        [&transmit.head, first, second]
    }

    /// Every datagram that the peer may lack, in order and whatever the window, for an end that is
    /// leaving and has another way to deliver them.
    pub fn remainder(&mut self, now: Instant) -> Vec<Transmit> {
        let segments = self.sender.remainder(now);
        let transmit = |(seq, serial, span)| Transmit {
            head: self.head(Kind::Data, seq, serial),
            body: Body::Segment { seq, span },
        };
        segments.into_iter().map(transmit).collect()
    }

    /// When `handle_timeout` next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.sender.deadline().into_iter().chain(self.receiver.deadline()).min()
    }

    /// Whether all that was pushed is acknowledged, and no acknowledgement is owed.
    pub fn is_settled(&self) -> bool {
        self.sender.is_empty() && !self.receiver.owes_ack()
    }

    /// How much of the stream the peer has acknowledged without a gap.
    pub fn acknowledged(&self) -> u64 {
        self.sender.acknowledged()
    }

    /// Frees the buffers that hold nothing.
    pub fn shrink(&mut self) {
        self.sender.shrink();
        self.assembler.shrink();
    }

    /// Ends the session, and gives the placement that it was filling.
    pub fn abandon(self) -> Option<Token> {
        self.assembler.abandon()
    }

    fn head(&self, kind: Kind, seq: u32, serial: u32) -> [u8; HEAD_LEN] {
        let (ack, echo) = self.receiver.position();
        Head { tag: self.tag, kind, seq, serial, ack, echo }.encode()
    }
}
