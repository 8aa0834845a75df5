//! Reports the stack of a thread in which a fatal signal arose, and lets the signal take its course.
//!
//! The heap, the stack and any lock may be broken by then. So the handler allocates nothing, a fault inside it
//! only shortens the report, and a timer ends it if it blocks. The process always dies of the first signal.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::{mem, ptr};

use libc::{SIG_DFL, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, siginfo_t};
use nix::sys::signal::{SigSet, Signal};

use super::frame::{Frame, locate, uses_a_gpu};
use super::unwind::{MOST_FRAMES, walk};

const SIGNALS: [c_int; 5] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT];

/// The handler's own stack, on which it can report that the thread's has overflowed. Only a crash touches it.
const STACK_BYTES: usize = 128 << 10;

/// How long a report may take.
const PATIENCE_SECONDS: libc::time_t = 2;

/// The code of a fault on memory that is mapped, but closed to the processor. So is most of a GPU's.
const SEGV_ACCERR: c_int = 2;
const GPU_HINT: &[u8] =
    b"rankwire: the memory that caused this fault may be a GPU's; MPI buffers must be on the host\n";

/// Takes each frame and its depth, in no order. It runs in a signal handler.
pub type Reporter = Box<dyn Fn(u8, Frame<&[u8]>) + Send + Sync>;

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

struct Setup {
    /// A forked child is not the rank.
    pid: u32,
    reporter: Option<Reporter>,
    /// What each of the signals did before.
    previous: [libc::sigaction; SIGNALS.len()],
}

static SETUP: OnceLock<Setup> = OnceLock::new();

/// The thread that reports, and its signal.
static THREAD: AtomicI32 = AtomicI32::new(0);
static FIRST_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The last thread that had its signal again, to get off a cramped stack.
static MOVED: AtomicI32 = AtomicI32::new(0);
/// What the walk has found, which outlasts a fault in it.
static ADDRESSES: [AtomicUsize; MOST_FRAMES] = [const { AtomicUsize::new(0) }; MOST_FRAMES];
static DEPTH: AtomicUsize = AtomicUsize::new(0);
static REPORTED: AtomicBool = AtomicBool::new(false);

/// From now on a crash goes to `reporter`, or else as addresses to the standard error.
///
/// A signal that has a handler keeps it. Rust's runtime has one in every program, which gives up all faults
/// but a stack overflow. So one in this very executable runs first, and what it gives up is reported.
pub fn report_crashes(reporter: Option<Reporter>) {
    let previous = SIGNALS.map(action_of);
    if SETUP.set(Setup { pid: std::process::id(), reporter, previous }).is_err() {
        return;
    }
    let ours = on_signal as Handler as usize;
    for (signal, mut action) in SIGNALS.into_iter().zip(previous) {
        let like_rusts = action.sa_flags & (libc::SA_SIGINFO | libc::SA_RESETHAND) == libc::SA_SIGINFO;
        if action.sa_sigaction == SIG_DFL {
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        } else if !like_rusts || file_of(action.sa_sigaction) != file_of(ours) {
            continue;
        }
        action.sa_sigaction = ours;
        set_action(signal, &action);
    }
    provide_stack();
}

extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some((setup, index)) = SETUP.get().zip(SIGNALS.iter().position(|&known| known == signal)) else {
        return;
    };
    // SAFETY: the kernel passes a valid pointer. A later handler that calls this one passes that on, or none.
    let code = unsafe { info.as_ref() }.map_or(libc::SI_USER, |info| info.si_code);
    // The kernel raised it for an instruction, which faults again when the handler returns.
    let recurs = code > 0 && signal != SIGABRT;
    let thread = nix::unistd::gettid().as_raw();
    if THREAD.load(SeqCst) == thread || code == libc::SI_TIMER && THREAD.load(SeqCst) != 0 {
        if code != libc::SI_TIMER {
            report(setup);
        }
        return die(FIRST_SIGNAL.load(SeqCst));
    }
    let previous = setup.previous[index].sa_sigaction;
    if previous != SIG_DFL && !(gives_up(previous, signal, info, context) && recurs) {
        return;
    }
    if is_cramped() && MOVED.swap(thread, SeqCst) != thread {
        return repeat(signal, recurs, on_signal as Handler as usize);
    }
    if setup.pid == std::process::id() {
        while THREAD.compare_exchange(0, thread, SeqCst, SeqCst).is_err() {
            // The first thread to crash is about to end the process.
            nix::unistd::pause();
        }
        FIRST_SIGNAL.store(signal, SeqCst);
        guard(signal);
        record();
        report(setup);
        if (signal, code) == (SIGSEGV, SEGV_ACCERR) && uses_a_gpu() {
            // SAFETY: the pointer comes with its length.
            unsafe { libc::write(libc::STDERR_FILENO, GPU_HINT.as_ptr().cast(), GPU_HINT.len()) };
        }
    }
    // A core dump then shows the program's own frame.
    repeat(signal, recurs, SIG_DFL);
}

