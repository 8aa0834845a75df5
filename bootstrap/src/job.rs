//! A rank's membership of its job.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{env, fmt, io};

use rankwire_diagnose::joins::lineage;
use serde::{Deserialize, Serialize};

use crate::ahead::Ahead;
use crate::control::{self, Control, FromRank};
use crate::environment::{Socket, number};
use crate::error::Error;
use crate::escort::Escort;
use crate::foreign::check_alone;
use crate::host::{cores, host_name};
use crate::placement::Placement;
use crate::pmi::{Client, HOST_NAME_KEY, IDENTITY_KEY};
use crate::store::Store;
use crate::{pmix, survey};

/// Whether this process has taken its place under a launcher.
static JOINED: AtomicBool = AtomicBool::new(false);

/// What tells one job from every other.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Identity {
    /// A random number that may be shown.
    pub id: u64,
    /// A random key that only the job's ranks know.
    pub secret: [u8; 32],
}

impl Identity {
    /// Draws a new identity from the kernel's generator.
    pub fn random() -> io::Result<Self> {
        let failed = |error| io::Error::other(format!("no random numbers: {error}"));
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(failed)?;
        Ok(Self { id: getrandom::u64().map_err(failed)?, secret })
    }
}

/// What a rank knows about its job before it talks to any peer.
#[derive(Clone)]
pub struct Facts {
    /// This process's rank in the world.
    pub rank: u32,
    /// The number of ranks.
    pub size: u32,
    /// The job rank of the world's rank 0, which is 0 unless the world was spawned.
    pub first: u32,
    /// The index of this rank's program, in a job of several.
    pub appnum: u32,
    /// The world's public identifier. Those of one job's worlds are as far apart as their `first`.
    pub id: u64,
    /// The key with which ranks prove to each other that they belong to the job.
    pub secret: [u8; 32],
    /// The host's name as the user gave it to `rankwire run`, or else the kernel's.
    pub host: String,
    /// The number of ranks with this rank's [`host_key`](crate::host_key), itself included.
    pub local_size: u32,
    /// Whether all ranks are on this host.
    pub one_host: bool,
    /// Which ranks share a host.
    pub placement: Placement,
    /// Whether the ranks on this kernel outnumber the cores that they may use.
    pub oversubscribed: bool,
    /// The number of those cores.
    pub cores: u32,
    /// The agent of `rankwire run`, an ancestor of every rank on this host.
    pub agent_pid: Option<u32>,
}

impl Facts {
    /// "rank 3 on node2", as the launcher has it.
    pub fn name(&self) -> String {
        format!("rank {} on {}", self.first + self.rank, self.host)
    }

    /// The job rank of `rank` in the world with this `id`, if that is of the same job.
    pub fn job_rank_of(&self, (id, rank): (u64, u32)) -> Option<u32> {
        u32::try_from(id.wrapping_sub(self.job_id())).ok()?.checked_add(rank)
    }

    /// The identifier of the job's first world.
    pub fn job_id(&self) -> u64 {
        self.id.wrapping_sub(self.first.into())
    }
}

impl fmt::Debug for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut facts = f.debug_struct("Facts");
        facts
            .field("rank", &self.rank)
            .field("size", &self.size)
            .field("host", &self.host)
            .finish_non_exhaustive()
    }
}

/// This process's place in a job. Dropping it without [`Job::finalize`] fails the job at exit.
#[derive(Debug)]
pub struct Job {
    facts: Facts,
    pmi: Option<Store>,
    control: Option<Socket>,
    escort: Mutex<Option<Escort>>,
    own_address: OnceLock<Vec<u8>>,
    ahead: Mutex<Ahead>,
    finalized: AtomicBool,
}

