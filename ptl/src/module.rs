//! A module, and what it reports to.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Instant;

use crate::{Error, MemoryDomain, Peer, PeerId};

/// The length of a frame's header.
pub const HEADER_LEN: usize = 16;

/// The start of every frame. A transport carries it and never reads it.
pub type Header = [u8; HEADER_LEN];

/// Names a loan of memory. Its value belongs to the lender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(pub u64);

/// What a module is, and the sizes that it handles. It does not change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The component that opened it.
    pub component: &'static str,
    /// The interface, port or provider.
    pub resource: String,
    /// Of the modules that reach a peer, those with the highest priority are tried first, together.
    /// Ours: shm 100, fabric on hardware 80, ud 60, tcp 40, udp 20, fabric in software 10.
    pub priority: u32,
    /// The longest message that is sent without asking the receiver.
    pub eager_limit: usize,
    /// The payload that bulk data is cut into.
    pub frag_size: usize,
    /// The bytes of the rank's memory budget that it takes, for copies of what it has sent.
    pub replay_budget: usize,
}

impl Profile {
    /// Every module carries payloads of this length, whatever its other limits.
    pub const MIN_PAYLOAD: usize = 256;

    /// A profile with an eager limit and a fragment size of 64 KiB.
    pub fn new(component: &'static str, resource: impl Into<String>, priority: u32) -> Self {
        let (eager_limit, frag_size) = (64 << 10, 64 << 10);
        Self { component, resource: resource.into(), priority, eager_limit, frag_size, replay_budget: 0 }
    }

    /// The longest payload that the module is asked to send or lend. A peer's may be longer.
    pub fn max_payload(&self) -> usize {
        self.eager_limit.max(self.frag_size).max(Self::MIN_PAYLOAD)
    }
}

/// The outcome of [`Module::send`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// The frame arrives with no further call to this module.
    Gone,
    /// The frame was copied, and needs `flush` or `poll` to leave or to be acknowledged.
    Queued,
    /// Nothing was taken: the link is full, not up, or has a failure that `poll` is yet to report.
    Busy,
}

/// The outcome of [`Module::lend`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lent {
    /// No loan was needed: the call acted as `send` does.
    Copied(Sent),
    /// The module keeps the memory until it calls [`Sink::returned`].
    Borrowed,
}

/// The outcome of [`Module::poll`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    /// Something was sent, received or reported, so that another turn may be worth while.
    pub moved: bool,
    /// The module has work that only further turns finish: unsent or unacknowledged frames, an
    /// acknowledgement that it owes, a loan, a handshake.
    pub pending: bool,
}

/// The outcome of [`Module::arm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    /// There is work: poll again.
    Busy,
    /// There is nothing to do until the descriptor is readable, or the deadline passes.
    Sleep(Option<Instant>),
}

/// Where the payload of a frame is to be written.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// Room for the whole payload, lent until [`Sink::landed`].
    pub destination: *mut u8,
    /// Names the loan.
    pub token: Token,
}

// SAFETY: the loan goes with the value, and its lender does not touch the memory meanwhile.
unsafe impl Send for Placement {}

/// Takes what a module has to report. It never calls back into the module.
///
/// # Safety
/// A [`Placement`] is valid for writes of the payload's length until `landed` is called with its
/// token, or the module is dropped.
pub unsafe trait Sink {
    /// A whole frame arrived. The result is a hint: `false` says that the caller has what it waited
    /// for, so that the module may leave further frames for its next turn.
    fn frame(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> bool;

    /// The header of the link's next frame arrived, and `len` bytes of payload are on their way.
    /// With `Some`, the frame counts as delivered, and the module writes the payload there. With
    /// `None`, the module gathers the frame and calls `frame`. A module need never ask.
    fn place(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement>;

    /// As [`Sink::place`], from a module that would gather the frame, or wait for its end. The sink may then give
    /// a place where it would only keep a copy.
    fn shelter(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement> {
        self.place(peer, header, len)
    }

    /// A placement has ended, before any later frame of its link. It is `whole` unless the link
    /// failed or was disconnected.
    fn landed(&mut self, token: Token, whole: bool);

    /// A loan from [`Module::lend`], [`MemoryDomain::read`] or [`MemoryDomain::write`] has ended.
    fn returned(&mut self, token: Token, result: Result<(), Error>);

    /// A link came up, whichever end dialled. This comes before the link's first frame.
    fn up(&mut self, peer: PeerId);

    /// A link has lost its connection, and goes on over another with nothing missing.
    fn healed(&mut self, peer: PeerId) {
        let _ = peer;
    }

    /// A link could not be made, or has ended, after every frame that did arrive. The peer's
    /// `disconnect` or exit ends a link like any other cause. The module has forgotten the link,
    /// and reports the end of its loans in this turn or a later one.
    fn failed(&mut self, peer: PeerId, cause: Error);
}

/// A figure that a module keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    /// In `snake_case`: `bytes_sent`, `frames_received`, `retransmissions`.
    pub name: String,
    /// Its value now.
    pub value: u64,
    /// Whether it says how much there is now, and so may fall, and not how much has happened.
    pub is_level: bool,
}

impl Counter {
    /// A count of what has happened, which never falls.
    pub fn new(name: impl Into<String>, value: u64) -> Self {
        Self { name: name.into(), value, is_level: false }
    }

    /// A figure for how much there is now.
    pub fn level(name: impl Into<String>, value: u64) -> Self {
        Self { is_level: true, ..Self::new(name, value) }
    }
}

/// Which way a frame went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the peer.
    Sent,
    /// From the peer.
    Received,
}

/// Who took a timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The device, on its own clock.
    Device,
    /// The module, on `CLOCK_MONOTONIC`, when it saw the completion.
    Software,
}

