//! Sleeping on descriptors, and waking a thread that does.

use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::{Error, ErrorKind};

/// Wakes the one thread that sleeps on it.
pub struct Bell(EventFd);

impl Bell {
    pub fn new() -> Result<Self, Error> {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        bell.map(Self)
            .map_err(|cause| Error::new(ErrorKind::System, format!("cannot make an eventfd: {cause}")))
    }

    pub fn ring(&self) {
        // This fails only when the count is full, and then the bell is ringing.
        let _ = self.0.write(1);
    }

    pub fn silence(&self) {
        let _ = self.0.read();
    }

    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// The descriptors of the modules, after a bell, the launcher's channel, a timer and a socket for summonses.
#[derive(Clone)]
pub struct Descriptors(Vec<libc::pollfd>);

/// Which descriptors were readable.
#[derive(Clone, Copy, Default)]
pub struct Ready {
    pub bell: bool,
    pub control: bool,
    pub timer: bool,
    pub summons: bool,
    /// A bit for each module.
    pub modules: u64,
}

const FIRST_MODULE: usize = 4;

/// `poll` passes over a negative descriptor.
fn entry(fd: Option<RawFd>) -> libc::pollfd {
    libc::pollfd { fd: fd.unwrap_or(-1), events: libc::POLLIN, revents: 0 }
}

impl Default for Descriptors {
    fn default() -> Self {
        Self(vec![entry(None); FIRST_MODULE])
    }
}

impl Descriptors {
    pub fn set_timer(&mut self, fd: Option<RawFd>) {
        self.0[2] = entry(fd);
    }

    pub fn set_summons(&mut self, fd: Option<RawFd>) {
        self.0[3] = entry(fd);
    }

    pub fn add_module(&mut self, fd: RawFd) {
        self.0.push(entry(Some(fd)));
    }

    /// Takes the modules of `other`, or none.
    pub fn set_modules(&mut self, other: Option<&Self>) {
        self.0.truncate(FIRST_MODULE);
        self.0.extend(other.into_iter().flat_map(|other| &other.0[FIRST_MODULE..]));
    }

    /// Waits until one is readable, a signal comes, or `timeout` passes.
    pub fn wait(&mut self, bell: Option<&Bell>, control: Option<RawFd>, timeout: Option<Duration>) -> Ready {
        self.0[0] = entry(bell.map(Bell::fd));
        self.0[1] = entry(control);
        let timeout = timeout.map(|timeout| libc::timespec {
            tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: timeout.subsec_nanos() as _,
        });
        let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the array and the time-out are valid for the call.
        if unsafe { libc::ppoll(self.0.as_mut_ptr(), self.0.len() as _, timeout, std::ptr::null()) } <= 0 {
            return Ready::default();
        }
        let modules =
            self.0[FIRST_MODULE..].iter().rfold(0, |mask, fd| mask << 1 | u64::from(fd.revents != 0));
        let [bell_rang, control, timer, summons] = [0, 1, 2, 3].map(|at| self.0[at].revents != 0);
        let ready = Ready { bell: bell_rang, control, timer, summons, modules };
        if let Some(bell) = bell.filter(|_| ready.bell) {
            bell.silence();
        }
        ready
    }
}
