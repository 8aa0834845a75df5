//! What the transports offer besides messages: shared memory, timestamps, and news of their links.

use std::alloc::Layout;
use std::ptr::NonNull;

use rankwire_pml::Envelope;
use rankwire_ptl::{Directory, PeerId, Timestamp};

use crate::{Engine, Error, ErrorKind};

/// Shorter buffers travel through the transports' own memory, so sharing them gains nothing.
const SHARED_FROM: usize = 16 << 10;
const ALIGNMENT: usize = 64;

/// One of the links to a peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// The transport.
    pub component: &'static str,
    /// Its interface, port or provider.
    pub resource: String,
    /// How it carries data, such as "single copy".
    pub detail: Option<String>,
}

impl Engine {
    /// Memory that peers on this host can map, so that long messages from or to it move faster.
    /// Where no transport has such memory, it comes from the heap.
    pub fn allocate(&self, len: usize) -> Result<NonNull<u8>, Error> {
        let layout = Layout::from_size_align(len.max(1), ALIGNMENT).ok();
        let start = self.with(|state| {
            let mut modules =
                state.pml.modules_mut().iter_mut().filter(|_| layout.is_some() && len >= SHARED_FROM);
            let (start, layout) = match modules.find_map(|module| module.domain()?.allocate(len)) {
                Some(start) => (start, None),
                // SAFETY: the layout's size is not zero.
                None => (NonNull::new(unsafe { std::alloc::alloc(layout?) })?, layout),
            };
            state.allocations.insert(start.addr().get(), layout);
            Some(start)
        });
        start.ok_or_else(|| Error::new(ErrorKind::System, format!("cannot allocate {len} bytes")))
    }

    /// Frees memory from [`Engine::allocate`]. Any other address is an error.
    ///
    /// # Safety
    /// Nothing uses the memory any more.
    pub unsafe fn free(&self, start: NonNull<u8>) -> Result<(), Error> {
        let freed = self.with(|state| {
            match state.allocations.remove(&start.addr().get())? {
                // SAFETY: it was allocated with this layout, and the caller is done with it.
                Some(layout) => unsafe { std::alloc::dealloc(start.as_ptr(), layout) },
                None => {
                    let mut domains = state.pml.modules_mut().iter_mut().filter_map(|module| module.domain());
                    // SAFETY: the caller is done with it. After finalize it has no module, and stays mapped.
                    domains.any(|domain| unsafe { domain.free(start) });
                }
            }
            Some(())
        });
        freed.ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, format!("{start:p} was not allocated by rankwire"))
        })
    }

    /// The links that are up to a peer, the one that carries envelopes first.
    pub fn links(&self, peer: PeerId) -> Vec<Link> {
        self.with(|state| {
            let indexes = state.pml.peers().find(|report| report.peer == peer).map(|report| report.modules);
            let modules = indexes.into_iter().flatten().filter_map(|index| state.pml.modules().get(index));
            modules
                .map(|module| Link {
                    component: module.profile().component,
                    resource: module.profile().resource.clone(),
                    detail: module.describe(peer),
                })
                .collect()
        })
    }

    /// The name of a peer's host.
    pub fn host_of(&self, peer: PeerId) -> Result<String, Error> {
        self.roster.host(peer).map_err(|cause| Error::new(ErrorKind::Launcher, cause.to_string()))
    }

    /// Whether a peer shares this rank's host.
    pub fn is_local(&self, peer: PeerId) -> Result<bool, Error> {
        if self.roster.facts().one_host && peer.0 < self.roster.facts().size {
            return Ok(true);
        }
        let peer =
            self.roster.peer(peer).map_err(|cause| Error::new(ErrorKind::Launcher, cause.to_string()))?;
        Ok(peer.same_host)
    }

    /// Takes the modules' timestamps of frames that carried or announced a message, each with that
    /// message's envelope. Its context is the receiver's.
    pub fn take_timestamps(&self) -> Vec<(Envelope, Timestamp)> {
        self.with(|state| {
            let stamps = state.pml.modules_mut().iter_mut().flat_map(|module| module.take_timestamps());
            stamps.filter_map(|stamp| Some((rankwire_pml::envelope_of(&stamp.header)?, stamp))).collect()
        })
    }
}