impl Job {
    /// Joins the job that started this process, and waits until all of its ranks have done so.
    ///
    /// With no launcher each call makes a new world of one. Under a launcher a second call is an
    /// error, as is a call in a child that inherited only the environment of one of several ranks.
    pub fn from_env() -> Result<Self, Error> {
        let Ok(fd) = env::var("PMI_FD") else {
            return match check_alone() {
                Err(_) if pmix::is_offered() => Self::join_by_pmix(),
                outcome => outcome.and_then(|()| Self::alone()),
            };
        };
        let place = number("PMI_RANK").zip(number("PMI_SIZE")).filter(|(rank, size)| rank < size);
        let (rank, size) = place
            .ok_or_else(|| Error::Protocol("PMI_FD is set without a valid PMI_RANK and PMI_SIZE".into()))?;
        if JOINED.swap(true, Ordering::Relaxed) {
            return Err(Error::AlreadyJoined);
        }
        match Socket::claim(&fd) {
            Some(socket) => {
                let pmi = Client::open(socket)?;
                // Another launcher inside `rankwire run` passes our variable on, but not our store.
                let control = env::var(control::FD_VARIABLE).ok().filter(|_| pmi.is_rankwire());
                Self::join(Store::Pmi(pmi), control.and_then(|fd| Socket::claim(&fd)), rank, size)
            }
            None => {
                JOINED.store(false, Ordering::Relaxed);
                match size {
                    // The variables are those of an outer launcher, which started ours.
                    _ if pmix::is_offered() => Self::join_by_pmix(),
                    1 => Self::alone(),
                    _ => Err(Error::NotInherited(fd)),
                }
            }
        }
    }

    fn join_by_pmix() -> Result<Self, Error> {
        if JOINED.swap(true, Ordering::Relaxed) {
            return Err(Error::AlreadyJoined);
        }
        let pmix = pmix::Client::open()?;
        let (rank, size) = pmix.rank_and_size()?;
        Self::join(Store::Pmix(Box::new(pmix)), None, rank, size)
    }

    /// Joins once more after [`Job::finalize`], as all ranks must. Other launchers hang up at that.
    pub fn rejoin(&self) -> Result<Self, Error> {
        match self.pmi.as_ref().map(Store::ours) {
            None => Self::alone(),
            Some(Some(pmi)) => {
                Self::join(Store::Pmi(pmi.reopen()?), self.control, self.facts.rank, self.facts.size)
            }
            Some(None) => {
                Err(Error::ForeignLauncher("a first session after MPI_Finalize", "open one before that"))
            }
        }
    }

    fn alone() -> Result<Self, Error> {
        let Identity { id, secret } = Identity::random()?;
        let facts = Facts {
            rank: 0,
            size: 1,
            first: 0,
            appnum: 0,
            id,
            secret,
            host: host_name(),
            local_size: 1,
            one_host: true,
            placement: Placement::one_host(1),
            oversubscribed: false,
            cores: 1,
            agent_pid: None,
        };
        Ok(Self::new(facts, None, None))
    }

    fn join(pmi: Store, socket: Option<Socket>, rank: u32, size: u32) -> Result<Self, Error> {
        let (ours, control) = (pmi.ours().is_some(), socket.map(Control::new));
        let first =
            number(control::JOB_RANK_VARIABLE).filter(|_| ours).map_or(0, |own| own.saturating_sub(rank));
        let agent_pid = control.as_ref().and_then(Control::agent_pid);
        if let Some(control) = &control {
            control.send(&FromRank::Joined(lineage(agent_pid)))?;
        }
        if !ours && rank == 0 {
            pmi.put(IDENTITY_KEY, &Identity::random()?)?;
        }
        let appnum = pmi.appnum()?;
        let (survey::Summary { local_size, oversubscribed, cores }, placement) =
            survey::run(&pmi, rank, size)?;
        let Identity { id, secret } = pmi.get(IDENTITY_KEY)?;
        let host = if ours { pmi.get(HOST_NAME_KEY)? } else { host_name() };
        let one_host = local_size == size;
        let facts = Facts {
            rank,
            size,
            first,
            appnum,
            id,
            secret,
            host,
            local_size,
            one_host,
            placement,
            oversubscribed,
            cores,
            agent_pid,
        };
        Ok(Self::new(facts, Some(pmi), socket))
    }

    fn new(facts: Facts, pmi: Option<Store>, control: Option<Socket>) -> Self {
        Self {
            facts,
            pmi,
            control,
            escort: Mutex::default(),
            own_address: OnceLock::new(),
            ahead: Mutex::default(),
            finalized: AtomicBool::new(false),
        }
    }

