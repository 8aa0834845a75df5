//! The running library: its world, and whether this process may act for the rank.

use std::ffi::CStr;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};

use rankwire_runtime::{Instance, Worker};

use crate::types::*;

/// Where this process stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Unstarted,
    /// It is between `MPI_Init` and `MPI_Finalize`, or has a session.
    Running,
    /// It has run. A session makes it run again.
    Finalized,
    /// It is a child of the rank. It shares the rank's sockets and rings, and must leave them alone.
    Forked,
}

/// The second is for sessions that begin after `MPI_Finalize` has ended the first. Nothing ends it but the exit.
static INSTANCES: [OnceLock<Instance>; 2] = [const { OnceLock::new() }; 2];
static PHASE: AtomicU8 = AtomicU8::new(Phase::Unstarted as u8);
/// One of the instances while the phase is `Running`, and else null. A call gets both in one load.
static RUNNING: AtomicPtr<Instance> = AtomicPtr::new(std::ptr::null_mut());

impl Phase {
    pub fn begin(self) {
        let instance = latest().filter(|_| self == Self::Running);
        PHASE.store(self as u8, Release);
        RUNNING.store(instance.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Release);
    }

    pub fn is_now(self) -> bool {
        PHASE.load(Acquire) == self as u8
    }
}

/// Makes an instance the latest.
pub fn keep(instance: Instance) -> &'static Instance {
    INSTANCES[usize::from(latest().is_some())].get_or_init(|| instance)
}

/// The instance that was started last, in whatever phase.
pub fn latest() -> Option<&'static Instance> {
    INSTANCES.iter().rev().find_map(OnceLock::get)
}

#[cold]
#[inline(never)]
fn not_running() -> Error {
    let when = if Phase::Forked.is_now() {
        "in a forked child, which cannot act for the rank"
    } else if Phase::Finalized.is_now() {
        "after MPI_Finalize, or the last session's end"
    } else {
        "before MPI_Init"
    };
    Error::new(MPI_ERR_OTHER, format_args!("called {when}"))
}

/// The running instance, for questions that a forked child may ask too.
pub fn inherited() -> Result<&'static Instance> {
    latest().filter(|_| Phase::Forked.is_now()).map_or_else(world, Ok)
}

/// The running instance, in the rank's own process.
#[inline(always)]
pub fn world() -> Result<&'static Instance> {
    // SAFETY: a pointer that is not null leads into a static, which is never changed again.
    unsafe { RUNNING.load(Acquire).as_ref() }.ok_or_else(not_running)
}

#[inline(always)]
pub fn worker() -> Result<&'static Worker> {
    Ok(world()?.worker())
}

/// Prints an error, with the rank's name.
pub fn complain(message: &str) {
    let place = latest().map(|instance| instance.facts().name() + ": ").unwrap_or_default();
    // One write, so that the lines of several ranks stay apart under any launcher.
    let _ = std::io::stderr().write_all(format!("rankwire: {place}{message}\n").as_bytes());
}

/// Reports a fatal error, and ends the job.
pub fn fail(code: c_int, message: &str) -> ! {
    complain(message);
    end_job(code)
}

/// A forked child ends only itself.
pub fn end_job(code: c_int) -> ! {
    let status = (code & 0xff).max(1);
    match latest() {
        // SAFETY: the call has no preconditions. Unlike `exit`, it does not print the parent's buffers again.
        _ if Phase::Forked.is_now() => unsafe { libc::_exit(status) },
        Some(instance) if Phase::Running.is_now() || !instance.is_released() => instance.abort(code),
        _ => std::process::exit(status),
    }
}

pub fn host_name() -> Vec<u8> {
    let mut name = [0u8; MPI_MAX_PROCESSOR_NAME as usize];
    // SAFETY: the buffer is longer than the length passed.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes().to_vec()
}
