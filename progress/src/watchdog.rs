//! The timer that wakes the progress thread once the program has stopped polling.
//!
//! A thread that polls keeps putting it off, so a rank that is busy communicating is never interrupted.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

/// The program counts as away after one to two of these. Putting the timer off takes a system call, and taking
/// over takes some tens of microseconds, so this keeps both to about a hundredth of the time.
const AWAY: Duration = Duration::from_millis(1);
/// Where ranks outnumber cores, one that seems away is mostly waiting for its next time slice.
const AWAY_OVERSUBSCRIBED: Duration = Duration::from_millis(8);
/// How much longer a program is left alone that has nothing outstanding. Only peers that dial it, or that have
/// filled its queues, can be waiting.
const GRACE: Duration = Duration::from_millis(8);

/// The progress thread's side.
#[derive(Clone)]
pub struct Timer(Arc<TimerFd>);

impl Timer {
    pub fn new() -> io::Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        Ok(Self(Arc::new(TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?)))
    }

    pub fn fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }

    /// Whether it has run out since it was last set. It says so once.
    pub fn take_expiry(&self) -> bool {
        nix::unistd::read(&*self.0, &mut [0; 8]).is_ok()
    }
}

/// The side inside the engine.
pub struct Watchdog {
    timer: Timer,
    away: Duration,
    due: Instant,
    /// Whether it is set for the end of the grace.
    pub in_grace: bool,
}

impl Watchdog {
    pub fn new(timer: Timer, oversubscribed: bool) -> Self {
        let away = if oversubscribed { AWAY_OVERSUBSCRIBED } else { AWAY };
        Self { timer, away, due: Instant::now(), in_grace: false }
    }

    /// Notes that the program is here.
    pub fn put_off(&mut self, now: Instant) {
        if std::mem::take(&mut self.in_grace) || now + self.away > self.due {
            self.set(now, 2 * self.away);
        }
    }

    pub fn give_grace(&mut self, now: Instant) {
        self.in_grace = true;
        self.set(now, GRACE);
    }

    fn set(&mut self, now: Instant, time: Duration) {
        self.due = now + time;
        // Only an invalid time fails.
        let _ = self.timer.0.set(Expiration::OneShot(time.into()), TimerSetTimeFlags::empty());
    }
}
