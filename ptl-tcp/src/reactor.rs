//! A module's one descriptor: the readiness of its sockets, and its timer.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rankwire_ptl::PeerId;
use socket2::Socket;

/// What an event is about. An event may outlive its source, so each is only a hint to look.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Link(PeerId),
    Greeting(usize),
    Listener(usize),
    Closing(usize),
    Timer,
}

impl From<Source> for Token {
    fn from(source: Source) -> Self {
        let (kind, index) = match source {
            Source::Link(peer) => (0, peer.index()),
            Source::Greeting(key) => (1, key),
            Source::Listener(index) => (2, index),
            Source::Closing(key) => (3, key),
            Source::Timer => (4, 0),
        };
        Self(index << 3 | kind)
    }
}

impl From<Token> for Source {
    fn from(Token(token): Token) -> Self {
        let index = token >> 3;
        match token & 7 {
            0 => Self::Link(PeerId(index as u32)),
            1 => Self::Greeting(index),
            2 => Self::Listener(index),
            3 => Self::Closing(index),
            _ => Self::Timer,
        }
    }
}

/// Events are edge-triggered; registering a socket again reports its present state.
pub(crate) struct Reactor {
    poll: Poll,
    timer: TimerFd,
    alarm: Option<Instant>,
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let timer =
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        let mut source = SourceFd(&timer.as_fd().as_raw_fd());
        poll.registry().register(&mut source, Source::Timer.into(), Interest::READABLE)?;
        Ok(Self { poll, timer, alarm: None })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: `self.poll` owns the descriptor, and outlives the borrow.
        unsafe { BorrowedFd::borrow_raw(self.poll.as_raw_fd()) }
    }

    pub fn register(&self, socket: &Socket, source: Source, interest: Interest) -> io::Result<()> {
        self.poll.registry().register(&mut SourceFd(&socket.as_raw_fd()), source.into(), interest)
    }

    pub fn reregister(&self, socket: &Socket, source: Source, interest: Interest) -> io::Result<()> {
        self.poll.registry().reregister(&mut SourceFd(&socket.as_raw_fd()), source.into(), interest)
    }

    pub fn deregister(&self, socket: &Socket) -> io::Result<()> {
        self.poll.registry().deregister(&mut SourceFd(&socket.as_raw_fd()))
    }

    /// Takes the events that are ready, without waiting.
    pub fn collect(&mut self, events: &mut Events) {
        // Only a signal can fail this, and then the descriptor stays readable.
        if self.poll.poll(events, Some(Duration::ZERO)).is_err() {
            events.clear();
        }
    }

    /// Makes sure of a [`Source::Timer`] event no later than `time`.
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
    pub fn clear_alarm(&mut self) {
        self.alarm = None;
    }
}
