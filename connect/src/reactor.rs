//! A module's one descriptor: the readiness of its sockets, and its timer.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use nix::errno::Errno;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rankwire_ptl::PeerId;

/// The most events that one turn takes.
const EVENTS: usize = 128;

/// What an event is about. An event may outlive its source, so each is only a hint to look.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// A peer's connection.
    Link(PeerId),
    /// Any other socket of the transport's, by a key of its own.
    Other(usize),
    /// What [`Reactor::watch`] was given.
    Device,
    /// The connector's own: a pending connection.
    Pending(usize),
    /// The connector's own: a listener.
    Listener(usize),
    /// The reactor's own timer.
    Timer,
}

impl From<Source> for Token {
    fn from(source: Source) -> Self {
        let (kind, index) = match source {
            Source::Link(peer) => (0, peer.index()),
            Source::Other(key) => (1, key),
            Source::Device => (2, 0),
            Source::Pending(key) => (3, key),
            Source::Listener(index) => (4, index),
            Source::Timer => (5, 0),
        };
        Self(index << 3 | kind)
    }
}

impl From<Token> for Source {
    fn from(Token(token): Token) -> Self {
        let index = token >> 3;
        match token & 7 {
            0 => Self::Link(PeerId(index as u32)),
            1 => Self::Other(index),
            2 => Self::Device,
            3 => Self::Pending(index),
            4 => Self::Listener(index),
            _ => Self::Timer,
        }
    }
}

/// What a socket is ready for.
#[derive(Clone, Copy, Debug)]
pub struct Readiness {
    /// It has bytes.
    pub readable: bool,
    /// The end of its stream has arrived, or an error.
    pub ended: bool,
}

/// Events are edge-triggered; registering a socket again reports its present state.
pub struct Reactor {
    poll: Poll,
    events: Events,
    timer: TimerFd,
    alarm: Option<Instant>,
}

impl Reactor {
    pub(crate) fn new() -> io::Result<Self> {
        let timer =
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        let reactor = Self { poll: Poll::new()?, events: Events::with_capacity(EVENTS), timer, alarm: None };
        reactor.register(&reactor.timer, Source::Timer, Interest::READABLE)?;
        Ok(reactor)
    }

    /// It is readable while there are events.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: `self.poll` owns the descriptor, and outlives the borrow.
        unsafe { BorrowedFd::borrow_raw(self.poll.as_raw_fd()) }
    }

    /// Adds a socket.
    pub fn register(&self, socket: impl AsFd, source: Source, interest: Interest) -> io::Result<()> {
        self.poll.registry().register(&mut SourceFd(&socket.as_fd().as_raw_fd()), source.into(), interest)
    }

    /// Changes what a socket is registered as, or for.
    pub fn reregister(&self, socket: impl AsFd, source: Source, interest: Interest) -> io::Result<()> {
        self.poll.registry().reregister(&mut SourceFd(&socket.as_fd().as_raw_fd()), source.into(), interest)
    }

    /// Takes a socket or a device out.
    pub fn deregister(&self, socket: impl AsFd) -> io::Result<()> {
        self.poll.registry().deregister(&mut SourceFd(&socket.as_fd().as_raw_fd()))
    }

    /// Keeps the descriptor readable for as long as `device` is, which mio's edges would not.
    pub fn watch(&self, device: BorrowedFd) -> io::Result<()> {
        let mut event =
            libc::epoll_event { events: libc::EPOLLIN as u32, u64: Token::from(Source::Device).0 as u64 };
        // SAFETY: the call only reads `event`.
        let added = unsafe {
            libc::epoll_ctl(self.poll.as_raw_fd(), libc::EPOLL_CTL_ADD, device.as_raw_fd(), &mut event)
        };
        Ok(Errno::result(added).map(drop)?)
    }

    /// Makes sure that the timer rings no later than `time`.
    pub fn wake_at(&mut self, time: Instant) {
        if self.alarm.is_none_or(|alarm| time < alarm) {
            self.alarm = Some(time);
            // A time of zero would stop the timer.
            let delay = time.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
            let set = self.timer.set(Expiration::OneShot(delay.into()), TimerSetTimeFlags::empty());
            set.expect("an open timer takes any time up to a year");
        }
    }

    /// Forgets the alarm that rang. Whoever still has a deadline calls `wake_at` again.
    pub(crate) fn clear_alarm(&mut self) {
        self.alarm = None;
    }

    pub(crate) fn waker(&self) -> io::Result<Waker> {
        Waker::new(self.poll.registry(), Source::Device.into())
    }

    pub(crate) fn collect(&mut self, timeout: Option<Duration>, ready: &mut Vec<(Source, Readiness)>) {
        // Only a signal can fail this, and then the descriptor stays readable.
        if self.poll.poll(&mut self.events, timeout).is_ok() {
            ready.extend(self.events.iter().map(|event| {
                let ended = event.is_read_closed() || event.is_error();
                let readiness = Readiness { readable: event.is_readable(), ended };
                (event.token().into(), readiness)
            }));
        }
    }
}
