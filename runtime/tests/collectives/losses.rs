use std::sync::{Arc, Barrier, OnceLock};

use rankwire_bootstrap::{Control, Facts, Identity, Placement};
use rankwire_runtime::{Call, Comm, Error, ErrorKind, Instance, Membership, Options, Threads};

use crate::{SUM, call};

const SIZE: usize = 5;
const LOST: u32 = 3;

/// A rank of a job that goes on when another has died.
struct Member {
    facts: Facts,
    addresses: Arc<[OnceLock<Vec<u8>>; SIZE]>,
}

impl Membership for Member {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn exchange(&self, address: &[u8]) -> Result<(), Error> {
        self.addresses[self.facts.rank as usize].set(address.to_vec()).unwrap();
        self.addresses.iter().for_each(|address| _ = address.wait());
        Ok(())
    }

    fn address(&self, rank: u32) -> Result<Vec<u8>, Error> {
        Ok(self.addresses[rank as usize].wait().clone())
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

/// Gives what `collective` returns on each rank but one, which vanishes instead of calling it.
fn without_a_member(collective: impl Fn(Comm, &Call) -> Result<(), Error> + Sync) -> Vec<Result<(), Error>> {
    let (Identity { id, secret }, addresses) = (Identity::random().unwrap(), Arc::default());
    let (linked, ended) = (Barrier::new(SIZE), Barrier::new(SIZE - 1));
    let rank = |rank| {
        let (size, host) = (SIZE as u32, "here".into());
        let (local_size, one_host, oversubscribed, agent_pid) = (size, true, true, None);
        let facts = Facts {
            rank,
            size,
            first: 0,
            appnum: 0,
            id,
            secret,
            host,
            local_size,
            one_host,
            placement: Placement::one_host(size),
            oversubscribed,
            cores: size,
            agent_pid,
        };
        let member = Box::new(Member { facts, addresses: Arc::clone(&addresses) });
        let world = Instance::join(Options::default().resolve().unwrap(), member).unwrap();
        // With no launcher to spread the news, each rank needs its own link to the lost one.
        let comm = world
            .comm()
            .collectives()
            .alltoall(None, &mut [0; SIZE], &call())
            .and_then(|()| world.comm().dup(&call()));
        linked.wait();
        (rank != LOST).then(|| {
            let outcome = comm.and_then(|comm| collective(comm, &call()));
            ended.wait();
            outcome
        })
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..SIZE as u32).map(|index| scope.spawn(move || rank(index))).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
    })
}

fn assert_all_name_the_lost_member(outcomes: Vec<Result<(), Error>>) {
    for error in outcomes.into_iter().map(Result::unwrap_err) {
        assert_eq!((error.kind(), error.peer()), (ErrorKind::PeerLost, Some(LOST as usize)), "{error}");
    }
}

#[test]
fn collectives_fail_on_every_survivor() {
    assert_all_name_the_lost_member(without_a_member(|comm, call| comm.collectives().barrier(call)));
    assert_all_name_the_lost_member(without_a_member(|comm, call| comm.dup(call).map(drop)));
    for len in [SIZE, SIZE << 18] {
        assert_all_name_the_lost_member(without_a_member(|comm, call| {
            comm.collectives().alltoall(None, &mut vec![0; len], call)
        }));
        assert_all_name_the_lost_member(without_a_member(|comm, call| {
            comm.collectives().allreduce(None, &mut vec![0; len], &SUM, call)
        }));
        assert_all_name_the_lost_member(without_a_member(|comm, call| {
            comm.worker()
                .wait(comm.collectives().iallreduce(&vec![0; len], Threads::Any, SUM, |_| {})?, call)
                .map(drop)
        }));
    }
}

#[test]
fn a_long_send_fails_when_its_receiver_has_freed_the_communicator() {
    const LEN: usize = 100_000;
    for blocks in [true, false] {
        let freed = Barrier::new(SIZE - 1);
        assert_all_name_the_lost_member(without_a_member(|comm, call| {
            if comm.rank() != 0 {
                let outcome = comm.collectives().broadcast(&mut [0; LEN], 0, call);
                drop(comm);
                freed.wait();
                return outcome;
            }
            freed.wait();
            if blocks {
                comm.collectives().broadcast(&mut [0; LEN], 0, call)
            } else {
                comm.worker().wait(comm.collectives().ibroadcast(LEN, 0, |_| {}, |_| {})?, call).map(drop)
            }
        }));
    }
}
