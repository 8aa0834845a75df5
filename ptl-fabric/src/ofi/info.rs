//! What providers offer, and how to ask for it.

use std::ffi::CString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ptr::{NonNull, null, null_mut};

use rankwire_ptl::Error;

use super::fid::check;
use super::library::{self, API_VERSION, Library, text};
use super::name::padded;
use super::sys;

/// What we need of a provider.
#[derive(Clone, Copy)]
pub struct Hints<'a> {
    /// Its name, or nothing for any.
    pub provider: &'a str,
    pub connected: bool,
    pub rma: bool,
}

impl Hints<'_> {
    /// The demands on an application that we meet.
    pub const MODES: u64 = sys::FI_CONTEXT | sys::FI_CONTEXT2 | sys::FI_RX_CQ_DATA;

    /// The same for memory registration. A provider that needs a bit that is missing here hides.
    pub fn mr_modes(connected: bool) -> u32 {
        // Memory is bound to one endpoint, which then has to serve all peers.
        let bound = if connected { 0 } else { sys::FI_MR_ENDPOINT };
        sys::FI_MR_LOCAL | sys::FI_MR_VIRT_ADDR | sys::FI_MR_ALLOCATED | sys::FI_MR_PROV_KEY | bound
    }
}

/// One `fi_info`, with all its parts.
pub struct Info(NonNull<sys::fi_info>, &'static Library);

// SAFETY: it is plain data that this value owns.
unsafe impl Send for Info {}

impl Info {
    /// What meets the hints, best first. With none, all that any provider has.
    pub fn find(hints: Option<Hints<'_>>) -> Result<Vec<Self>, Error> {
        let (library, hints) = (library::get()?, hints.map(Self::from_hints).transpose()?);
        let (hints, mut list) = (hints.as_ref().map_or(null_mut(), Self::raw), null_mut());
        // SAFETY: the hints are null or whole, and the list is walked before it is freed.
        unsafe {
            let code = (library.getinfo)(API_VERSION, null(), null(), 0, hints, &mut list);
            if code == -(sys::FI_ENODATA as i32) {
                return Ok(Vec::new());
            }
            check("fi_getinfo", code)?;
            let list = Self::adopt(list)?;
            let entries = std::iter::successors(Some(list.0), |entry| NonNull::new(entry.as_ref().next));
            entries.map(|entry| Self::adopt((library.dupinfo)(entry.as_ptr()))).collect()
        }
    }

    /// # Safety
    /// `raw` is null, or came from libfabric with all its parts and has no other owner.
    pub(super) unsafe fn adopt(raw: *mut sys::fi_info) -> Result<Self, Error> {
        Ok(Self(NonNull::new(raw).ok_or_else(|| Error::new("libfabric is out of memory"))?, library::get()?))
    }

    fn from_hints(hints: Hints<'_>) -> Result<Self, Error> {
        let name = CString::new(hints.provider).map_err(|cause| Error::during("fabric.provider", cause))?;
        // SAFETY: `fi_dupinfo` of null gives zeroed parts, and `fi_freeinfo` frees the name.
        unsafe {
            let info = Self::adopt((library::get()?.dupinfo)(null()))?;
            let raw = &mut *info.raw();
            raw.caps = u64::from(sys::FI_MSG | if hints.rma { sys::FI_RMA } else { 0 });
            raw.mode = Hints::MODES;
            (*raw.ep_attr).type_ = if hints.connected { sys::FI_EP_MSG } else { sys::FI_EP_RDM };
            (*raw.tx_attr).msg_order = sys::FI_ORDER_SAS.into();
            (*raw.rx_attr).msg_order = sys::FI_ORDER_SAS.into();
            (*raw.domain_attr).threading = sys::FI_THREAD_DOMAIN;
            (*raw.domain_attr).resource_mgmt = sys::FI_RM_ENABLED;
            (*raw.domain_attr).mr_mode = Hints::mr_modes(hints.connected) as i32;
            if !name.is_empty() {
                (*raw.fabric_attr).prov_name = libc::strdup(name.as_ptr());
            }
            Ok(info)
        }
    }

    /// A copy that leads to the listener with this name. Some providers need it to open an endpoint.
    pub(super) fn towards(&self, name: &[u8]) -> Result<Self, Error> {
        let padded = padded(name)?;
        // SAFETY: the copy owns its address, which `fi_freeinfo` frees as it does the one it replaces.
        unsafe {
            let copy = Self::adopt((self.1.dupinfo)(self.raw()))?;
            let address = libc::malloc(size_of_val(&padded));
            let address = NonNull::new(address).ok_or_else(|| Error::new("out of memory"))?;
            address.cast().write(padded);
            libc::free(std::mem::replace(&mut (*copy.raw()).dest_addr, address.as_ptr()));
            (*copy.raw()).dest_addrlen = name.len();
            Ok(copy)
        }
    }

    pub(super) fn raw(&self) -> *mut sys::fi_info {
        self.0.as_ptr()
    }

    /// The capabilities and modes.
    pub fn general(&self) -> &sys::fi_info {
        // SAFETY: this value owns it.
        unsafe { self.0.as_ref() }
    }

    pub fn tx(&self) -> &sys::fi_tx_attr {
        // SAFETY: every part is there, and lives as long as the whole.
        unsafe { &*self.general().tx_attr }
    }

    pub fn rx(&self) -> &sys::fi_rx_attr {
        // SAFETY: as in `tx`.
        unsafe { &*self.general().rx_attr }
    }

    pub fn endpoint(&self) -> &sys::fi_ep_attr {
        // SAFETY: as in `tx`.
        unsafe { &*self.general().ep_attr }
    }

    pub fn domain(&self) -> &sys::fi_domain_attr {
        // SAFETY: as in `tx`.
        unsafe { &*self.general().domain_attr }
    }

    pub fn provider_name(&self) -> String {
        // SAFETY: as in `tx`.
        unsafe { text((*self.general().fabric_attr).prov_name) }
    }

    /// The provider without its layers: `tcp` for `tcp;ofi_rxm`.
    pub fn core_name(&self) -> String {
        self.provider_name().split(';').next().unwrap_or_default().to_owned()
    }

    pub fn domain_name(&self) -> String {
        // SAFETY: as in `tx`.
        unsafe { text(self.domain().name) }
    }

    pub fn is_connected(&self) -> bool {
        self.endpoint().type_ == sys::FI_EP_MSG
    }

    pub fn has_rma(&self) -> bool {
        self.general().caps & u64::from(sys::FI_RMA) != 0
    }

    /// Whether the provider demands one of the `FI_MR_` bits.
    pub fn needs(&self, mr_mode: u32) -> bool {
        self.domain().mr_mode as u32 & mr_mode != 0
    }

    /// The address that endpoints bind to, if it is an IP address.
    pub fn ip(&self) -> Option<IpAddr> {
        let info = self.general();
        let formats = [sys::FI_SOCKADDR, sys::FI_SOCKADDR_IN, sys::FI_SOCKADDR_IN6];
        if info.src_addr.is_null() || !formats.contains(&info.addr_format) {
            return None;
        }
        // SAFETY: the address has this length.
        let bytes = unsafe { std::slice::from_raw_parts(info.src_addr.cast::<u8>(), info.src_addrlen) };
        match i32::from(u16::from_ne_bytes(*bytes.first_chunk()?)) {
            libc::AF_INET => Some(Ipv4Addr::from(*bytes.get(4..)?.first_chunk::<4>()?).into()),
            libc::AF_INET6 => Some(Ipv6Addr::from(*bytes.get(8..)?.first_chunk::<16>()?).into()),
            _ => None,
        }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: this value owns it.
        unsafe { (self.1.freeinfo)(self.raw()) }
    }
}