    /// What this rank knows about the job.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// Publishes this rank's address, and waits until all ranks have. Call it once.
    pub fn exchange(&self, address: &[u8]) -> Result<(), Error> {
        self.own_address.set(address.to_vec()).map_err(|_| Error::AlreadyJoined)?;
        let Some(pmi) = &self.pmi else { return Ok(()) };
        pmi.put(&address_key(self.facts.rank), &address)?;
        pmi.barrier()
    }

    /// Fetches a rank's address, between [`Job::exchange`] and [`Job::finalize`]. It waits for the
    /// launcher's process on this host, never for that rank.
    pub fn address(&self, rank: u32) -> Result<Vec<u8>, Error> {
        match (self.own_address.get(), &self.pmi) {
            (Some(address), _) if rank == self.facts.rank => Ok(address.clone()),
            (Some(_), Some(pmi)) if rank < self.facts.size && !self.finalized.load(Ordering::Relaxed) => {
                let Some(ours) = pmi.ours() else { return pmi.get_from(rank, &address_key(rank)) };
                let mut ahead = self.ahead.lock().unwrap_or_else(PoisonError::into_inner);
                ahead.address(rank, self.facts.size, |ranks| {
                    ours.get_all(&Vec::from_iter(ranks.map(address_key)))
                })
            }
            _ => Err(Error::Protocol(format!("it holds no address of rank {rank}"))),
        }
    }

    /// The channel to `rankwire run`, for one reader. Other launchers have none.
    pub fn take_control(&self) -> Option<Control> {
        self.control.map(Control::new)
    }

    /// Whether `rankwire run` started this process.
    pub fn is_launched(&self) -> bool {
        self.control.is_some()
    }

    /// Starts a launcher for a process that has none, and gives the channel to it. Call it once.
    pub fn start_launcher(&self) -> Result<Control, Error> {
        if self.pmi.is_some() {
            return Err(Error::ForeignLauncher("spawning", "`rankwire run` also works inside an allocation"));
        }
        let (escort, control) = Escort::start(self.facts.id)?;
        *self.escort.lock().unwrap_or_else(PoisonError::into_inner) = Some(escort);
        Ok(control)
    }

    /// How many processes the job has room for, with this world's: its hosts' slots, or with no launcher the cores.
    pub fn universe_size(&self) -> u32 {
        let slots = self.pmi.as_ref().map_or_else(cores, Store::universe_size);
        slots.max(self.facts.size)
    }

    /// Tells the launcher that this rank has ended well. With `lingers`, it first waits until all ranks have.
    ///
    /// A lone process waits for all that it has spawned, as a launcher would.
    pub fn finalize(&self, lingers: bool) -> Result<(), Error> {
        let escort = self.escort.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(code) = escort.and_then(Escort::wait) {
            return Err(Error::SpawnedFailed(code));
        }
        match &self.pmi {
            Some(pmi) if !self.finalized.swap(true, Ordering::Relaxed) => {
                if lingers { pmi.barrier() } else { Ok(()) }.and_then(|()| pmi.finalize())
            }
            _ => Ok(()),
        }
    }

    /// Ends the whole job with the exit code [`abort_status`]`(code)`. It runs no exit handler.
    pub fn abort(&self, code: i32) -> ! {
        flush_stdout();
        if let Some(pmi) = &self.pmi {
            // Our launcher reports the program's own code. If none listens, the exit says enough.
            let _ = pmi.abort(if pmi.ours().is_some() { code } else { abort_status(code).into() });
        }
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(abort_status(code).into()) }
    }
}

/// Writes what C's standard output holds, for a process that may end without its exit handlers.
pub fn flush_stdout() {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: the C library keeps `stdout` valid, and locks the stream itself.
    unsafe { libc::fflush(stdout) };
}

/// The exit code for an abort with `code`: its low byte, or 1 where that would read as success.
pub fn abort_status(code: i32) -> u8 {
    (code as u8).max(1)
}

/// The same in every release, so that ranks of two find each other, and can say that their versions differ.
fn address_key(rank: u32) -> String {
    format!("rw-card-{rank}")
}
