//! A rank's engine, and what it knows of its job.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_diagnose::hang::{Label, Snapshot};
use rankwire_pml::{Context, Pml};
use rankwire_progress::Engine;
use rankwire_ptl::Settings;

use crate::group::Group;
use crate::launcher::Launcher;
use crate::parameters::Vigilance;
use crate::roster::Roster;
use crate::trace::log::Tracer;

/// Which of the process's threads may call the library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Callers {
    /// All of them.
    #[default]
    Any,
    /// The program has promised that only the thread that joined the job does.
    Funneled,
    /// Other ranks live in the process too, so it falls to their job to count threads.
    Shared,
}

/// One rank's messaging state, shared by its channels.
pub struct Worker {
    pub(crate) engine: Arc<Engine>,
    /// Who its peers are.
    pub roster: Arc<Roster>,
    pub(crate) launcher: Launcher,
    /// Every standard send is synchronous.
    pub(crate) strict: bool,
    /// Calls are recorded for `--trace`.
    pub(crate) traced: bool,
    /// The shortest put or get that a transport may do by its own means.
    pub native_min: usize,
    pub(crate) vigilance: Vigilance,
    /// Says which collective a tag belongs to.
    pub(crate) read_collective_tag: fn(i32) -> Label,
    /// The parameters in force.
    pub settings: Settings,
    /// How many of its communicators have slots for their collectives.
    pub segments: AtomicUsize,
    pub(crate) next_context: AtomicU32,
    /// How many [`Outside`](crate::Outside) guards there are.
    pub(crate) outside: AtomicUsize,
    pub(crate) finalized: AtomicBool,
    /// Whether any peer has been lost.
    pub(crate) has_losses: AtomicBool,
    pub(crate) notes: Mutex<Notes>,
    pub(crate) tracer: Tracer,
}

/// What only losses and reports need. The engine is never entered while these are held.
#[derive(Default)]
pub(crate) struct Notes {
    /// The members of every channel.
    /// Not a hash table, which Valgrind takes for possibly lost if it is left at exit.
    pub channels: BTreeMap<Context, Group>,
    pub callers: Callers,
    /// What the launcher has last heard unasked.
    pub told: Option<Snapshot>,
}

impl Worker {
    /// Runs `work` on the PML, inside the engine. It must not block, or call user code.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut Pml) -> R) -> R {
        self.engine.with(
            #[inline(always)]
            |state| work(&mut state.pml),
        )
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether `--strict` is in force.
    #[inline(always)]
    pub fn is_strict(&self) -> bool {
        self.strict
    }

    /// Whether `--trace` is.
    pub fn is_traced(&self) -> bool {
        self.traced
    }

    /// Whether this process is a child of the rank, which cannot act for it.
    pub fn is_forked(&self) -> bool {
        self.engine.is_forked()
    }

    /// Says which threads may call the library, which a proof of deadlock has to know.
    pub fn set_callers(&self, callers: Callers) {
        self.notes().callers = callers;
    }
}
