//! A process's part in its job.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rankwire_bootstrap::{Job, Names};
use rankwire_p2p::{Call, Error, ErrorKind, Membership, Roster, Worker};
use rankwire_ptl::Site;

use crate::comm::Comm;
use crate::connection::gateway::Gateway;
use crate::connection::tie::Connection;
use crate::options::{Options, Setup};

/// A rank that has joined its job.
///
/// It ends well with [`Instance::release`]. Dropping it never blocks.
pub struct Instance {
    /// All of the job's ranks, and this one alone. They are made first, so their contexts need no agreement.
    everyone: Arc<Comm>,
    alone: Comm,
    setup: Setup,
    gateway: Arc<Gateway>,
    names: Names,
    /// The connection to the processes that spawned this world, until the program takes it.
    parents: Mutex<Option<Connection>>,
    is_released: AtomicBool,
}

impl Instance {
    /// Joins the job that started this process, or makes a job of one. A spawned world also meets its parents.
    pub fn start(options: &Options) -> Result<Self, Error> {
        let instance = Self::join(options.resolve()?, Box::new(Job::from_env()?))?;
        if instance.setup.settings.of("trace").flag("crashes") {
            instance.worker().report_crashes();
        }
        if instance.facts().first != 0 {
            let parents = instance.gateway.meet_parents(instance.comm())?;
            *instance.parents.lock().unwrap_or_else(PoisonError::into_inner) = Some(parents);
        }
        Ok(instance)
    }

    /// Joins the same job anew, after [`Instance::release`]. All ranks of the world do so.
    pub fn restart(&self) -> Result<Self, Error> {
        let job = self.worker().roster.membership.job();
        let job = job.ok_or_else(|| Error::new(ErrorKind::Closed, "a local job ends for good"))?;
        Self::join(self.setup.clone(), Box::new(job.rejoin()?))
    }

    /// Joins a job of any kind. The engine is quickest on the thread that calls this.
    pub fn join(setup: Setup, membership: Box<dyn Membership>) -> Result<Self, Error> {
        let began = rankwire_diagnose::trace::clock();
        let roster = Arc::new(Roster::new(membership));
        let facts = roster.facts();
        let mut site = Site::new(roster.clone(), facts.size);
        (site.one_host, site.local_size) = (facts.one_host, facts.local_size);
        (site.crowded, site.agent_pid) = (facts.oversubscribed, facts.agent_pid);
        raise_descriptor_limit();
        let located = |error: Error| Error::new(error.kind(), format!("{}: {error}", facts.name()));
        // A world of one has nobody to talk to, but should still refuse a transport that cannot work.
        let modules = if facts.size > 1 || setup.named.is_some() {
            setup.open(&site).map_err(located)?
        } else {
            Vec::new()
        };
        let worker = Worker::start(roster.clone(), &setup.settings, modules, rankwire_coll::read_tag, began)?;
        let (everyone, alone) = Comm::predefined(&worker)?;
        let gateway = Arc::new(Gateway::new(&worker, setup.clone(), site));
        let (names, parents, is_released) = (Names::new(facts.job_id()), Mutex::default(), false.into());
        Ok(Self { everyone: Arc::new(everyone), alone, setup, gateway, names, parents, is_released })
    }

    /// The communicator of all of the job's ranks.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.everyone
    }

    /// The same, for a holder that may outlive the instance.
    pub fn share_comm(&self) -> Arc<Comm> {
        Arc::clone(&self.everyone)
    }

    /// The communicator of this rank alone.
    #[inline]
    pub fn comm_self(&self) -> &Comm {
        &self.alone
    }

    /// The worker.
    #[inline]
    pub fn worker(&self) -> &Arc<Worker> {
        self.comm().worker()
    }

    /// What this rank knows of its job.
    pub fn facts(&self) -> &rankwire_p2p::Facts {
        self.worker().roster.facts()
    }

    /// The transports and parameters in force.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub(crate) fn gateway(&self) -> &Arc<Gateway> {
        &self.gateway
    }

    pub(crate) fn names(&self) -> &Names {
        &self.names
    }

    /// The connection to the processes that spawned this world. It is given once.
    pub fn take_parents(&self) -> Option<Connection> {
        self.parents.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// How many processes the job has room for, with those of this world.
    pub fn universe_size(&self) -> u32 {
        self.worker().roster.membership.job().map_or(self.facts().size, Job::universe_size)
    }

    /// Ends the rank's part in the job, once its peers have all that it sent. Whatever is tried afterwards fails.
    pub fn release(&self, call: &Call) -> Result<(), Error> {
        if self.is_released.swap(true, Relaxed) {
            return Err(Error::new(ErrorKind::Closed, "this rank has finalized already"));
        }
        self.worker().finalize(call)
    }

    /// Whether [`Instance::release`] has been called.
    pub fn is_released(&self) -> bool {
        self.is_released.load(Relaxed)
    }

    /// Ends the whole job with a failure.
    pub fn abort(&self, code: i32) -> ! {
        self.comm().abort(code)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let worker = self.worker();
        worker.flush_trace();
        if self.is_released.load(Relaxed) {
        } else if worker.roster.membership.ends_with_process() {
            // A goodbye would tell the parents that all is well.
            std::mem::forget(self.take_parents());
            std::mem::forget(Arc::clone(worker));
        } else {
            worker.shut_down();
        }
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
