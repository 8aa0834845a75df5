//! The running library: its world, and whether this process may act for the rank.

use std::ffi::CStr;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8};

use rankwire_runtime::{Instance, Worker};

use crate::types::*;

pub struct Library {
    pub world: Instance,
    pub thread_level: c_int,
    pub main_thread: libc::pthread_t,
    pub appnum: AtomicI32,
    pub universe_size: AtomicI32,
}

/// Where this process stands, once the library has started.
#[derive(Clone, Copy)]
pub enum Phase {
    Running,
    Finalized,
    /// It is a child of the rank. It shares the rank's sockets and rings, and must leave them alone.
    Forked,
}

pub static LIBRARY: OnceLock<Library> = OnceLock::new();
static PHASE: AtomicU8 = AtomicU8::new(Phase::Running as u8);

impl Phase {
    pub fn begin(self) {
        PHASE.store(self as u8, Release);
    }

    pub fn is_now(self) -> bool {
        PHASE.load(Acquire) == self as u8
    }
}

#[cold]
#[inline(never)]
fn not_running() -> Error {
    let when = if Phase::Forked.is_now() {
        "in a forked child, which cannot act for the rank"
    } else if Phase::Finalized.is_now() {
        "after MPI_Finalize"
    } else {
        "before MPI_Init"
    };
    Error::new(MPI_ERR_OTHER, format_args!("called {when}"))
}

/// The library between `MPI_Init` and `MPI_Finalize`, for questions that a forked child may ask too.
pub fn inherited() -> Result<&'static Library> {
    LIBRARY.get().filter(|_| !Phase::Finalized.is_now()).ok_or_else(not_running)
}

/// The world, between `MPI_Init` and `MPI_Finalize` and in the rank's own process.
#[inline(always)]
pub fn world() -> Result<&'static Instance> {
    let library = LIBRARY.get().filter(|_| PHASE.load(Relaxed) == Phase::Running as u8);
    Ok(&library.ok_or_else(not_running)?.world)
}

#[inline(always)]
pub fn worker() -> Result<&'static Worker> {
    Ok(world()?.worker())
}

/// Reports a fatal error, and ends the job.
pub fn fail(code: c_int, message: &str) -> ! {
    let facts = LIBRARY.get().map(|library| library.world.facts());
    let place = facts.map(|facts| format!("rank {} on {}: ", facts.rank, facts.host)).unwrap_or_default();
    // One write, so that the lines of several ranks stay apart under any launcher.
    let _ = std::io::stderr().write_all(format!("rankwire: {place}{message}\n").as_bytes());
    end_job(code)
}

/// A forked child ends only itself.
pub fn end_job(code: c_int) -> ! {
    let status = (code & 0xff).max(1);
    match world() {
        Ok(world) => world.abort(code),
        // SAFETY: the call has no preconditions. Unlike `exit`, it does not print the parent's buffers again.
        Err(_) if Phase::Forked.is_now() => unsafe { libc::_exit(status) },
        Err(_) => std::process::exit(status),
    }
}

pub fn host_name() -> Vec<u8> {
    let mut name = [0u8; MPI_MAX_PROCESSOR_NAME as usize];
    // SAFETY: the buffer is longer than the length passed.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes().to_vec()
}