/// When a frame's send or receive completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    /// The other end.
    pub peer: PeerId,
    /// The frame's header, from which the layer above tells the request.
    pub header: Header,
    /// Which way it went.
    pub direction: Direction,
    /// The time on `clock`.
    pub nanos: u64,
    /// Who took it.
    pub clock: Clock,
}

/// One open resource of a transport, with its links.
///
/// A link carries frames both ways, whole, reliably and in order, or fails once with a cause. There
/// is at most one between a module and a peer, also when both ends dial at once. A module has one
/// owner at a time, which moves between threads, and never blocks.
///
/// # Safety
/// The module touches lent memory only within the length given, and only until it reports the end
/// of the loan or is dropped. It reports the end of each loan exactly once, also when the link fails
/// or is disconnected. It reports no token that it was not given.
pub unsafe trait Module: Send {
    /// What it is, and its limits.
    fn profile(&self) -> &Profile;

    /// What a peer needs in order to dial it. Keep it short: it goes through the launcher.
    fn address(&self) -> Vec<u8>;

    /// Whether a link to `peer` is worth trying, judged from its addresses alone, or why not.
    fn reaches(&self, peer: &Peer) -> Result<(), Error>;

    /// Starts a link, unless one is up or on its way. The outcome is [`Sink::up`] or
    /// [`Sink::failed`]. A live peer that is slow to answer is waited for.
    fn connect(&mut self, peer: &Arc<Peer>);

    /// Drops the link, if any, and all that is kept for the peer. Frames that were [`Sent::Gone`]
    /// should still arrive. Nothing more is reported of the peer but the ends of its loans.
    fn disconnect(&mut self, peer: PeerId);

    /// Sends a frame, copying all of it or nothing. With `hold`, more is likely to follow, and the
    /// module may keep the frame until `flush`, `poll`, or a frame without `hold`.
    ///
    /// After [`Sent::Busy`], room on the link must end a sleep that follows `arm`.
    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], hold: bool) -> Sent;

    /// Sends a frame of bulk data, in order with `send`'s, and may borrow its payload. A module
    /// takes little more than the link is about to carry, so that a faster link gets the rest.
    ///
    /// # Safety
    /// After [`Lent::Borrowed`], `payload` stays valid and unchanged until [`Sink::returned`]
    /// names `token`, or the module is dropped.
    unsafe fn lend(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: Token) -> Lent {
        let _ = token;
        Lent::Copied(self.send(peer, header, payload, false))
    }

    /// The length of message from which [`Module::lend_pages`] pays on the link to `peer`, if it does.
    fn pages_from(&self, peer: PeerId) -> Option<usize> {
        let _ = peer;
        None
    }

    /// As [`Module::lend`], but the link may carry the pages themselves. The peer then gets what they hold when
    /// the frame arrives, which can be after the loan has ended.
    ///
    /// # Safety
    /// As for [`Module::lend`].
    unsafe fn lend_pages(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: Token) -> Lent {
        // SAFETY: the contract is the same.
        unsafe { self.lend(peer, header, payload, token) }
    }

    /// As [`Module::send`], for `len` bytes that `fill` writes in place. `None` says to use that instead.
    fn send_filled(
        &mut self,
        peer: PeerId,
        header: &Header,
        len: usize,
        fill: &dyn Fn(&mut [u8]),
    ) -> Option<Sent> {
        let _ = (peer, header, len, fill);
        None
    }

    /// Sends what was held, as far as the links have room.
    fn flush(&mut self) {}

    /// Does a bounded amount of work: flushes, receives, and reports to `sink`.
    ///
    /// This is called in a tight loop. `ready` says that the descriptor was readable, or that a
    /// deadline from `arm` may have passed; a spinning caller checks every 200 µs or sooner. Without
    /// it, a module makes system calls only for links that are in use now.
    fn poll(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn;

    /// A descriptor, the same for the module's life, that is readable while `poll` with `ready` has
    /// work. Dials and failures show on it at any time; frames and room need to only once armed.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Prepares for a sleep on the descriptor. Whatever the outcome, `disarm` is the next call.
    fn arm(&mut self) -> Arm;

    /// Ends what `arm` began.
    fn disarm(&mut self) {}

    /// The module's memory domain, if it has one.
    fn domain(&mut self) -> Option<&mut dyn MemoryDomain> {
        None
    }

    /// A few words on how the link to `peer` carries data, such as "single copy".
    fn describe(&self, peer: PeerId) -> Option<String> {
        let _ = peer;
        None
    }

    /// The module's figures.
    fn counters(&self) -> Vec<Counter> {
        Vec::new()
    }

    /// Takes the timestamps gathered since the last call, where the module gathers any.
    fn take_timestamps(&mut self) -> Vec<Timestamp> {
        Vec::new()
    }
}
