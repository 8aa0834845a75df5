//! A queue with its wait object, on which a rank sleeps.

use std::os::fd::RawFd;

use rankwire_ptl::Error;

use super::fid::Fid;
use super::info::Info;
use super::sys;

/// The kinds of wait object to try for a provider's completions, the best first.
pub fn kinds_for(info: &Info) -> &'static [sys::fi_wait_obj] {
    match info.core_name().as_str() {
        // When `ofi_rxm` passes calls through to `tcp`, its descriptor shows nothing.
        "tcp" | "net" if info.provider_name().ends_with("ofi_rxm") => &[],
        // With one descriptor for all, each packet would pay for waking an epoll.
        "tcp" => &[sys::FI_WAIT_POLLFD, sys::FI_WAIT_FD],
        "net" | "udp" | "verbs" => &[sys::FI_WAIT_FD],
        // The others are not known to signal theirs while nobody calls them. `psm2` and `psm3` do not.
        _ => &[],
    }
}

pub struct Queue<T> {
    pub fid: Fid<T>,
    kind: sys::fi_wait_obj,
}

impl<T> Queue<T> {
    /// Opens it with the first of these kinds of wait object that works, or with none.
    pub fn open(
        function: &str,
        kinds: &[sys::fi_wait_obj],
        open: impl Fn(sys::fi_wait_obj, *mut *mut T) -> i32,
    ) -> Result<Self, Error> {
        let with = |kind| Fid::open(function, |out| open(kind, out)).map(|fid| Self { fid, kind });
        let waitable = kinds.iter().find_map(|&kind| with(kind).ok().filter(|it| it.descriptors().is_some()));
        waitable.map_or_else(|| with(sys::FI_WAIT_NONE), Ok)
    }

    pub fn waitable(&self) -> Option<*mut sys::fid> {
        (self.kind != sys::FI_WAIT_NONE).then(|| self.fid.fid())
    }

    /// What to sleep on. They are open until the provider's next turn.
    pub fn descriptors(&self) -> Option<Vec<RawFd>> {
        match self.kind {
            sys::FI_WAIT_FD => {
                let mut descriptor: RawFd = -1;
                // SAFETY: this kind of wait object is an int.
                let code = unsafe { self.fid.control(sys::FI_GETWAIT, (&raw mut descriptor).cast()) };
                (code == 0 && descriptor >= 0).then(|| vec![descriptor])
            }
            sys::FI_WAIT_POLLFD => {
                // The first call tells their number.
                let mut set = sys::fi_wait_pollfd::default();
                // SAFETY: this kind of wait object is such a set, which has room for `nfds` entries.
                unsafe {
                    self.fid.control(sys::FI_GETWAIT, (&raw mut set).cast());
                    let mut entries = vec![libc::pollfd { fd: -1, events: 0, revents: 0 }; set.nfds];
                    set.fd = entries.as_mut_ptr().cast();
                    let code = self.fid.control(sys::FI_GETWAIT, (&raw mut set).cast());
                    // The first entry tells that the set has changed, and only a wait inside libfabric resets it.
                    let descriptors = entries.iter().skip(1).map(|entry| entry.fd).filter(|fd| *fd >= 0);
                    (code == 0 && set.nfds > 0).then(|| descriptors.collect())
                }
            }
            _ => None,
        }
    }
}
