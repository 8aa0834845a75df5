//! What the engine's lock guards.

use std::alloc::Layout;
use std::collections::HashMap;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

use rankwire_pml::{Context, Failure, MAX_MODULES, Pml, Reach, RequestId};
use rankwire_ptl::{Arm, Module, PeerId};

use super::company::Company;
use super::crowd::Crowd;
use super::descriptors::Descriptors;
use super::stall::Stalls;
use super::watcher::Want;
use crate::channel::{Purpose, Route};
use crate::{Error, ErrorKind};

/// A thread's sleep on the modules' descriptors.
#[derive(Clone, Copy)]
pub struct Sleep {
    pub until: Option<Instant>,
    /// Its bell has been rung.
    pub rung: bool,
}

pub struct State {
    pub pml: Pml,
    pub descriptors: Descriptors,
    /// The copy that the sleeper takes out of the engine with it, kept so that a sleep does not allocate.
    pub spare_descriptors: Option<Descriptors>,
    /// When the descriptors were last looked at.
    pub checked: Instant,
    /// The modules that have work on their descriptors, for the next turn.
    pub ready: u64,
    /// The turns since the clock was read, so that a spinning thread reads it only now and then.
    pub turns: u32,
    /// How many more waits are to read it at once, because the program has been away, or has only tested.
    pub wary_waits: u32,
    /// While this is set the lock is not biased, or the sleeper has the bias.
    pub armed: bool,
    /// A waiting thread of the application's sleeps.
    pub sleeper: Option<Sleep>,
    /// The watcher sleeps, on duty.
    pub watcher: Option<Sleep>,
    /// The watcher sleeps on duty with the modules unarmed, as threads keep calling.
    pub napping: bool,
    /// While futures or parked threads rely on the watcher, and for this many calls after, it stays
    /// on duty.
    pub lease: u32,
    pub company: Company,
    pub crowd: Crowd,
    /// Until this time a yield is taken to hand the core to some long computation.
    pub no_yield_until: Instant,
    /// How many polls of futures are to go without a spin, and how many did after the last vain one.
    pub unspun_polls: (u32, u32),
    /// The members of every channel, by our context.
    pub channels: HashMap<Context, (Arc<[Route]>, Purpose)>,
    pub next_context: u32,
    /// What [`Engine::allocate`](super::Engine::allocate) gave out, with its layout if it is from the heap.
    pub allocations: HashMap<usize, Option<Layout>>,
    pub stalls: Stalls,
    pub want: Want,
}

impl State {
    pub fn new(pml: Pml) -> Self {
        let now = Instant::now();
        Self {
            pml,
            descriptors: Descriptors::default(),
            spare_descriptors: None,
            checked: now,
            ready: 0,
            turns: 0,
            wary_waits: 0,
            armed: false,
            sleeper: None,
            watcher: None,
            napping: false,
            lease: 0,
            company: Company::new(super::sync::thread_id()),
            crowd: Crowd::default(),
            no_yield_until: now,
            unspun_polls: (0, 0),
            channels: HashMap::new(),
            next_context: 0,
            allocations: HashMap::new(),
            stalls: Stalls::default(),
            want: Want::default(),
        }
    }

    pub fn add_module(&mut self, module: Box<dyn Module>) -> Result<(), Error> {
        let fd = module.descriptor().as_raw_fd();
        self.pml.add_module(module).map_err(|_| {
            let advice = "choose fewer transports with --ptl, or fewer interfaces with tcp.if_include";
            Error::new(ErrorKind::Setting, format!("more than {MAX_MODULES} transport modules; {advice}"))
        })?;
        self.descriptors.add_module(fd);
        // If the watcher sleeps, it does so without this descriptor. Ending its lease wakes it.
        self.lease = 0;
        Ok(())
    }

    /// One turn of the PML. Returns whether anything moved.
    #[inline]
    pub fn turn(&mut self, awaited: Option<RequestId>) -> bool {
        self.pml.progress(std::mem::take(&mut self.ready), awaited)
    }

    /// Takes a turn, and if that finds nothing to do, arms the modules for a sleep.
    pub fn arm(&mut self) -> Arm {
        if self.turn(None) || self.pml.has_news() {
            return Arm::Busy;
        }
        self.armed = true;
        let arm = self.pml.arm();
        match arm {
            Arm::Sleep(until) if until.is_none_or(|until| until > Instant::now()) => arm,
            _ => {
                self.disarm();
                self.ready = u64::MAX;
                Arm::Busy
            }
        }
    }

    pub fn disarm(&mut self) {
        if std::mem::take(&mut self.armed) {
            self.pml.disarm();
        }
    }

    /// Notes what a sleep found.
    pub fn woke(&mut self, modules: u64, until: Option<Instant>) {
        self.disarm();
        self.checked = Instant::now();
        self.ready |= if until.is_some_and(|until| until <= self.checked) { u64::MAX } else { modules };
    }

    /// Fails the receives that do not name a lost peer but may have been meant for it.
    pub fn raise_alarms(&mut self, me: PeerId, peer: PeerId, failure: &Failure) {
        for (&context, (routes, purpose)) in &self.channels {
            if !routes.iter().any(|route| route.peer == peer) {
                continue;
            }
            let lives = |route: &Route| route.peer != me && self.pml.standing(route.peer).is_none();
            let reach = match purpose {
                Purpose::Collectives => Reach::Everything,
                Purpose::Messages if routes.iter().any(lives) => Reach::NextWildcard,
                Purpose::Messages => Reach::Wildcards,
            };
            self.pml.alarm(context, reach, failure.clone());
        }
    }
}
