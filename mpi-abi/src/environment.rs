//! The library's start and end.

use std::io::Write;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32};

use rankwire_runtime::{Engine, Options, World};

use crate::abi::*;
use crate::argument::pointer_result;
use crate::comm::{COMMS, Communicator};
use crate::{error, info, p2p};

struct Library {
    world: World,
    thread_level: c_int,
    main_thread: libc::pthread_t,
    appnum: AtomicI32,
    universe_size: AtomicI32,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn library() -> Result<&'static Library> {
    LIBRARY.get().filter(|_| !FINALIZED.load(Relaxed)).ok_or_else(not_running)
}

#[cold]
#[inline(never)]
fn not_running() -> Error {
    let when = if FINALIZED.load(Relaxed) { "after MPI_Finalize" } else { "before MPI_Init" };
    Error::new(MPI_ERR_OTHER, format_args!("called {when}"))
}

/// The world, between `MPI_Init` and `MPI_Finalize`.
#[inline(always)]
pub fn world() -> Result<&'static World> {
    Ok(&library()?.world)
}

#[inline(always)]
pub fn engine() -> Result<&'static Engine> {
    Ok(world()?.engine())
}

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
    if provided.raw.is_null() { Ok(()) } else { provided.set(required) }
}

/// The library is thread-safe at every level, so the level only tells the deadlock proof which threads count.
fn start(thread_level: c_int) -> Result {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, Relaxed) {
        bail!(MPI_ERR_OTHER, "MPI can be initialized only once");
    }
    let world = World::init(&Options::default())?;
    if world.facts().agent_pid.is_some() {
        buffer_stdout_by_line();
    }
    let (appnum, universe_size) = ((world.facts().appnum as c_int).into(), world.comm().size().into());
    let main_thread = current_thread();
    if matches!(thread_level, MPI_THREAD_SINGLE | MPI_THREAD_FUNNELED) {
        world.engine().assume_funneled();
    }
    world.engine().use_c_names();
    if world.setup().settings.of("trace").flag("record") {
        // SAFETY: the handler is a function of this library, which the C library runs before it unloads it.
        unsafe { libc::atexit(flush_trace) };
    }
    let world =
        &LIBRARY.get_or_init(|| Library { world, thread_level, main_thread, appnum, universe_size }).world;
    COMMS.insert_at(MPI_COMM_WORLD, Communicator::predefined(MPI_COMM_WORLD, "MPI_COMM_WORLD", world.comm()));
    COMMS.insert_at(
        MPI_COMM_SELF,
        Communicator::predefined(MPI_COMM_SELF, "MPI_COMM_SELF", world.comm_self()),
    );
    Ok(())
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
    if let Ok(engine) = engine() {
        engine.flush_trace();
    }
}

fn current_thread() -> libc::pthread_t {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() }
}

pub unsafe fn finalize() -> Result {
    const PREDEFINED: [MPI_Comm; 2] = [MPI_COMM_SELF, MPI_COMM_WORLD];
    let world = world()?;
    for comm in PREDEFINED {
        COMMS.get(comm)?.attributes.clear(comm)?;
    }
    // Buffered sends pass to the engine, which delivers what it holds before it closes.
    p2p::buffered::PROCESS.abandon();
    for comm in PREDEFINED {
        COMMS.get(comm)?.buffer.abandon();
    }
    crate::port::close_all();
    world.finalize(call!("MPI_Finalize"))?;
    FINALIZED.store(true, Release);
    PREDEFINED.into_iter().try_for_each(|comm| COMMS.remove(comm).map(drop))
}

pub fn initialized(flag: Pointer<c_int>) -> Result {
    flag.set(LIBRARY.get().is_some().into())
}

pub fn finalized(flag: Pointer<c_int>) -> Result {
    flag.set(FINALIZED.load(Acquire).into())
}

pub fn query_thread(provided: Pointer<c_int>) -> Result {
    provided.set(library()?.thread_level)
}

pub fn is_thread_main(flag: Pointer<c_int>) -> Result {
    flag.set((library()?.main_thread == current_thread()).into())
}

pub fn abort(_comm: MPI_Comm, code: c_int) -> Result {
    end_job(code)
}

/// Reports a fatal error, and ends the job.
pub fn fail(code: c_int, message: &str) -> ! {
    let facts = LIBRARY.get().map(|library| library.world.facts());
    let place = facts.map(|facts| format!("rank {} on {}: ", facts.rank, facts.host)).unwrap_or_default();
    // One write, so that the lines of several ranks stay apart under any launcher.
    let _ = std::io::stderr().write_all(format!("rankwire: {place}{message}\n").as_bytes());
    end_job(code)
}

fn end_job(code: c_int) -> ! {
    match world() {
        Ok(world) => world.abort(code),
        Err(_) => std::process::exit((code & 0xff).max(1)),
    }
}

/// Where the value of a predefined attribute is.
pub fn attribute(key: c_int) -> Option<*mut c_int> {
    static TAG_UB: AtomicI32 = AtomicI32::new(c_int::MAX);
    static HOST: AtomicI32 = AtomicI32::new(MPI_PROC_NULL);
    static IO: AtomicI32 = AtomicI32::new(MPI_ANY_SOURCE);
    static WTIME_IS_GLOBAL: AtomicI32 = AtomicI32::new(0);
    let value = match key {
        MPI_TAG_UB => &TAG_UB,
        MPI_HOST => &HOST,
        MPI_IO => &IO,
        MPI_WTIME_IS_GLOBAL => &WTIME_IS_GLOBAL,
        MPI_LASTUSEDCODE => &error::code::LAST_USED,
        MPI_APPNUM => &LIBRARY.get()?.appnum,
        MPI_UNIVERSE_SIZE => &LIBRARY.get()?.universe_size,
        _ => return None,
    };
    Some(value.as_ptr())
}

pub unsafe fn alloc_mem(size: isize, info: MPI_Info, result: *mut u8) -> Result {
    let (size, result) = (Number::new(size, "size").size()?, pointer_result(result, "baseptr")?);
    info::hints(info)?;
    match engine()?.allocate(size) {
        Ok(memory) => result.set(memory.as_ptr()),
        Err(error) => bail!(MPI_ERR_NO_MEM, "{error}"),
    }
}

/// Also works after `MPI_Finalize`, which destructors of global objects lean on.
pub unsafe fn free_mem(base: *mut u8) -> Result {
    let engine = LIBRARY.get().ok_or_else(not_running)?.world.engine();
    if NonNull::new(base).is_some_and(|base| engine.free(base).is_err()) {
        bail!(MPI_ERR_BASE, "base {base:p} is not from MPI_Alloc_mem, or was freed already");
    }
    Ok(())
}
