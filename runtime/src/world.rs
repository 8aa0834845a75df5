//! A rank's start and end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rankwire_bootstrap::{Facts, Job};
use rankwire_pml::{Config, Context, Pml};
use rankwire_ptl::{Module, PeerId, Site};

use crate::card::Card;
use crate::connection::Gateway;
use crate::engine::Policy;
use crate::membership::launcher_error;
use crate::roster::Roster;
use crate::{Call, Comm, Engine, Error, ErrorKind, Membership, Options, Request, Route, Setup};

/// A rank that has joined its job.
///
/// Only [`World::finalize`] ends it well. Dropping it never blocks.
pub struct World {
    comm: Arc<Comm>,
    alone: Comm,
    setup: Setup,
    pub(crate) gateway: Arc<Gateway>,
    finalized: AtomicBool,
}

impl World {
    /// Joins the job that started this process, or makes a world of one.
    pub fn init(options: &Options) -> Result<Self, Error> {
        let setup = options.resolve()?;
        let world = Self::join(setup, Box::new(Job::from_env().map_err(launcher_error)?))?;
        if world.setup.settings.of("trace").flag("crashes") {
            world.engine().report_crashes();
        }
        Ok(world)
    }

    /// Joins a job of any kind. The engine is quickest on the thread that calls this.
    pub fn join(setup: Setup, membership: Box<dyn Membership>) -> Result<Self, Error> {
        let began = rankwire_diagnose::trace::clock();
        let roster = Arc::new(Roster::new(membership));
        let facts = roster.facts();
        let mut site = Site::new(roster.clone(), facts.size);
        (site.one_host, site.local_size) = (facts.one_host, facts.local_size);
        (site.crowded, site.agent_pid, site.commons) = (facts.crowded, facts.agent_pid, facts.commons);
        raise_descriptor_limit();
        let located = |error: Error| {
            Error::new(error.kind(), format!("rank {} on {}: {error}", facts.rank, facts.host))
        };
        // A world of one has nobody to talk to, but should still refuse a transport that cannot work.
        let modules = if facts.size > 1 || setup.named.is_some() {
            setup.open(&site).map_err(located)?
        } else {
            Vec::new()
        };
        if facts.rank == 0 && !facts.one_host && setup.named.is_none() {
            mention_idle_rdma(&setup, &modules);
        }
        roster.set_job_modules(modules.len());
        let card = Card::new(&facts.host, &modules).encode();

        let values = setup.settings.of("pml");
        let config = Config { me: roster.me(), job_size: facts.size, budget: values.number("budget") };
        let trace_room = crate::trace::share(setup.settings.of("trace"), facts.size);
        let policy = Policy::new(&setup.settings, facts.crowded, trace_room.is_some());
        let engine = Arc::new(Engine::new(Pml::new(config, roster.clone()), roster.clone(), policy)?);
        engine
            .with(|state| modules.into_iter().try_for_each(|module| state.add_module(module)))
            .map_err(located)?;
        roster.membership.exchange(&card)?;

        let (everyone, own) = (engine.new_context()?, engine.new_context()?);
        let routes = (0..facts.size).map(|rank| Route { peer: PeerId(rank), context: everyone }).collect();
        let comm = Comm::new(&engine, everyone, facts.rank as i32, routes);
        let alone = Comm::new(&engine, own, 0, Arc::new([Route { peer: roster.me(), context: own }]));
        if policy.watcher {
            engine.start_watcher()?;
        }
        if let Some(room) = trace_room {
            engine.start_trace(room, began);
        }
        let gateway = Arc::new(Gateway::new(&engine, setup.clone(), site));
        Ok(Self { comm: Arc::new(comm), alone, setup, gateway, finalized: AtomicBool::new(false) })
    }

    /// The communicator of all of the job's ranks.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// The communicator of all of the job's ranks, for a holder that may outlive the world.
    pub fn share_comm(&self) -> Arc<Comm> {
        Arc::clone(&self.comm)
    }

    /// The communicator of this rank alone.
    #[inline]
    pub fn comm_self(&self) -> &Comm {
        &self.alone
    }

    /// The engine.
    #[inline]
    pub fn engine(&self) -> &Arc<Engine> {
        self.comm.engine()
    }

    /// What this rank knows of its job.
    pub fn facts(&self) -> &Facts {
        self.engine().roster.facts()
    }

    /// The transports and parameters in force.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Ends this rank's part in the job, once its peers have all that it sent. Whatever is tried
    /// afterwards fails.
    pub fn finalize(&self, call: &Call) -> Result<(), Error> {
        if self.finalized.swap(true, Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Closed, "this rank has finalized already"));
        }
        let engine = self.engine();
        let reported = engine.policy.strict.then(|| engine.report_leftovers());
        let closed = Request::from_id(engine.with(|state| state.pml.close(None)));
        let ended = engine.wait(closed, &call.until(None)).and_then(|_| {
            reported.map(|reported| engine.report_messages(reported));
            engine.announce_finalized();
            engine.roster.membership.finalize()
        });
        engine.shut_down();
        ended
    }

    /// Ends the whole job with a failure.
    pub fn abort(&self, code: i32) -> ! {
        self.engine().flush_trace();
        self.engine().roster.membership.abort(code)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let engine = self.engine();
        engine.flush_trace();
        if self.finalized.load(Ordering::Relaxed) {
        } else if engine.roster.membership.ends_with_process() {
            std::mem::forget(Arc::clone(engine));
        } else {
            engine.shut_down();
        }
    }
}

impl Engine {
    /// The first of two contexts that this rank has never used.
    pub fn new_context(&self) -> Result<Context, Error> {
        let first = self.with(|state| {
            let first = state.next_context;
            state.next_context = first.checked_add(2)?;
            Some(first)
        });
        first.map(Context).ok_or_else(|| {
            Error::new(ErrorKind::System, "this rank has made 2^31 communicators, which is the limit")
        })
    }
}

/// A rank needs a descriptor or two for each peer that it talks to.
fn raise_descriptor_limit() {
    // Programs that close every possible descriptor before an exec crawl under a limit of billions.
    const ENOUGH: libc::rlim_t = 1 << 17;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && soft < hard.min(ENOUGH)
    {
        // If this fails, the transport that runs out says what it needs.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(ENOUGH), hard);
    }
}

/// Says why a job between hosts runs on TCP beside an RDMA port.
fn mention_idle_rdma(setup: &Setup, modules: &[Box<dyn Module>]) {
    let between_hosts =
        modules.iter().map(|module| module.profile()).filter(|profile| profile.component != "shm");
    if between_hosts.max_by_key(|profile| profile.priority).is_none_or(|best| best.component != "tcp") {
        return;
    }
    let Some(port) = rankwire_ptl_ud::active_rdma_ports().into_iter().next() else { return };
    let reason = match rankwire_ptl::Component::query(&rankwire_ptl_ud::Ud, setup.settings.of("ud")) {
        Err(cause) => cause.to_string(),
        Ok(resources) => (resources.into_iter().find_map(|resource| resource.rejected))
            .unwrap_or_else(|| "it is not chosen by default; use --ptl shm,ud".into()),
    };
    eprintln!(
        "rankwire: this job uses TCP although RDMA port {port} is active: {reason} (--ptl shm,tcp silences this)"
    );
}
