//! Entering the engine, and leaving it.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::Waker;
use std::thread::JoinHandle;

use rankwire_pml::{Config, News, Pml};
use rankwire_ptl::{Directory, Error, PeerId};

use crate::descriptors::Bell;
use crate::lock::{BiasedLock, Guard};
use crate::policy::Policy;
use crate::record::Look;
use crate::state::State;
use crate::sync;

/// Connects an engine with its job.
pub trait Supervisor: Send + Sync {
    /// The descriptor on which the launcher's messages arrive, while any can.
    fn launcher(&self) -> Option<RawFd>;

    /// Acts on those messages. The caller is outside the engine.
    fn hear(&self);

    /// Finds out whether a rank that never answered has finalized. The caller is outside the engine.
    fn has_finalized(&self, peer: PeerId, cause: &Error) -> bool;

    /// A peer was lost. The caller is inside the engine, so the program knows nothing of it yet.
    fn lost(&self, pml: &mut Pml, peer: PeerId, cause: Error);

    /// The first of this rank's links has healed. The caller is outside the engine.
    fn healed(&self, peer: PeerId);

    /// The calling thread's wait has lasted. It is outside the engine.
    fn look(&self, look: Look);
}

/// One rank's PML, for any of its threads.
pub struct Engine {
    lock: ManuallyDrop<BiasedLock<State>>,
    /// What a child of `fork` enters instead. It has been shut down, so the child never acts for the rank.
    orphan: OnceLock<Box<BiasedLock<State>>>,
    config: Config,
    pub(crate) policy: Policy,
    directory: Arc<dyn Directory>,
    pub(crate) supervisor: OnceLock<Weak<dyn Supervisor>>,
    /// Wakes the program's thread that sleeps on the descriptors, and says whether there is one.
    pub(crate) sleeper_bell: Bell,
    pub(crate) has_sleeper: AtomicBool,
    /// Whether there is paused work. Written under the lock.
    pub(crate) has_paused: AtomicBool,
    pub(crate) thread: ProgressThread,
    /// How many waits have had a look.
    pub(crate) lasting: AtomicU32,
    /// How many threads have taken wakers out of the engine, and are not done with them.
    waking: AtomicU32,
}

/// What others need of the progress thread.
pub(crate) struct ProgressThread {
    pub bell: Bell,
    /// Whether its duty may be other than off. Written under the lock.
    pub on_duty: AtomicBool,
    pub stopping: AtomicBool,
    pub id: AtomicUsize,
    pub handle: Mutex<Option<JoinHandle<()>>>,
}

/// Ends the process if the engine panics, as modules may then hold loans that nobody would wait for.
struct NoUnwinding;

impl Drop for NoUnwinding {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// The caller may have memory on loan, so a waker's panic must not unwind it.
pub(crate) fn wake(waker: Waker) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| waker.wake())) {
        std::mem::forget(payload);
    }
}

/// The name of every thread that the library starts begins with `rankwire-`.
pub(crate) fn is_library_thread() -> bool {
    std::thread::current().name().is_some_and(|name| name.starts_with("rankwire-"))
}

impl Engine {
    /// An engine with no module yet. It is quickest on the thread that calls this.
    pub fn new(config: Config, directory: Arc<dyn Directory>, policy: Policy) -> io::Result<Self> {
        let state = State::new(Pml::new(config, directory.clone()), policy, sync::thread_id());
        let (on_duty, stopping, id, handle) = Default::default();
        Ok(Self {
            orphan: OnceLock::new(),
            config,
            policy,
            directory,
            supervisor: OnceLock::new(),
            sleeper_bell: Bell::new()?,
            has_sleeper: AtomicBool::new(false),
            has_paused: AtomicBool::new(false),
            thread: ProgressThread { bell: Bell::new()?, on_duty, stopping, id, handle },
            lasting: AtomicU32::new(0),
            waking: AtomicU32::new(0),
            lock: ManuallyDrop::new(BiasedLock::new(state)?),
        })
    }

    /// How it waits.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Whether some wait has lasted until its first look.
    pub fn has_lasting_wait(&self) -> bool {
        self.lasting.load(Relaxed) != 0
    }

    /// Whether a waker is due or running. It is the program's code, and may do anything.
    pub fn is_waking(&self, state: &State) -> bool {
        state.pml.has_news() || !state.deferred.is_empty() || self.waking.load(Acquire) != 0
    }

    /// Whether this process is a child of the one that made the engine.
    pub fn is_forked(&self) -> bool {
        self.lock.is_forked()
    }

    pub(crate) fn supervisor(&self) -> Option<Arc<dyn Supervisor>> {
        self.supervisor.get()?.upgrade()
    }

    pub(crate) fn is_owner(&self) -> bool {
        self.lock.owner() == sync::thread_id()
    }

    pub(crate) fn is_progress_thread(&self) -> bool {
        self.thread.id.load(Relaxed) == sync::thread_id()
    }

