//! Making and freeing windows, and questions about them.

pub mod access;
pub mod attribute;
pub mod epoch;

use rankwire_rma::{Flavor, Memory, Part, Window};
use rankwire_runtime::Call;

use crate::abi::*;
use crate::object::comm;
use crate::object::handler::Handled;
use crate::object::window::{WINDOWS, Win, communicating};
use crate::object::{group, info};
use crate::types::argument::pointer_result;
use crate::{library, lock};

const SCATTERED: &str = "alloc_shared_noncontig";

/// The length and the unit of a part.
fn measures(size: isize, unit: Number) -> Result<(usize, usize)> {
    if size < 0 {
        bail!(MPI_ERR_SIZE, "size is {size}, but cannot be negative");
    } else if unit.value <= 0 {
        bail!(MPI_ERR_DISP, "disp_unit is {}, but must be positive", unit.value);
    }
    Ok((size as usize, unit.value as usize))
}

/// Gives our part.
unsafe fn make(
    memory: Memory,
    (info, comm): (MPI_Info, MPI_Comm),
    win: Pointer<MPI_Win>,
    call: &Call,
) -> Result<Part> {
    let (comm, win, _) = (comm::communicating(comm)?.intra()?, win.check()?, info::hints(info)?);
    let window = Window::new(comm, memory, call)?;
    let (own, flavor) = (window.own(), window.flavor());
    let flavor = match flavor {
        Flavor::Created => MPI_WIN_FLAVOR_CREATE,
        Flavor::Allocated => MPI_WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
        Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
    };
    let (size, unit) = (own.len as isize, own.unit.try_into().unwrap_or(MPI_UNDEFINED));
    let is_scattered = matches!(memory, Memory::Shared { is_contiguous: false, .. });
    let (attributes, name) = Default::default();
    win.set(WINDOWS.insert_with(|handle| {
        Ok(Win {
            window,
            attributes,
            name,
            size,
            unit,
            flavor,
            is_scattered,
            _handled: Handled::new(handle, None),
        })
    })?)?;
    Ok(own)
}

pub unsafe fn win_create(
    base: *mut u8,
    size: isize,
    unit: Number,
    info: MPI_Info,
    comm: MPI_Comm,
    win: Pointer<MPI_Win>,
) -> Result {
    let (len, unit) = measures(size, unit)?;
    if base.is_null() && len != 0 {
        bail!(MPI_ERR_BASE, "base is a null pointer, but size is {len}");
    }
    make(Memory::Given(Part { base, len, unit }), (info, comm), win, call!("MPI_Win_create")).map(drop)
}

pub unsafe fn win_allocate(
    size: isize,
    unit: Number,
    info: MPI_Info,
    comm: MPI_Comm,
    base: *mut u8,
    win: Pointer<MPI_Win>,
) -> Result {
    let ((len, unit), base) = (measures(size, unit)?, pointer_result(base, "baseptr")?);
    base.set(make(Memory::Allocated { len, unit }, (info, comm), win, call!("MPI_Win_allocate"))?.base)
}

pub unsafe fn win_allocate_shared(
    size: isize,
    unit: Number,
    info: MPI_Info,
    comm: MPI_Comm,
    base: *mut u8,
    win: Pointer<MPI_Win>,
) -> Result {
    let ((len, unit), base) = (measures(size, unit)?, pointer_result(base, "baseptr")?);
    let memory =
        Memory::Shared { len, unit, is_contiguous: info::hint(info, SCATTERED)?.as_deref() != Some("true") };
    let made = make(memory, (info, comm), win, call!("MPI_Win_allocate_shared"));
    base.set(made.map_err(|error| error.refined(MPI_ERR_RMA_SHARED))?.base)
}

pub unsafe fn win_create_dynamic(info: MPI_Info, comm: MPI_Comm, win: Pointer<MPI_Win>) -> Result {
    make(Memory::Dynamic, (info, comm), win, call!("MPI_Win_create_dynamic")).map(drop)
}

