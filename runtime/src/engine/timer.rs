//! A timer that one thread sleeps on, and that others can move without waking it.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::{Error, ErrorKind};

/// When threads set it at once, one of their times holds, and the fields may tell of another's.
pub struct Timer {
    file: TimerFd,
    made: Instant,
    /// When it expires, in nanoseconds after `made`, or 0 if it does not run.
    due: AtomicU64,
    /// Whether that time is not the sleeper's own.
    is_moved: AtomicBool,
}

impl Timer {
    pub fn new() -> Result<Self, Error> {
        let file = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)
            .map_err(|cause| Error::new(ErrorKind::System, format!("cannot make a timerfd: {cause}")))?;
        Ok(Self { file, made: Instant::now(), due: AtomicU64::new(0), is_moved: AtomicBool::new(false) })
    }

    /// It is readable from the expiry until the timer is set again.
    pub fn fd(&self) -> RawFd {
        self.file.as_fd().as_raw_fd()
    }

    /// Sets it for the sleeper, or with `None` stops it.
    pub fn start(&self, time: Option<Duration>) {
        self.is_moved.store(false, Relaxed);
        self.set(time);
    }

    /// Sets it for another thread.
    pub fn move_to(&self, time: Duration) {
        self.is_moved.store(true, Relaxed);
        self.set(Some(time));
    }

    pub fn is_moved(&self) -> bool {
        self.is_moved.load(Relaxed)
    }

    /// How long it has to go, if it runs.
    pub fn remaining(&self, now: Instant) -> Option<Duration> {
        let due = self.due.load(Relaxed);
        (due != 0).then(|| (self.made + Duration::from_nanos(due)).saturating_duration_since(now))
    }

    fn set(&self, time: Option<Duration>) {
        self.due.store(time.map_or(0, |time| (self.made.elapsed() + time).as_nanos() as u64), Relaxed);
        // A time of 0 stops it, and only an invalid time fails.
        let _ =
            self.file.set(Expiration::OneShot(time.unwrap_or_default().into()), TimerSetTimeFlags::empty());
    }
}

#[cfg(test)]
mod tests {
    use super::super::descriptors::Descriptors;
    use super::*;

    #[test]
    fn the_time_that_was_set_last_holds() {
        let (timer, mut descriptors, hour) =
            (Timer::new().unwrap(), Descriptors::default(), Duration::from_secs(3600));
        descriptors.set_timer(Some(timer.fd()));
        let mut expires_in = |seconds| descriptors.wait(None, None, Some(Duration::from_secs(seconds))).timer;
        timer.start(Some(hour));
        assert!(!timer.is_moved() && !expires_in(0));
        timer.move_to(Duration::from_micros(1));
        assert!(timer.is_moved() && expires_in(60) && expires_in(0));
        timer.move_to(hour);
        assert!(timer.remaining(Instant::now()) > Some(hour / 2) && !expires_in(0));
        timer.start(None);
        assert!(timer.remaining(Instant::now()).is_none() && !timer.is_moved());
    }
}