/// Makes the signal come again once this handler has returned, to `handler` and on the thread's own stack.
fn repeat(signal: c_int, recurs: bool, handler: usize) {
    set_handler(signal, handler);
    if !recurs {
        let _ = Signal::try_from(signal).map(|signal| SigSet::from(signal).thread_block());
        // SAFETY: it takes no pointer.
        unsafe { libc::raise(signal) };
    }
}

/// Whether this handler runs on a smaller stack than ours. Rust gives each thread 8 KiB, of which the kernel takes
/// up to half for the registers.
fn is_cramped() -> bool {
    let stack = signal_stack();
    stack.ss_flags & libc::SS_ONSTACK != 0 && stack.ss_size < STACK_BYTES
}

/// Runs the handler that was there before, and says whether it left the signal to its default action.
fn gives_up(handler: usize, signal: c_int, info: *mut siginfo_t, context: *mut c_void) -> bool {
    // It may abort, and a cramped stack has no room for a second handler.
    let on_abort = action_of(SIGABRT);
    let disarms = is_cramped() && on_abort.sa_sigaction == on_signal as Handler as usize;
    if disarms {
        set_handler(SIGABRT, SIG_DFL);
    }
    // SAFETY: it was installed with SA_SIGINFO, so it is a function of this type that expects these arguments.
    unsafe { mem::transmute::<usize, Handler>(handler)(signal, info, context) };
    if disarms {
        set_action(SIGABRT, &on_abort);
    }
    action_of(signal).sa_sigaction == SIG_DFL
}

/// Makes a fault in the report, or a report that takes too long, come back to [`on_signal`].
fn guard(signal: c_int) {
    for signal in [signal, SIGSEGV, SIGBUS] {
        set_handler(signal, on_signal as Handler as usize);
        let _ = Signal::try_from(signal).map(|signal| SigSet::from(signal).thread_unblock());
    }
    // SAFETY: all zeros are valid for both structures, and each pointer is to a live one. These are the bare
    // system calls, as the C library's may allocate.
    unsafe {
        let (mut event, mut time, mut timer): (libc::sigevent, libc::itimerspec, c_int) = mem::zeroed();
        (event.sigev_notify, event.sigev_signo, time.it_value.tv_sec) =
            (libc::SIGEV_SIGNAL, signal, PATIENCE_SECONDS);
        if libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &raw mut event, &raw mut timer) == 0 {
            libc::syscall(libc::SYS_timer_settime, timer, 0, &raw const time, ptr::null_mut::<c_void>());
        }
    }
}

/// Notes the frames from the one that the signal interrupted.
fn record() {
    walk(&mut |address, interrupted| {
        let depth = DEPTH.load(SeqCst);
        if interrupted || depth != 0 {
            ADDRESSES[depth].store(address, SeqCst);
            DEPTH.store(depth + 1, SeqCst);
        }
        depth + 1 < MOST_FRAMES
    });
}

fn report(setup: &Setup) {
    if REPORTED.swap(true, SeqCst) {
        return;
    }
    let depth = DEPTH.load(SeqCst);
    // SAFETY: an atomic has the layout of its integer, and the walk, which alone writes them, is over.
    let addresses = unsafe { std::slice::from_raw_parts(ADDRESSES.as_ptr().cast::<usize>(), depth) };
    if let Some(reporter) = &setup.reporter {
        return locate(addresses, |depth, frame| reporter(depth as u8, frame));
    }
    let heading = b"rankwire: a fatal signal arose here:\n";
    // SAFETY: each pointer comes with its length. Neither call allocates.
    unsafe {
        libc::write(libc::STDERR_FILENO, heading.as_ptr().cast(), heading.len());
        libc::backtrace_symbols_fd(addresses.as_ptr().cast(), depth as c_int, libc::STDERR_FILENO);
    }
}

fn die(signal: c_int) {
    set_handler(signal, SIG_DFL);
    let _ = Signal::try_from(signal).map(|signal| SigSet::from(signal).thread_unblock());
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(signal) };
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros are a valid `sigaction`, and with a null new action the call only reads the old one.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn set_action(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the handler is the default, `on_signal` with SA_SIGINFO, or the one that was there.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

/// The handler runs on whichever stack the thread is on.
fn set_handler(signal: c_int, handler: usize) {
    let sa_flags = libc::SA_SIGINFO;
    set_action(signal, &libc::sigaction { sa_sigaction: handler, sa_flags, ..action_of(signal) });
}

/// Where the executable or library that holds `address` begins.
fn file_of(address: usize) -> *mut c_void {
    // SAFETY: all zeros are a valid `Dl_info`, and the call only compares the address.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        info.dli_fbase
    }
}

fn signal_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: with a null new stack, the call only writes the old one.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    stack
}

/// Gives the calling thread a stack for handlers, unless it has one as large.
fn provide_stack() {
    if signal_stack().ss_size >= STACK_BYTES {
        return;
    }
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, only handlers use it, and it is never unmapped.
    unsafe {
        let ss_sp = libc::mmap(ptr::null_mut(), STACK_BYTES, access, flags, -1, 0);
        if ss_sp != libc::MAP_FAILED {
            libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags: 0, ss_size: STACK_BYTES }, ptr::null_mut());
        }
    }
}
