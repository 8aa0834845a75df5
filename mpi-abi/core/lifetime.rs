//! The start and the end of the instance, which `MPI_Init` and all sessions share.
//!
//! Ranks open and close sessions each in their own time, but can join a job and leave it only together. So a process
//! that has had a session stays in its job until it exits. Any other leaves in `MPI_Finalize`.

use std::sync::Mutex;

use rankwire_runtime::{Call, Callers, Instance};

use crate::abi::*;
use crate::library::{self, Phase};
use crate::object::comm::COMMS;
use crate::object::window::WINDOWS;
use crate::object::{pool, setting};
use crate::{lock, port};

/// What keeps the library running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    /// `MPI_Init`, and whether the program has promised that one thread makes all calls.
    World {
        is_funneled: bool,
    },
    Session,
}

struct Users {
    count: usize,
    has_had_session: bool,
}

static USERS: Mutex<Users> = Mutex::new(Users { count: 0, has_had_session: false });

/// Counts one more user. The first joins the job, and so waits for the other ranks.
pub fn enter(user: User) -> Result<&'static Instance> {
    if Phase::Forked.is_now() {
        return library::world();
    }
    let mut users = lock(&USERS);
    let instance = match library::latest() {
        Some(instance) if !instance.is_released() => instance,
        Some(released) => library::keep(released.restart()?),
        None => library::keep(start()?),
    };
    if user == User::Session && !std::mem::replace(&mut users.has_had_session, true) {
        // SAFETY: the handler is a function of this library, which the C library runs before it unloads it.
        unsafe { libc::atexit(leave_the_job) };
    }
    // The library is thread-safe at every level, so the level only tells the deadlock proof which threads count.
    let is_funneled = user == User::World { is_funneled: true } && !users.has_had_session;
    // The standard library keeps only an inner pointer to a C thread's handle, which Valgrind takes for possibly
    // lost if the thread lives until the exit.
    static STARTER: std::sync::OnceLock<std::thread::Thread> = std::sync::OnceLock::new();
    std::hint::black_box(STARTER.get_or_init(std::thread::current));
    instance.worker().set_callers(if is_funneled { Callers::Funneled } else { Callers::Any });
    instance.worker().use_c_names();
    crate::object::region::watch_for_devices();
    users.count += 1;
    Phase::Running.begin();
    Ok(instance)
}

/// Counts one user less.
pub fn leave(call: &Call) -> Result {
    let (instance, mut users) = (library::world()?, lock(&USERS));
    if users.count == 1 {
        // Buffered sends pass to the engine, which delivers what it holds before it closes.
        pool::PROCESS.abandon();
        port::close_all();
        if users.has_had_session {
            instance.worker().finish_detached_sends();
        } else {
            instance.release(call)?;
            port::forget_connections();
        }
        Phase::Finalized.begin();
    }
    users.count -= 1;
    Ok(())
}

fn start() -> Result<Instance> {
    let instance = Instance::start(&setting::final_options())?;
    if instance.facts().agent_pid.is_some() {
        buffer_stdout_by_line();
    }
    if instance.setup().settings.of("trace").flag("record") {
        // SAFETY: the handler is a function of this library, which the C library runs before it unloads it.
        unsafe { libc::atexit(flush_trace) };
    }
    // SAFETY: the handler only stores to atomics, and this library is never unloaded.
    if unsafe { libc::pthread_atfork(None, None, Some(leave_the_rank)) } != 0 {
        bail!(MPI_ERR_NO_MEM, "cannot register a handler for fork");
    }
    Ok(instance)
}

/// Runs at the exit of a process that has had a session. With one still open, that exit is a failure.
extern "C" fn leave_the_job() {
    let Some(instance) = library::latest().filter(|_| Phase::Finalized.is_now()) else { return };
    if let Err(error) = instance.release(call!("exit")) {
        library::complain(&error.to_string());
        instance.abort(1);
    }
}

/// Runs in the child of a `fork`. Each call that communicates checks one of these things anyway.
extern "C" fn leave_the_rank() {
    Phase::Forked.begin();
    COMMS.seal();
    WINDOWS.seal();
}

/// A rank prints into a pipe, for which C would hold lines back until the rank ends, or lose them if it dies.
fn buffer_stdout_by_line() {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
        fn __fbufsize(stream: *mut libc::FILE) -> usize;
    }
    // SAFETY: the C library keeps `stdout` valid, and locks the stream itself.
    unsafe {
        // A stream that the program made unbuffered has room for one byte.
        if __fbufsize(stdout) != 1 {
            libc::fflush(stdout);
            libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}

/// Keeps the last calls of a rank that exits without `MPI_Finalize`.
extern "C" fn flush_trace() {
    if let Ok(worker) = library::worker() {
        worker.flush_trace();
    }
}
