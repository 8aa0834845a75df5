//! A job whose ranks are threads of this process, over the real PML and transports.

mod hang;

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use rankwire_bootstrap::{Control, Facts, Identity, Placement, host_name};
use rankwire_p2p::{Call, Callers, Error, ErrorKind, Membership, Worker};

use self::hang::Enlistment;
use crate::instance::Instance;
use crate::options::{Options, Setup};

/// Each rank takes two threads and several descriptors.
const MOST_RANKS: usize = 1024;
/// What a process's main thread usually has.
const STACK_SIZE: usize = 8 << 20;

/// Runs `program` on `size` ranks, finalizes each, and gives their results in rank order.
///
/// The first rank to panic or to return an error is named in the error. From then on every call
/// fails on the other ranks, so that they end too. A deadlock ends the job likewise, with its report.
#[track_caller]
pub fn run<R: Send, E: Display>(
    size: usize,
    options: &Options,
    program: impl Fn(&Instance) -> Result<R, E> + Sync,
) -> Result<Vec<R>, Error> {
    run_wrapped(size, options, |world| world, |world| world, program)
}

/// As [`run`], for a program that takes its world inside a type of its own.
#[track_caller]
pub fn run_wrapped<W, R: Send, E: Display>(
    size: usize,
    options: &Options,
    wrap: fn(Instance) -> W,
    unwrap: fn(&W) -> &Instance,
    program: impl Fn(&W) -> Result<R, E> + Sync,
) -> Result<Vec<R>, Error> {
    if !(1..=MOST_RANKS).contains(&size) {
        let message = format!("a job inside one process has 1 to {MOST_RANKS} ranks, not {size}");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let finalize = Call::here("finalize");
    let setup = options.resolve()?;
    let job = Arc::new(Job::new(size, options.local_cores)?);
    let results: Vec<Option<R>> = thread::scope(|scope| {
        let (running, ended) = std::sync::mpsc::channel();
        let start = |rank: u32| {
            let running = running.clone();
            let (job, setup, program) = (&job, setup.clone(), &program);
            let thread = thread::Builder::new().name(format!("rank {rank}")).stack_size(STACK_SIZE);
            let started = thread.spawn_scoped(scope, move || {
                let _marks = (Enlistment::new(), running);
                let world = wrap(job.join(rank, setup)?);
                job.attend(rank, unwrap(&world), || program(&world), &finalize)
            });
            let refusal = |cause| Error::new(ErrorKind::System, format!("cannot start rank {rank}: {cause}"));
            started.map_err(|cause| job.fail(refusal(cause))).ok()
        };
        let threads: Vec<_> = (0..size as u32).map_while(start).collect();
        drop(running);
        job.watch_for_hangs(&ended, &setup);
        threads.into_iter().map(|thread| thread.join().ok().flatten()).collect()
    });
    let mut shared = job.shared();
    // A worker holds its membership, and so the job.
    shared.workers.clear();
    match shared.failure.take() {
        Some(failure) => Err(failure),
        None => (results.into_iter().collect::<Option<_>>())
            .ok_or_else(|| Error::new(ErrorKind::System, "a rank panicked inside rankwire")),
    }
}

fn panic_message(payload: &dyn Any) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("(the payload is not text)")
}

struct Job {
    /// The facts of rank 0.
    facts: Facts,
    shared: Mutex<Shared>,
    changed: Condvar,
}

#[derive(Default)]
struct Shared {
    addresses: Vec<Option<Vec<u8>>>,
    workers: Vec<Arc<Worker>>,
    failure: Option<Error>,
}

