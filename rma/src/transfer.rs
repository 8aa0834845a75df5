//! Accesses, and the choice of their way.
//!
//! The calls whose names start with `try_` do an access to a contiguous run that is mapped here, and decline all
//! else, wrong arguments too.

use rankwire_ptl::copy_payload;
use rankwire_runtime::{Call, Error, Request};

use crate::access::{Access, Operation};
use crate::common::Flavor;
use crate::messages::Sender;
use crate::origin::{Origin, outside};
use crate::shared;
use crate::table::Entry;
use crate::update::Update;
use crate::window::Window;

impl Window {
    #[inline(always)]
    fn mapped(&self, rank: i32, displacement: isize, len: usize) -> Option<(*mut u8, &Entry)> {
        let common = &*self.common;
        if rank as u32 >= self.quick || !common.epoch.is_open(rank) {
            return None;
        }
        let entry = common.table.entry(rank);
        Some((common.table.locate(entry, displacement, len)?, entry))
    }

    /// # Safety
    /// `data` is readable for `len` bytes.
    #[inline(always)]
    pub unsafe fn try_put(&self, rank: i32, displacement: isize, data: *const u8, len: usize) -> bool {
        let Some((memory, _)) = self.mapped(rank, displacement, len).filter(|_| len != 0) else {
            return false;
        };
        // SAFETY: the caller's promise, and the run lies within a part.
        unsafe { copy_payload(std::slice::from_raw_parts(data, len), memory) };
        true
    }

    /// # Safety
    /// `into` is writable for `len` bytes.
    #[inline(always)]
    pub unsafe fn try_get(&self, rank: i32, displacement: isize, into: *mut u8, len: usize) -> bool {
        let Some((memory, _)) = self.mapped(rank, displacement, len) else { return false };
        // SAFETY: the caller's promise, and the run lies within a part.
        unsafe { copy_payload(std::slice::from_raw_parts(memory, len), into) };
        true
    }

    /// # Safety
    /// Both buffers are valid for `len` bytes, which are whole elements. `result` may be null, and so may an
    /// `operand` that is not read.
    #[inline(always)]
    pub unsafe fn try_accumulate(
        &self,
        (rank, displacement): (i32, isize),
        update: &Update,
        (operand, result): (*const u8, *mut u8),
        len: usize,
    ) -> bool {
        let Some((memory, entry)) =
            self.mapped(rank, displacement, len).filter(|_| len != 0 && shared::is_short(len))
        else {
            return false;
        };
        // SAFETY: the caller's promise, and the run lies within a part.
        unsafe { shared::update_run(update, (operand, result), memory, len, entry) };
        true
    }

    /// # Safety
    /// The new value, the expected one and the result are valid for `len` bytes.
    #[inline(always)]
    pub unsafe fn try_compare_and_swap(
        &self,
        (rank, displacement): (i32, isize),
        buffers: (*const u8, *const u8, *mut u8),
        len: usize,
    ) -> bool {
        let Some((memory, entry)) = self.mapped(rank, displacement, len) else { return false };
        // SAFETY: the caller's promise, and the run lies within a part.
        unsafe { shared::compare_and_swap(buffers, memory, len, entry) };
        true
    }

    /// Starts an access. A failure that shows later is given by the next synchronisation with its target.
    ///
    /// # Safety
    /// Its buffers stay valid, and the program leaves them alone, until that synchronisation.
    pub unsafe fn access(&self, access: &Access<'_>, call: &Call) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.start_access(access, false, call) }.map(drop)
    }

    /// Starts an access whose request ends when its buffers are free.
    ///
    /// # Safety
    /// They stay valid, and the program leaves them alone, until then.
    pub unsafe fn request(&self, access: &Access<'_>, call: &Call) -> Result<Request, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.start_access(access, true, call) }
    }

    /// As [`Window::request`], and waits for that.
    ///
    /// # Safety
    /// The buffers are valid until this returns.
    pub unsafe fn access_and_wait(&self, access: &Access<'_>, call: &Call) -> Result<(), Error> {
        let _span = self.comm.worker().span(call);
        // SAFETY: the caller's promise.
        match unsafe { self.request(access, call) }? {
            Request::DONE => Ok(()),
            request => self.comm.worker().wait(request, &call.until(None)).map(drop),
        }
    }

    /// # Safety
    /// As for its callers.
    unsafe fn start_access(
        &self,
        access: &Access<'_>,
        has_request: bool,
        call: &Call,
    ) -> Result<Request, Error> {
        let (common, worker, rank) = (&*self.common, self.comm.worker(), access.rank);
        let _span = worker.span(call);
        self.check_rank(rank)?;
        if !common.epoch.is_open(rank) {
            self.open_lazily(rank, call)?;
        }
        if access.len == 0 {
            return Ok(Request::DONE);
        }
        if let Operation::Accumulate { update, .. } = &access.operation {
            assert!(access.len.is_multiple_of(update.size()), "an accumulate is made of whole elements");
        }
        let peer = common.peer(rank);
        if let Some(part) = self.part(rank)? {
            let displacement = access.displacement as i64;
            let offset = part.offset_of(displacement, access.hull());
            let offset = offset.ok_or_else(|| outside(common, peer, displacement, Some(part.len as u64)))?;
            let memory = access.memory(part.base.wrapping_offset(offset));
            // SAFETY: the caller's promise, and the memory lies within the part.
            unsafe { shared::perform(&access.operation, &memory, common.table.entry(rank)) };
            return Ok(Request::DONE);
        }
        worker.make_room()?;
        let may_be_native = access.len >= worker.native_min && common.flavor != Flavor::Dynamic;
        let promise = self.with(|state, port| {
            let start = |origin: &mut Origin, join, port: &mut rankwire_pml::Port<'_>| {
                let mut sender = Sender { origin, port, peer, join };
                // SAFETY: the caller's promise, as both a flush and the request wait for the entries.
                unsafe {
                    if !(may_be_native && sender.try_native(access)) {
                        sender.send(access);
                    }
                }
            };
            if has_request {
                return state.origin.joined(port, |origin, join, port| start(origin, Some(join), port));
            }
            start(&mut state.origin, None, port);
            None
        })?;
        Ok(promise.map_or(Request::DONE, Request::from_id))
    }
}
