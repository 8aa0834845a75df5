//! The library's start and end.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_runtime::{Instance, Options};

use crate::abi::*;
use crate::library::{self, Library, Phase};
use crate::object::comm::{COMMS, Communicator};
use crate::object::pool;

pub fn init(_argc: Pointer<c_int>, _argv: Pointer<*mut *mut c_char>) -> Result {
    start(MPI_THREAD_SINGLE)
}

pub fn init_thread(
    _argc: Pointer<c_int>,
    _argv: Pointer<*mut *mut c_char>,
    required: c_int,
    provided: Pointer<c_int>,
) -> Result {
    if !matches!(
        required,
        MPI_THREAD_SINGLE | MPI_THREAD_FUNNELED | MPI_THREAD_SERIALIZED | MPI_THREAD_MULTIPLE
    ) {
        bail!(MPI_ERR_ARG, "required is {required}, which is no MPI_THREAD constant");
    }
    start(required)?;
    // Other implementations let programs pass null here.
    provided.set_if_given(required);
    Ok(())
}

/// The library is thread-safe at every level, so the level only tells the deadlock proof which threads count.
fn start(thread_level: c_int) -> Result {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, Relaxed) {
        bail!(MPI_ERR_OTHER, "MPI can be initialized only once");
    }
    let world = Instance::start(&Options::default())?;
    if world.facts().agent_pid.is_some() {
        buffer_stdout_by_line();
    }
    let (appnum, universe_size) = ((world.facts().appnum as c_int).into(), world.comm().size().into());
    let main_thread = current_thread();
    if matches!(thread_level, MPI_THREAD_SINGLE | MPI_THREAD_FUNNELED) {
        world.worker().set_callers(rankwire_runtime::Callers::Funneled);
    }
    world.worker().use_c_names();
    if world.setup().settings.of("trace").flag("record") {
        // SAFETY: the handler is a function of this library, which the C library runs before it unloads it.
        unsafe { libc::atexit(flush_trace) };
    }
    let world = &library::LIBRARY
        .get_or_init(|| Library { world, thread_level, main_thread, appnum, universe_size })
        .world;
    COMMS.insert_at(MPI_COMM_WORLD, Communicator::predefined(MPI_COMM_WORLD, "MPI_COMM_WORLD", world.comm()));
    COMMS.insert_at(
        MPI_COMM_SELF,
        Communicator::predefined(MPI_COMM_SELF, "MPI_COMM_SELF", world.comm_self()),
    );
    // SAFETY: the handler only stores to atomics, and this library is never unloaded.
    if unsafe { libc::pthread_atfork(None, None, Some(leave_the_rank)) } != 0 {
        bail!(MPI_ERR_NO_MEM, "cannot register a handler for fork");
    }
    Ok(())
}

/// Runs in the child of a `fork`. Each call that communicates checks one of these two things anyway.
extern "C" fn leave_the_rank() {
    if Phase::Running.is_now() {
        Phase::Forked.begin();
        COMMS.seal();
    }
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

fn current_thread() -> libc::pthread_t {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() }
}

pub unsafe fn finalize() -> Result {
    const PREDEFINED: [MPI_Comm; 2] = [MPI_COMM_SELF, MPI_COMM_WORLD];
    if Phase::Forked.is_now() {
        return Ok(());
    }
    let world = library::world()?;
    for comm in PREDEFINED {
        COMMS.get(comm)?.attributes.clear(comm)?;
    }
    // Buffered sends pass to the engine, which delivers what it holds before it closes.
    pool::PROCESS.abandon();
    for comm in PREDEFINED {
        COMMS.get(comm)?.buffer.abandon();
    }
    crate::port::close_all();
    world.release(call!("MPI_Finalize"))?;
    Phase::Finalized.begin();
    PREDEFINED.into_iter().try_for_each(|comm| COMMS.remove(comm).map(drop))
}

pub fn initialized(flag: Pointer<c_int>) -> Result {
    flag.set(library::LIBRARY.get().is_some().into())
}

/// True in a forked child too, so that code which runs at its exit leaves MPI alone.
pub fn finalized(flag: Pointer<c_int>) -> Result {
    flag.set((!Phase::Running.is_now()).into())
}

pub fn query_thread(provided: Pointer<c_int>) -> Result {
    provided.set(library::inherited()?.thread_level)
}

pub fn is_thread_main(flag: Pointer<c_int>) -> Result {
    flag.set((library::inherited()?.main_thread == current_thread()).into())
}

pub fn abort(_comm: MPI_Comm, code: c_int) -> Result {
    library::end_job(code)
}