    /// Runs `work` inside the engine. It must not block, or call user code.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.run(self.lock.try_biased().unwrap_or_else(|| self.enter_by_mutex()), work)
    }

    /// As [`Engine::with`], for work that makes no news. It declines unless this thread has the bias, so that its
    /// caller needs no call of its own.
    #[inline(always)]
    pub fn try_with<R>(&self, work: impl FnOnce(&mut Pml) -> Option<R>) -> Option<R> {
        let (mut guard, no_unwinding) = (self.lock.try_biased()?, NoUnwinding);
        let result = guard.with(
            #[inline(always)]
            |state| work(&mut state.pml),
        );
        std::mem::forget(no_unwinding);
        result
    }

    /// As [`Engine::with`], for work after which the progress thread may have to be called.
    pub(crate) fn unbiased<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.run(self.enter_by_mutex(), work)
    }

    #[inline(always)]
    fn run<R>(&self, mut guard: Guard<'_, State>, work: impl FnOnce(&mut State) -> R) -> R {
        let no_unwinding = NoUnwinding;
        let result = guard.with(work);
        if guard.is_biased() && !guard.with(|state| state.pml.has_news()) {
            drop(guard);
        } else {
            self.leave(guard);
        }
        std::mem::forget(no_unwinding);
        result
    }

    #[cold]
    #[inline(never)]
    fn enter_by_mutex(&self) -> Guard<'_, State> {
        if self.is_forked() {
            return self.orphan.get_or_init(|| self.make_orphan()).lock();
        }
        let mut guard = self.lock.lock();
        guard.with(|state| {
            state.disarm();
            if !self.is_progress_thread() {
                state.note_caller(sync::thread_id());
            }
        });
        guard
    }

    fn make_orphan(&self) -> Box<BiasedLock<State>> {
        let mut pml = Pml::new(self.config, self.directory.clone());
        pml.shut_down();
        let state = State::new(pml, Policy { has_thread: false, ..self.policy }, 0);
        Box::new(BiasedLock::new(state).expect("a child can map one page"))
    }

    /// Sees to it that somebody drives the engine if anybody relies on that, and then acts on the PML's news.
    #[cold]
    #[inline(never)]
    fn leave(&self, mut guard: Guard<'_, State>) {
        let (by_mutex, mut supervisor, mut news) = (!guard.is_biased(), None, News::default());
        let (rings_thread, rings_sleeper, takes_bias) = guard.with(|state| {
            let rings_thread = by_mutex && self.brief_thread(state);
            while state.pml.has_news() {
                let News { wakers, losses, look_ups, silent, healed } = state.pml.take_news();
                news.wakers.extend(wakers);
                news.look_ups.extend(look_ups);
                news.silent.extend(silent);
                news.healed = news.healed.or(healed);
                for (peer, cause) in losses {
                    let supervisor = supervisor.get_or_insert_with(|| self.supervisor());
                    supervisor
                        .iter()
                        .for_each(|supervisor| supervisor.lost(&mut state.pml, peer, cause.clone()));
                }
            }
            if !state.deferred.is_empty() && !is_library_thread() {
                news.wakers.append(&mut state.deferred);
            }
            if !news.wakers.is_empty() {
                self.waking.fetch_add(1, Relaxed);
            }
            // Our entry has disarmed the modules under the sleeper, and may have ended its wait.
            let rings_sleeper = !state.armed && state.sleeper == Some(false);
            state.sleeper = state.sleeper.map(|rung| rung || rings_sleeper);
            (rings_thread, rings_sleeper, state.is_owner_alone() && !state.is_relied_on)
        });
        if takes_bias {
            guard.take_bias()
        } else {
            drop(guard)
        }
        if rings_sleeper {
            self.sleeper_bell.ring();
        }
        if rings_thread {
            self.thread.bell.ring();
        }
        if !news.wakers.is_empty() {
            news.wakers.into_iter().for_each(wake);
            self.waking.fetch_sub(1, Release);
        }
        if let Some((peer, supervisor)) = news.healed.and_then(|peer| Some((peer, self.supervisor()?))) {
            supervisor.healed(peer);
        }
        for peer in news.look_ups {
            let outcome = self.directory.peer(peer).map(drop);
            self.with(|state| state.pml.looked_up(peer, outcome));
        }
        for (peer, cause) in news.silent {
            let has_finalized = self.supervisor().is_some_and(|it| it.has_finalized(peer, &cause));
            self.with(
                |state| if has_finalized { state.pml.excuse(peer) } else { state.pml.lose(peer, cause) },
            );
        }
    }

    /// Stops the progress thread, and drops the modules with their links.
    pub fn shut_down(&self) {
        self.stop_thread();
        self.with(|state| {
            state.descriptors.set_modules(None);
            state.watchdog = None;
            state.pml.shut_down();
        });
        self.resume_paused();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.is_forked() {
            // The links and the thread are the parent's.
            std::mem::forget(std::mem::take(&mut self.thread.handle));
        } else {
            // SAFETY: nothing uses the lock after this.
            unsafe { ManuallyDrop::drop(&mut self.lock) }
        }
    }
}
