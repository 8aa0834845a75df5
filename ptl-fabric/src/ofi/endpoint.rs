//! Endpoints, and the operations that are posted to them.
//!
//! A post gives `Ok(false)` when the provider has no room now (`-FI_EAGAIN`).

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use rankwire_ptl::Error;

use super::domain::Domain;
use super::fid::{Fid, check};
use super::info::Info;
use super::name::MAX_NAME;
use super::sys;

/// # Safety
/// `table` is that of the open endpoint or listener `fid`.
unsafe fn name_of(fid: *mut sys::fid, table: *mut sys::fi_ops_cm) -> Result<Vec<u8>, Error> {
    let (mut name, mut len) = (vec![0u8; MAX_NAME], MAX_NAME);
    // SAFETY: the caller's promise, and the buffer has that length.
    let code = unsafe {
        (*table).getname.expect("providers fill their tables")(fid, name.as_mut_ptr().cast(), &mut len)
    };
    name.truncate(len);
    check("fi_getname", code).map(|()| name)
}

#[inline]
fn posted(function: &str, code: isize) -> Result<bool, Error> {
    match code {
        0 => Ok(true),
        _ if code == -(sys::FI_EAGAIN as isize) => Ok(false),
        _ => check(function, code as i32).map(|()| true),
    }
}

/// The local side of an operation.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub start: *mut u8,
    pub len: usize,
    /// From its registration, or null where the provider needs none.
    pub descriptor: *mut c_void,
    /// An `fi_context2` that the provider may write to, and that the completion names.
    pub context: *mut c_void,
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy)]
pub struct Remote {
    pub address: u64,
    pub key: u64,
}

/// An endpoint that is bound to its domain's queues. Closing it ends all of its operations.
pub struct Endpoint(pub(super) Fid<sys::fid_ep>);

impl Endpoint {
    /// Opens an endpoint from the domain's own info, or from that of a connection request.
    pub fn open(domain: &Domain, info: &Info) -> Result<Self, Error> {
        let info = info.raw();
        // SAFETY: the domain is open, and the info is its provider's.
        let fid = Fid::open("fi_endpoint", |out| unsafe {
            call!(domain.domain.raw(), ops.endpoint(info, out, null_mut()))
        })?;
        domain.vector.as_ref().map_or(Ok(()), |vector| fid.bind(vector, 0))?;
        domain.events.as_ref().map_or(Ok(()), |events| fid.bind(&events.0.fid, 0))?;
        fid.bind(&domain.completions.queue.fid, sys::FI_SEND | sys::FI_RECV)?;
        // SAFETY: the command takes no argument.
        check("fi_enable", unsafe { fid.control(sys::FI_ENABLE, null_mut()) })?;
        Ok(Self(fid))
    }

    pub fn fid(&self) -> &Fid<sys::fid_ep> {
        &self.0
    }

    pub fn name(&self) -> Result<Vec<u8>, Error> {
        // SAFETY: the endpoint is open.
        unsafe { name_of(self.0.fid(), (*self.0.raw()).cm) }
    }

    /// What its events carry.
    pub fn source(&self) -> usize {
        self.0.raw().addr()
    }

    /// Opens an endpoint that dials the listener with this name, and sends `data` along.
    pub fn connect(domain: &Domain, name: &[u8], data: &[u8]) -> Result<Self, Error> {
        let info = domain.info.towards(name)?;
        let (endpoint, name) = (Self::open(domain, &info)?, info.general().dest_addr);
        // SAFETY: the name's buffer is longer than one in any format, and `data` has that length.
        let code = unsafe { call!(endpoint.0.raw(), cm.connect(name, data.as_ptr().cast(), data.len())) };
        check("fi_connect", code).map(|()| endpoint)
    }

    /// Accepts the request that it was opened for.
    pub fn accept(&self) -> Result<(), Error> {
        // SAFETY: the endpoint is open.
        check("fi_accept", unsafe { call!(self.0.raw(), cm.accept(null(), 0)) })
    }

