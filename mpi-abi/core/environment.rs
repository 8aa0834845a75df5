//! `MPI_Init` and `MPI_Finalize`, between which the two predefined communicators exist.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::abi::*;
use crate::library::{self, Phase};
use crate::lifetime::{self, User};
use crate::object::comm::{COMMS, Communicator};

struct Threading {
    level: c_int,
    main_thread: libc::pthread_t,
}

/// Set by `MPI_Init`.
static THREADING: OnceLock<Threading> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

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

fn start(thread_level: c_int) -> Result {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, Relaxed) {
        bail!(MPI_ERR_OTHER, "MPI can be initialized only once; a session can follow MPI_Finalize");
    }
    let is_funneled = matches!(thread_level, MPI_THREAD_SINGLE | MPI_THREAD_FUNNELED);
    let world = lifetime::enter(User::World { is_funneled })?;
    COMMS.insert_at(MPI_COMM_WORLD, Communicator::predefined(MPI_COMM_WORLD, "MPI_COMM_WORLD", world.comm()));
    COMMS.insert_at(
        MPI_COMM_SELF,
        Communicator::predefined(MPI_COMM_SELF, "MPI_COMM_SELF", world.comm_self()),
    );
    THREADING.get_or_init(|| Threading { level: thread_level, main_thread: current_thread() });
    Ok(())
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
    for comm in PREDEFINED {
        COMMS.get(comm)?.attributes.clear(comm)?;
    }
    for comm in PREDEFINED {
        COMMS.get(comm)?.buffer.abandon();
    }
    lifetime::leave(call!("MPI_Finalize"))?;
    FINALIZED.store(true, Release);
    PREDEFINED.into_iter().try_for_each(|comm| COMMS.remove(comm).map(drop))
}

pub fn initialized(flag: Pointer<c_int>) -> Result {
    flag.set(THREADING.get().is_some().into())
}

/// True in a forked child too, so that code which runs at its exit leaves MPI alone.
pub fn finalized(flag: Pointer<c_int>) -> Result {
    flag.set((FINALIZED.load(Acquire) || Phase::Forked.is_now()).into())
}

pub fn query_thread(provided: Pointer<c_int>) -> Result {
    library::inherited()?;
    provided.set(THREADING.get().map_or(MPI_THREAD_MULTIPLE, |threading| threading.level))
}

pub fn is_thread_main(flag: Pointer<c_int>) -> Result {
    library::inherited()?;
    flag.set(THREADING.get().is_some_and(|threading| threading.main_thread == current_thread()).into())
}

pub fn abort(_comm: MPI_Comm, code: c_int) -> Result {
    library::end_job(code)
}
