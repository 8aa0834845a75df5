//! Versions, the host and the clock: what a program can ask at any time.

use crate::abi::*;
use crate::library::host_name;
use crate::object::info;

pub fn get_version(version: Pointer<c_int>, subversion: Pointer<c_int>) -> Result {
    version.set(MPI_VERSION).and(subversion.set(MPI_SUBVERSION))
}

pub fn abi_get_version(version: Pointer<c_int>, subversion: Pointer<c_int>) -> Result {
    version.set(MPI_ABI_VERSION).and(subversion.set(MPI_ABI_SUBVERSION))
}

pub unsafe fn get_library_version(text: Pointer<c_char>, len: Pointer<c_int>) -> Result {
    let version = concat!("rankwire ", env!("CARGO_PKG_VERSION"));
    len.set(text.set_text(version.as_bytes(), MPI_MAX_LIBRARY_VERSION_STRING)?)
}

pub unsafe fn get_processor_name(name: Pointer<c_char>, len: Pointer<c_int>) -> Result {
    len.set(name.set_text(&host_name(), MPI_MAX_PROCESSOR_NAME)?)
}

pub fn abi_get_info(info: Pointer<MPI_Info>) -> Result {
    let sizes = [("mpi_aint_size", size_of::<isize>()), ("mpi_count_size", 8), ("mpi_offset_size", 8)];
    info::create(sizes.map(|(key, size)| (key.into(), size.to_string().into())).into(), info)
}

fn seconds(read: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `read` is a clock function, and `time` is writable.
    unsafe { read(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn wtime() -> f64 {
    seconds(libc::clock_gettime)
}

pub fn wtick() -> f64 {
    seconds(libc::clock_getres)
}

/// The standard leaves this call to profilers.
pub fn pcontrol(_level: c_int) -> Result {
    Ok(())
}
