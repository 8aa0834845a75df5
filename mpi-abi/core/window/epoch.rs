//! The calls that open and close a window's epochs.

use rankwire_rma::LockKind;

use crate::abi::*;
use crate::object::group;
use crate::object::window::communicating;

/// Whether the program asserts `mode`.
#[inline(always)]
fn asserts(assertions: c_int, mode: c_int) -> Result<bool> {
    const ALL: c_int =
        MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    if assertions & !ALL != 0 {
        bail!(
            MPI_ERR_ASSERT,
            "assert is {assertions}, which is not made of the MPI_MODE_ constants for windows"
        );
    }
    Ok(assertions & mode != 0)
}

pub unsafe fn win_fence(assertions: c_int, win: MPI_Win) -> Result {
    Ok(communicating(win)?.fence(!asserts(assertions, MPI_MODE_NOSUCCEED)?, call!("MPI_Win_fence"))?)
}

pub unsafe fn win_post(origins: MPI_Group, assertions: c_int, win: MPI_Win) -> Result {
    let (window, is_checked) = (communicating(win)?, !asserts(assertions, MPI_MODE_NOCHECK)?);
    let posted = window.post(group::get(origins)?, is_checked, call!("MPI_Win_post"));
    posted.map_err(|error| Error::from(error).refined(MPI_ERR_GROUP))
}

pub unsafe fn win_start(targets: MPI_Group, assertions: c_int, win: MPI_Win) -> Result {
    let (window, is_checked) = (communicating(win)?, !asserts(assertions, MPI_MODE_NOCHECK)?);
    let started = window.start(group::get(targets)?, is_checked, call!("MPI_Win_start"));
    started.map_err(|error| Error::from(error).refined(MPI_ERR_GROUP))
}

pub unsafe fn win_complete(win: MPI_Win) -> Result {
    Ok(communicating(win)?.complete(call!("MPI_Win_complete"))?)
}

pub unsafe fn win_wait(win: MPI_Win) -> Result {
    Ok(communicating(win)?.await_origins(call!("MPI_Win_wait"))?)
}

pub unsafe fn win_test(win: MPI_Win, flag: Pointer<c_int>) -> Result {
    flag.check()?.set(communicating(win)?.test_origins(call!("MPI_Win_test"))?.into())
}

#[inline(always)]
pub unsafe fn win_lock(lock_type: c_int, rank: c_int, assertions: c_int, win: MPI_Win) -> Result {
    let window = communicating(win)?;
    let kind = match lock_type {
        MPI_LOCK_SHARED => LockKind::Shared,
        MPI_LOCK_EXCLUSIVE => LockKind::Exclusive,
        _ => bail!(
            MPI_ERR_LOCKTYPE,
            "lock_type is {lock_type}, but must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE"
        ),
    };
    let kind = (!asserts(assertions, MPI_MODE_NOCHECK)?).then_some(kind);
    if rank == MPI_PROC_NULL { Ok(()) } else { Ok(window.lock(rank, kind, call!("MPI_Win_lock"))?) }
}

#[inline(always)]
pub unsafe fn win_unlock(rank: c_int, win: MPI_Win) -> Result {
    let window = communicating(win)?;
    if rank == MPI_PROC_NULL { Ok(()) } else { Ok(window.unlock(rank, call!("MPI_Win_unlock"))?) }
}

pub unsafe fn win_lock_all(assertions: c_int, win: MPI_Win) -> Result {
    Ok(communicating(win)?.lock_all(!asserts(assertions, MPI_MODE_NOCHECK)?, call!("MPI_Win_lock_all"))?)
}

pub unsafe fn win_unlock_all(win: MPI_Win) -> Result {
    Ok(communicating(win)?.unlock_all(call!("MPI_Win_unlock_all"))?)
}

#[inline(always)]
pub unsafe fn win_flush(rank: c_int, win: MPI_Win) -> Result {
    let window = communicating(win)?;
    if rank == MPI_PROC_NULL { Ok(()) } else { Ok(window.flush(Some(rank), true, call!("MPI_Win_flush"))?) }
}

#[inline(always)]
pub unsafe fn win_flush_local(rank: c_int, win: MPI_Win) -> Result {
    let window = communicating(win)?;
    if rank == MPI_PROC_NULL {
        Ok(())
    } else {
        Ok(window.flush(Some(rank), false, call!("MPI_Win_flush_local"))?)
    }
}

pub unsafe fn win_flush_all(win: MPI_Win) -> Result {
    Ok(communicating(win)?.flush(None, true, call!("MPI_Win_flush_all"))?)
}

pub unsafe fn win_flush_local_all(win: MPI_Win) -> Result {
    Ok(communicating(win)?.flush(None, false, call!("MPI_Win_flush_local_all"))?)
}

pub unsafe fn win_sync(win: MPI_Win) -> Result {
    communicating(win).map(|window| window.sync(call!("MPI_Win_sync")))
}