    /// The way to `address`, which a connected endpoint ignores.
    #[inline]
    pub fn to(&self, address: sys::fi_addr_t) -> Route<'_> {
        Route(self, address)
    }

    /// # Safety
    /// The buffer and its context are the provider's until the completion, or the endpoint's end.
    #[inline]
    pub unsafe fn receive(&self, into: Buffer) -> Result<bool, Error> {
        let Buffer { start, len, descriptor, context } = into;
        // SAFETY: the caller's promise. All ones is `FI_ADDR_UNSPEC`.
        posted("fi_recv", unsafe {
            call!(self.0.raw(), msg.recv(start.cast(), len, descriptor, !0, context))
        })
    }
}

/// An endpoint, and the address of one peer on it.
#[derive(Clone, Copy)]
pub struct Route<'a>(&'a Endpoint, sys::fi_addr_t);

impl Route<'_> {
    /// Sends a copy of a message no longer than the provider's inject size. It has no completion.
    #[inline]
    pub fn inject(self, message: &[u8]) -> Result<bool, Error> {
        // SAFETY: the provider is done with the message when this returns.
        posted("fi_inject", unsafe {
            call!(self.raw(), msg.inject(message.as_ptr().cast(), message.len(), self.1))
        })
    }

    /// # Safety
    /// As for [`Endpoint::receive`].
    #[inline]
    pub unsafe fn send(self, from: Buffer) -> Result<bool, Error> {
        let Buffer { start, len, descriptor, context } = from;
        // SAFETY: the caller's promise.
        posted("fi_send", unsafe {
            call!(self.raw(), msg.send(start.cast(), len, descriptor, self.1, context))
        })
    }

    /// # Safety
    /// As for [`Endpoint::receive`].
    pub unsafe fn read(self, into: Buffer, from: Remote) -> Result<bool, Error> {
        let (Buffer { start, len, descriptor, context }, Remote { address, key }) = (into, from);
        // SAFETY: the caller's promise.
        let code = unsafe {
            call!(self.raw(), rma.read(start.cast(), len, descriptor, self.1, address, key, context))
        };
        posted("fi_read", code)
    }

    /// Completes once the bytes are in the peer's memory.
    ///
    /// # Safety
    /// As for [`Endpoint::receive`].
    pub unsafe fn write(self, mut from: Buffer, into: Remote) -> Result<bool, Error> {
        let local = sys::iovec { iov_base: from.start.cast(), iov_len: from.len };
        let remote = sys::fi_rma_iov { addr: into.address, len: from.len, key: into.key };
        let message = sys::fi_msg_rma {
            msg_iov: &local,
            desc: &mut from.descriptor,
            iov_count: 1,
            addr: self.1,
            rma_iov: &remote,
            rma_iov_count: 1,
            context: from.context,
            data: 0,
        };
        let flags = u64::from(sys::FI_COMPLETION | sys::FI_DELIVERY_COMPLETE);
        // SAFETY: the caller's promise. Without `FI_ASYNC_IOV` the provider copies the vectors.
        posted("fi_writemsg", unsafe { call!(self.raw(), rma.writemsg(&message, flags)) })
    }

    fn raw(self) -> *mut sys::fid_ep {
        self.0.0.raw()
    }
}

/// A passive endpoint, which connected endpoints dial.
pub struct Listener(Fid<sys::fid_pep>);

impl Listener {
    pub fn open(domain: &Domain) -> Result<Self, Error> {
        let events = domain.events.as_ref().expect("connected endpoints have an event queue");
        // SAFETY: the fabric is open, and the info is its provider's.
        unsafe {
            let open = |out| call!(domain.fabric.raw(), ops.passive_ep(domain.info.raw(), out, null_mut()));
            let fid = Fid::open("fi_passive_ep", open)?;
            fid.bind(&events.0.fid, 0)?;
            check("fi_listen", call!(fid.raw(), cm.listen()))?;
            Ok(Self(fid))
        }
    }

    pub fn name(&self) -> Result<Vec<u8>, Error> {
        // SAFETY: the listener is open.
        unsafe { name_of(self.0.fid(), (*self.0.raw()).cm) }
    }

    /// What its events carry.
    pub fn source(&self) -> usize {
        self.0.raw().addr()
    }

    /// Refuses a request that came to this listener.
    pub fn reject(&self, request: Info) {
        // SAFETY: the listener is open, and no endpoint has taken the request.
        unsafe { call!(self.0.raw(), cm.reject(request.general().handle, null(), 0)) };
    }
}
