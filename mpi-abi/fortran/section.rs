//! Buffers of `mpi_f08` that are not contiguous.
//!
//! A buffer with a count and a datatype of its own gets a datatype that *describes* its elements where they are. A
//! collective's buffers, whose blocks and operations need the program's datatype, are *copied*.

use std::sync::{Arc, Mutex};

use rankwire_datatype::Section;

use super::argument::Argument;
use crate::abi::*;
use crate::error::enter;
use crate::lock;
use crate::object::datatype::{self, DERIVED};
use crate::object::outgoing::Progress;
use crate::object::region::zeroed;
use crate::object::request::{self, Operation};

/// What stands in for the sections of one call.
#[derive(Default)]
pub struct Sections {
    /// Handles of datatypes. Each is boxed, as the call is given its address.
    #[expect(clippy::vec_box)]
    described: Vec<Box<c_int>>,
    copies: Vec<Copy>,
}

/// Runs `body`, which prepares the buffers and then calls the procedure for contiguous ones.
pub unsafe fn call(
    name: &'static str,
    owner: Owner,
    request: Option<Argument>,
    ierror: Argument,
    body: &mut dyn FnMut(&mut Sections) -> Result,
) {
    request.inspect(|request| request.set_handle(MPI_REQUEST_NULL));
    let code = enter(name, owner, || {
        let mut sections = Sections::default();
        let called = body(&mut sections);
        // A request keeps what it needs of its datatypes.
        for datatype in sections.described {
            DERIVED.remove(MPI_Datatype::from_int(*datatype))?;
        }
        called?;
        let mut copies = sections.copies;
        match request {
            Some(request) if !copies.is_empty() && request.handle::<MPI_Request>() != MPI_REQUEST_NULL => {
                let with_copies = |inner, is_active| {
                    let state = Mutex::new(State { copies, is_active });
                    Arc::new(WithCopies { inner, state }) as _
                };
                request.set_handle(request::wrap(request.handle(), with_copies)?);
            }
            _ => copies.iter_mut().for_each(|copy| copy.store()),
        }
        Ok(())
    });
    if code != MPI_SUCCESS {
        ierror.report(code);
    }
}

/// For memory that the library uses as it is.
pub unsafe fn contiguous(buffer: Argument, name: &str) -> Result<Argument> {
    if !buffer.is_contiguous() {
        bail!(MPI_ERR_BUFFER, "{name} is an array section with gaps, but this call needs contiguous memory");
    }
    Ok(buffer.base())
}

impl Sections {
    /// Gives the buffer, the count and the datatype to call with. `N` is the type of the count.
    pub unsafe fn describe<N: Integer>(
        &mut self,
        buffer: Argument,
        count: Argument,
        datatype: Argument,
    ) -> Result<(Argument, Argument, Argument)> {
        // The call itself reports a negative count.
        let items = count.value::<N>().widen();
        if buffer.is_contiguous() || items <= 0 {
            return Ok((buffer.base(), count, datatype));
        }
        let section = buffer.section()?;
        let Some(selected) = section.select(items as usize, datatype::committed(datatype.handle())?)? else {
            let size = section.whole().size();
            bail!(
                MPI_ERR_BUFFER,
                "{items} items of the datatype do not fit in an array section of {size} bytes"
            );
        };
        let mut handle = Box::new(datatype::temporary(selected)?.to_int());
        let datatype = Argument((&raw mut *handle).cast());
        self.described.push(handle);
        let one: *const u8 =
            if N::LARGE { std::ptr::from_ref(&1_i64).cast() } else { std::ptr::from_ref(&1_i32).cast() };
        Ok((buffer.base(), Argument(one.cast_mut()), datatype))
    }

    /// Gives the buffer to call with.
    pub unsafe fn copy(&mut self, buffer: Argument, is_written: bool) -> Result<Argument> {
        if buffer.is_contiguous() {
            return Ok(buffer.base());
        }
        let section = buffer.section()?;
        let size = section.whole().size();
        let (data, before) =
            (zeroed(size.div_ceil(size_of::<u128>()))?, zeroed(if is_written { size } else { 0 })?);
        let mut copy = Copy { base: buffer.base().0, element: buffer.element_size(), section, data, before };
        copy.load();
        let contiguous = Argument(copy.data.as_mut_ptr().cast());
        self.copies.push(copy);
        Ok(contiguous)
    }
}

/// A section's elements in a row.
struct Copy {
    base: *mut u8,
    element: usize,
    section: Section,
    /// Aligned for any type.
    data: Vec<u128>,
    /// What was loaded, if the call may write.
    before: Vec<u8>,
}

// SAFETY: the program leaves the section to whichever thread completes the request.
unsafe impl Send for Copy {}

impl Copy {
    unsafe fn load(&mut self) {
        let (whole, data) = (self.section.whole(), bytemuck::cast_slice_mut(&mut self.data));
        whole.pack(self.base, 0, &mut data[..whole.size()]);
        let len = self.before.len();
        self.before.copy_from_slice(&data[..len]);
    }

    /// Stores only the elements that changed, as the program may have used those that the call did not.
    unsafe fn store(&mut self) {
        let (data, element) = (bytemuck::cast_slice::<_, u8>(&self.data), self.element);
        let has_changed =
            |at: usize| self.before.get(at..at + element).is_some_and(|old| *old != data[at..][..element]);
        let mut start = 0;
        for at in (0..=self.before.len()).step_by(element.max(1)).filter(|at| !has_changed(*at)) {
            if start < at {
                self.section.whole().unpack(self.base, start, &data[start..at]);
            }
            start = at + element;
        }
    }
}

/// Loads the copies as a request starts, and stores them as it ends.
struct WithCopies {
    inner: Option<Arc<dyn Operation>>,
    state: Mutex<State>,
}

struct State {
    copies: Vec<Copy>,
    is_active: bool,
}

impl Operation for WithCopies {
    unsafe fn start(&self) -> Result<Progress> {
        let Some(inner) = &self.inner else { bail!(MPI_ERR_REQUEST, "the request is not persistent") };
        let mut state = lock(&self.state);
        state.copies.iter_mut().for_each(|copy| copy.load());
        inner.start().inspect(|_| state.is_active = true)
    }

    unsafe fn conclude(&self, status: *mut Status) -> Result {
        self.inner.as_ref().map_or(Ok(()), |inner| inner.conclude(status))?;
        let mut state = lock(&self.state);
        if std::mem::take(&mut state.is_active) {
            state.copies.iter_mut().for_each(|copy| copy.store());
        }
        Ok(())
    }

    unsafe fn release(&self) -> Result {
        self.inner.as_ref().map_or(Ok(()), |inner| inner.release())
    }
}

impl Drop for State {
    /// The collective of a request that was freed early goes on using its buffers.
    fn drop(&mut self) {
        if self.is_active {
            std::mem::forget(std::mem::take(&mut self.copies));
        }
    }
}
