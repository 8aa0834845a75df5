//! Sleeping on descriptors, and waking a thread that does.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use nix::sys::eventfd::{EfdFlags, EventFd};

/// Wakes the one thread that sleeps on it.
pub struct Bell(EventFd);

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?))
    }

    pub fn ring(&self) {
        // This fails only when the count is full, and then the bell is ringing.
        let _ = self.0.write(1);
    }
}

/// The descriptors of the modules, after a bell, the launcher's channel and a timer.
pub struct Descriptors(Vec<libc::pollfd>);

/// Which descriptors were readable.
#[derive(Clone, Copy, Default)]
pub struct Ready {
    pub launcher: bool,
    pub timer: bool,
    /// A bit for each module.
    pub modules: u64,
}

const BELL: usize = 0;
const LAUNCHER: usize = 1;
const TIMER: usize = 2;
const FIRST_MODULE: usize = 3;

/// `poll` passes over a negative descriptor.
fn entry(fd: Option<RawFd>) -> libc::pollfd {
    libc::pollfd { fd: fd.unwrap_or(-1), events: libc::POLLIN, revents: 0 }
}

impl Descriptors {
    pub fn new(timer: Option<RawFd>) -> Self {
        Self([None, None, timer].map(entry).into())
    }

    /// Becomes a copy of `other`, in the memory that it has.
    pub fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }

    pub fn set_launcher(&mut self, fd: Option<RawFd>) {
        self.0[LAUNCHER] = entry(fd);
    }

    pub fn add_module(&mut self, fd: RawFd) {
        self.0.push(entry(Some(fd)));
    }

    /// Takes the modules of `other`, or none.
    pub fn set_modules(&mut self, other: Option<&Self>) {
        self.0.truncate(FIRST_MODULE);
        self.0.extend(other.into_iter().flat_map(|other| &other.0[FIRST_MODULE..]));
    }

    /// Waits until one is readable, a signal comes, or `until` has passed.
    pub fn wait(&mut self, bell: Option<&Bell>, until: Option<Instant>) -> Ready {
        self.0[BELL] = entry(bell.map(|bell| bell.0.as_raw_fd()));
        let timeout = until.map(|until| until.saturating_duration_since(Instant::now()));
        let timeout = timeout.map(|timeout| libc::timespec {
            tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: timeout.subsec_nanos() as _,
        });
        let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the array and the time-out are valid for the call.
        if unsafe { libc::ppoll(self.0.as_mut_ptr(), self.0.len() as _, timeout, std::ptr::null()) } <= 0 {
            return Ready::default();
        }
        let is_ready = |at: usize| self.0[at].revents != 0;
        if let Some(bell) = bell.filter(|_| is_ready(BELL)) {
            let _ = bell.0.read();
        }
        let modules = (FIRST_MODULE..self.0.len()).rfold(0, |mask, at| mask << 1 | u64::from(is_ready(at)));
        Ready { launcher: is_ready(LAUNCHER), timer: is_ready(TIMER), modules }
    }
}
