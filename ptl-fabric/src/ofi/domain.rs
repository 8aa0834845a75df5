//! An open provider: its fabric, its domain, and the queues that all endpoints share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::os::fd::RawFd;
use std::ptr::null_mut;
use std::sync::Arc;

use rankwire_ptl::Error;

use super::fid::{Closer, Fid, check};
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
    /// Random bytes for the next keys.
    entropy: RefCell<Vec<u8>>,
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
            let completions = Completions::open(&domain, &info, completions)?;
            let events = info.is_connected().then(|| Events::open(&fabric)).transpose()?;
            let mut attributes =
                sys::fi_av_attr { type_: info.domain().av_type, count: peers, ..Default::default() };
            let open = |out| call!(domain.raw(), ops.av_open(&mut attributes, out, null_mut()));
            let vector = (!info.is_connected()).then(|| Fid::open("fi_av_open", open)).transpose()?;
            Ok(Self {
                completions,
                events,
                vector,
                known: HashMap::new(),
                entropy: RefCell::default(),
                domain,
                fabric,
                info,
            })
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

    /// Registers memory for the operations in `access`, on `endpoint` if the provider demands one.
    ///
    /// # Safety
    /// The memory stays valid for them until the registration is dropped.
    pub unsafe fn register(
        &self,
        endpoint: Option<&Fid<sys::fid_ep>>,
        (start, len): (*mut u8, usize),
        access: u32,
    ) -> Result<Registration, Error> {
        let key = self.next_key()?;
        // SAFETY: the domain is open, and the caller vouches for the memory.
        let region = Fid::open("fi_mr_reg", |out| unsafe {
            call!(self.domain.raw(), mr.reg(start.cast(), len, access.into(), 0, key, 0, out, null_mut()))
        });
        let region = region.map_err(|cause| {
            Error::new(format!(
                "cannot register {len} bytes: {cause}; check `ulimit -l`, or lower fabric.lanes"
            ))
        })?;
        let endpoint = endpoint.filter(|_| self.info.needs(sys::FI_MR_ENDPOINT));
        if let Some(endpoint) = endpoint {
            region.bind(endpoint, 0)?;
            // SAFETY: the command takes no argument.
            check("fi_mr_enable", unsafe { region.control(sys::FI_ENABLE, null_mut()) })?;
        }
        Ok(Registration { region, _endpoint: endpoint.map(|endpoint| endpoint.1.clone()) })
    }

    /// Where we choose the key, an outsider cannot guess it. One system call serves many.
    fn next_key(&self) -> Result<u64, Error> {
        let mut entropy = self.entropy.borrow_mut();
        if entropy.is_empty() {
            let mut fresh = vec![0; 64 * size_of::<u64>()];
            getrandom::fill(&mut fresh).map_err(|cause| Error::during("cannot make a key", cause))?;
            *entropy = fresh;
        }
        let key = u64::from_ne_bytes(std::array::from_fn(|_| entropy.pop().unwrap_or_default()));
        Ok(key >> (u64::BITS - 8 * self.info.domain().mr_key_size.clamp(1, 8) as u32))
    }

    /// The descriptors that show work after [`may_sleep`](Self::may_sleep), if there are any. They are open
    /// until the provider's next turn.
    pub fn descriptors(&self) -> Option<Vec<RawFd>> {
        let events = self.events.as_ref().and_then(|events| events.0.descriptors());
        Some([self.completions.queue.descriptors()?, events.unwrap_or_default()].concat())
    }

    /// Whether the queues are empty, so that their descriptors will show whatever comes next.
    pub fn may_sleep(&mut self) -> bool {
        let events = self.events.as_ref().and_then(|events| events.0.waitable());
        self.completions.is_empty()
            && self.completions.queue.waitable().into_iter().chain(events).all(|mut queue| {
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
pub struct Registration {
    region: Fid<sys::fid_mr>,
    /// An endpoint cannot be closed before the memory that is bound to it.
    _endpoint: Option<Arc<Closer>>,
}

impl Registration {
    /// What local operations pass along with the memory.
    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: the registration is open.
        unsafe { (*self.region.raw()).mem_desc }
    }

    /// What remote operations pass.
    pub fn key(&self) -> u64 {
        // SAFETY: the registration is open.
        unsafe { (*self.region.raw()).key }
    }
}