impl Job {
    fn new(size: usize, cores: Option<u32>) -> Result<Self, Error> {
        let Identity { id, secret } =
            Identity::random().map_err(|cause| Error::new(ErrorKind::System, cause.to_string()))?;
        let facts = Facts {
            rank: 0,
            size: size as u32,
            first: 0,
            appnum: 0,
            id,
            secret,
            host: host_name(),
            local_size: size as u32,
            one_host: true,
            placement: Placement::one_host(size as u32),
            // Other jobs and other tests share the cores.
            oversubscribed: true,
            cores: cores.unwrap_or(size as u32),
            agent_pid: None,
        };
        let shared = Mutex::new(Shared { addresses: vec![None; size], ..Shared::default() });
        Ok(Self { facts, shared, changed: Condvar::new() })
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Joins on the rank's own thread. Gives `None` if the job has failed.
    fn join(self: &Arc<Self>, rank: u32, setup: Setup) -> Option<Instance> {
        let member = Member { job: Arc::clone(self), facts: Facts { rank, ..self.facts.clone() } };
        let world = Instance::join(setup, Box::new(member)).map_err(|error| self.fail(error)).ok()?;
        world.worker().set_callers(Callers::Shared);
        let mut shared = self.shared();
        let is_sound = shared.failure.is_none();
        if is_sound {
            shared.workers.push(Arc::clone(world.worker()));
        }
        drop(shared);
        is_sound.then_some(world)
    }

    /// Runs a rank's program and finalizes it, or else fails the job.
    fn attend<R, E: Display>(
        &self,
        rank: u32,
        world: &Instance,
        program: impl FnOnce() -> Result<R, E>,
        finalize: &Call,
    ) -> Option<R> {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let result = program().map_err(|cause| format!("{cause:#}"))?;
            match world.release(finalize) {
                // The program may have finalized by itself.
                Err(error) if error.kind() != ErrorKind::Closed => Err(error.to_string()),
                _ => Ok(result),
            }
        }));
        let message = match outcome {
            Ok(Ok(result)) => return Some(result),
            Ok(Err(cause)) => format!("rank {rank} failed: {cause}"),
            Err(payload) => format!("rank {rank} panicked: {}", panic_message(&*payload)),
        };
        // The failure is on record before the world's links drop, so that no peer is blamed instead.
        self.fail(Error::new(ErrorKind::PeerLost, message));
        None
    }

    /// Keeps the first failure, and releases every rank that waits.
    fn fail(&self, failure: Error) {
        let mut shared = self.shared();
        shared.failure.get_or_insert(failure);
        let workers = std::mem::take(&mut shared.workers);
        drop(shared);
        self.changed.notify_all();
        workers.iter().for_each(|worker| worker.shut_down());
    }
}

struct Member {
    job: Arc<Job>,
    facts: Facts,
}

impl Membership for Member {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn exchange(&self, address: &[u8]) -> Result<(), Error> {
        let mut shared = self.job.shared();
        shared.addresses[self.facts.rank as usize] = Some(address.to_vec());
        let must_wait = |shared: &mut Shared| shared.failure.is_none() && shared.addresses.contains(&None);
        if !must_wait(&mut shared) {
            self.job.changed.notify_all();
        }
        let shared = self.job.changed.wait_while(shared, must_wait).unwrap_or_else(PoisonError::into_inner);
        shared.failure.clone().map_or(Ok(()), Err)
    }

    fn address(&self, rank: u32) -> Result<Vec<u8>, Error> {
        let address = self.job.shared().addresses.get(rank as usize).cloned().flatten();
        address.ok_or_else(|| Error::new(ErrorKind::Launcher, format!("rank {rank} has not joined the job")))
    }

    fn take_control(&self) -> Option<Control> {
        None
    }

    fn finalize(&self, _: bool) -> Result<(), Error> {
        Ok(())
    }

    fn abort(&self, code: i32) -> ! {
        let message = format!("rank {} aborted the job with code {code}", self.facts.rank);
        self.job.fail(Error::new(ErrorKind::PeerLost, &*message));
        std::panic::resume_unwind(Box::new(message))
    }

    fn ends_with_process(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ANY_SOURCE, Buffer};

    const CALL: &Call = &Call::named("test");

    #[test]
    fn results_come_in_rank_order_on_each_transport() {
        for transports in ["shm", "tcp"] {
            let options = Options { transports: Some(transports.into()), ..Options::default() };
            let lefts = run(3, &options, |world| {
                let (rank, mut left) = (world.comm().rank(), [0]);
                let own = [rank as u8];
                let (out, back) =
                    (((rank + 1) % 3, 0, Buffer::of(&own)), (ANY_SOURCE, 0, Buffer::of_mut(&mut left)));
                // SAFETY: both arrays outlive the call.
                unsafe { world.comm().sendrecv(out, back, CALL) }.map(|_| left[0])
            });
            assert_eq!(lefts.unwrap(), [2, 0, 1]);
        }
    }

    #[test]
    fn a_panic_names_its_rank_and_releases_the_others() {
        let failure = run(3, &Options::default(), |world| {
            world.comm().collectives().barrier(CALL)?;
            assert!(world.comm().rank() != 1, "out of luck");
            world.comm().probe(ANY_SOURCE, 0, CALL)
        });
        assert_eq!(failure.unwrap_err().to_string(), "rank 1 panicked: out of luck");
    }
}
