//! Jobs of threads that go on when a rank has died, and that can claim any placement.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};

use rankwire_bootstrap::{Control, Facts, Identity, Placement};
use rankwire_runtime::{Error, Instance, Membership, Options};

struct Job {
    addresses: Mutex<BTreeMap<u32, Vec<u8>>>,
    joined: Barrier,
}

struct Member {
    facts: Facts,
    job: Arc<Job>,
    look_ups: Arc<AtomicUsize>,
}

impl Membership for Member {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn exchange(&self, address: &[u8]) -> Result<(), Error> {
        self.job.addresses.lock().unwrap().insert(self.facts.rank, address.to_vec());
        self.job.joined.wait();
        Ok(())
    }

    fn address(&self, rank: u32) -> Result<Vec<u8>, Error> {
        self.look_ups.fetch_add(1, Relaxed);
        Ok(self.job.addresses.lock().unwrap()[&rank].clone())
    }

    fn take_control(&self) -> Option<Control> {
        None
    }

    fn finalize(&self, _: bool) -> Result<(), Error> {
        Ok(())
    }

    fn abort(&self, _: i32) -> ! {
        unreachable!()
    }

    fn ends_with_process(&self) -> bool {
        false
    }
}

/// Runs `program` on the ranks of a job that are on these `hosts`, though all talk through shared memory. It also
/// gets the count of addresses that its rank has asked the launcher for.
pub fn on_hosts<R: Send>(hosts: &[u32], program: impl Fn(Instance, &AtomicUsize) -> R + Sync) -> Vec<R> {
    some_of(hosts, &Vec::from_iter(0..hosts.len() as u32), program)
}

/// The same where only these `ranks` exist.
pub fn some_of<R: Send>(
    hosts: &[u32],
    ranks: &[u32],
    program: impl Fn(Instance, &AtomicUsize) -> R + Sync,
) -> Vec<R> {
    let (Identity { id, secret }, size) = (Identity::random().unwrap(), hosts.len() as u32);
    let job = Arc::new(Job { addresses: Mutex::default(), joined: Barrier::new(ranks.len()) });
    let placement = Placement::of(hosts);
    let rank = |rank| {
        let facts = Facts {
            rank,
            size,
            first: 0,
            appnum: 0,
            id,
            secret,
            host: "here".into(),
            local_size: ranks.len() as u32,
            one_host: true,
            placement: placement.clone(),
            oversubscribed: true,
            cores: size,
            agent_pid: None,
        };
        let look_ups = Arc::default();
        let member = Box::new(Member { facts, job: Arc::clone(&job), look_ups: Arc::clone(&look_ups) });
        program(Instance::join(Options::default().resolve().unwrap(), member).unwrap(), &look_ups)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = ranks.iter().map(|&index| scope.spawn(move || rank(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