pub unsafe fn win_shared_query<N: Integer>(
    win: MPI_Win,
    rank: c_int,
    size: Pointer<isize>,
    unit: Pointer<N>,
    base: *mut u8,
) -> Result {
    let window = &WINDOWS.get(win)?.window;
    if window.flavor() == Flavor::Dynamic {
        bail!(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to ask about");
    }
    let part =
        if rank == MPI_PROC_NULL { window.first_part() } else { window.part(rank)? }.unwrap_or(Part::EMPTY);
    size.set(part.len as isize).and(unit.set_exactly(part.unit))?;
    pointer_result(base, "baseptr")?.set(part.base)
}

unsafe fn dynamic(win: MPI_Win) -> Result<&'static Window> {
    let window = communicating(win)?;
    if window.flavor() != Flavor::Dynamic {
        bail!(MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_create_dynamic");
    }
    Ok(window)
}

pub unsafe fn win_attach(win: MPI_Win, base: *mut u8, size: isize) -> Result {
    let (len, _) = measures(size, Number::new(1, ""))?;
    dynamic(win)?.attach(base, len).map_err(|error| Error::from(error).refined(MPI_ERR_RMA_ATTACH))
}

pub unsafe fn win_detach(win: MPI_Win, base: *mut u8) -> Result {
    dynamic(win)?
        .detach(base, call!("MPI_Win_detach"))
        .map_err(|error| Error::from(error).refined(MPI_ERR_BASE))
}

pub unsafe fn win_free(pointer: Pointer<MPI_Win>) -> Result {
    let handle = pointer.get()?;
    let win = WINDOWS.get(handle)?;
    if !library::Phase::Forked.is_now() {
        let on_it = |error: Error| error.on(handle);
        win.window.require_closed().map_err(|error| on_it(error.into()))?;
        win.attributes.clear(handle).map_err(on_it)?;
        // After a member's loss the window is closed all the same, and a second call frees the handle.
        win.window.free(call!("MPI_Win_free")).map_err(|error| on_it(error.into()))?;
        WINDOWS.remove(handle)?;
    }
    pointer.set(MPI_WIN_NULL)
}

pub unsafe fn win_get_group(win: MPI_Win, group: Pointer<MPI_Group>) -> Result {
    group::create(WINDOWS.get(win)?.window.group().clone(), group)
}

/// No hint that can be changed has an effect.
pub unsafe fn win_set_info(win: MPI_Win, info: MPI_Info) -> Result {
    WINDOWS.get(win).and(info::hints(info)).map(drop)
}

pub unsafe fn win_get_info(win: MPI_Win, info: Pointer<MPI_Info>) -> Result {
    let scattered = if WINDOWS.get(win)?.is_scattered { "true" } else { "false" };
    let used = [
        ("no_locks", "false"),
        ("accumulate_ordering", "rar,raw,war,waw"),
        ("accumulate_ops", "same_op_no_op"),
        ("mpi_accumulate_granularity", "0"),
        ("same_size", "false"),
        ("same_disp_unit", "false"),
        (SCATTERED, scattered),
    ];
    info::create(used.map(|(key, value)| (key.into(), value.into())).into(), info)
}

pub unsafe fn win_set_name(win: MPI_Win, name: Pointer<c_char>) -> Result {
    let (win, name) = (WINDOWS.get(win)?, name.text()?);
    win.window.set_name(&String::from_utf8_lossy(name));
    *lock(&win.name) = name.to_vec();
    Ok(())
}

pub unsafe fn win_get_name(win: MPI_Win, name: Pointer<c_char>, len: Pointer<c_int>) -> Result {
    let text =
        if win == MPI_WIN_NULL { "MPI_WIN_NULL".into() } else { lock(&WINDOWS.get(win)?.name).clone() };
    len.set(name.set_text(&text, MPI_MAX_OBJECT_NAME)?)
}
