//! An open provider: its fabric, its domain, and the queues that all endpoints share.

use std::collections::HashMap;
use std::ffi::c_void;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use rankwire_ptl::Error;

use super::fid::{Fid, check};
use super::info::Info;
use super::name::padded;
use super::queue::{Completions, Events};
use super::{library, sys};

/// Dropped after every endpoint and registration that came from it.
pub struct Domain {
    pub completions: Completions,
    /// Only for connected endpoints.
    pub events: Option<Events>,
    /// Only for unconnected endpoints.
    pub(super) vector: Option<Fid<sys::fid_av>>,
    known: HashMap<Vec<u8>, sys::fi_addr_t>,
    pub(super) domain: Fid<sys::fid_domain>,
    pub(super) fabric: Fid<sys::fid_fabric>,
    pub info: Info,
}

impl Domain {
    /// Opens a domain for about `peers` peers, with room for `completions` of them.
    pub fn open(info: Info, peers: usize, completions: usize) -> Result<Self, Error> {
        let library = library::get()?;
        // SAFETY: `info` came from `fi_getinfo`, and each parent object is open.
        unsafe {
            let attributes = info.general().fabric_attr;
            let fabric = Fid::open("fi_fabric", |out| (library.fabric)(attributes, out, null_mut()))?;
            let domain =
                Fid::open("fi_domain", |out| call!(fabric.raw(), ops.domain(info.raw(), out, null_mut())))?;
            let completions = Completions::open(&domain, completions)?;
            let events = info.is_connected().then(|| Events::open(&fabric)).transpose()?;
            let mut attributes =
                sys::fi_av_attr { type_: info.domain().av_type, count: peers, ..Default::default() };
            let open = |out| call!(domain.raw(), ops.av_open(&mut attributes, out, null_mut()));
            let vector = (!info.is_connected()).then(|| Fid::open("fi_av_open", open)).transpose()?;
            Ok(Self { completions, events, vector, known: HashMap::new(), domain, fabric, info })
        }
    }

    /// The address of the unconnected endpoint with this name. Addresses are never removed: that is
    /// undefined while an operation is outstanding, and one to a dead peer may never complete.
    pub fn resolve(&mut self, name: &[u8]) -> Result<sys::fi_addr_t, Error> {
        if let Some(address) = self.known.get(name) {
            return Ok(*address);
        }
        let vector = self.vector.as_ref().expect("unconnected endpoints have an address vector");
        let (buffer, mut address) = (padded(name)?, 0);
        // SAFETY: the buffer is longer than a name in any format, and ends in zeros.
        let inserted = unsafe {
            call!(vector.raw(), ops.insert(buffer.as_ptr().cast(), 1, &mut address, 0, null_mut()))
        };
        check("fi_av_insert", inserted)?;
        if inserted != 1 {
            return Err(Error::new("fi_av_insert: the provider refuses the address, or has too many peers"));
        }
        self.known.insert(name.to_vec(), address);
        Ok(address)
    }

    /// Registers memory for the operations in `access`.
    ///
    /// # Safety
    /// The memory stays valid for them until the registration is dropped.
    pub unsafe fn register(&self, start: *mut u8, len: usize, access: u32) -> Result<Registration, Error> {
        // Where we choose the key, an outsider cannot guess it.
        let bits = 8 * self.info.domain().mr_key_size.clamp(1, 8) as u32;
        let key = random()? >> (u64::BITS - bits);
        // SAFETY: the domain is open, and the caller vouches for the memory.
        let region = Fid::open("fi_mr_reg", |out| unsafe {
            call!(self.domain.raw(), mr.reg(start.cast(), len, access.into(), 0, key, 0, out, null_mut()))
        });
        region.map(Registration).map_err(|cause| {
            Error::new(format!(
                "cannot register {len} bytes: {cause}; check `ulimit -l`, or lower fabric.lanes"
            ))
        })
    }

    /// The descriptors that show work after [`may_sleep`](Self::may_sleep).
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.completions.descriptor().into_iter().chain(self.events.as_ref().and_then(Events::descriptor))
    }

    /// Whether the queues are empty, so that their descriptors will show whatever comes next.
    pub fn may_sleep(&mut self) -> bool {
        let events = self.events.as_ref().and_then(Events::waitable);
        self.completions.is_empty()
            && self.completions.waitable().into_iter().chain(events).all(|mut queue| {
                // SAFETY: the queue is open on this fabric, and has a wait object.
                unsafe { call!(self.fabric.raw(), ops.trywait(&mut queue, 1)) != -(sys::FI_EAGAIN as i32) }
            })
    }
}

/// A number that cannot be guessed.
pub fn random() -> Result<u64, Error> {
    getrandom::u64().map_err(|cause| Error::during("cannot make a key", cause))
}

/// Memory that the provider may touch.
pub struct Registration(Fid<sys::fid_mr>);

impl Registration {
    /// What local operations pass along with the memory.
    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: the registration is open.
        unsafe { (*self.0.raw()).mem_desc }
    }

    /// What remote operations pass.
    pub fn key(&self) -> u64 {
        // SAFETY: the registration is open.
        unsafe { (*self.0.raw()).key }
    }
}
