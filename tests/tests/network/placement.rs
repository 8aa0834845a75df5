//! Ranks know who shares their host.

use rankwire_tests::{Cluster, rank_program};

#[test]
#[ignore = "needs root and iproute2"]
fn a_split_by_host_gathers_the_ranks_of_one_namespace() {
    let program = rank_program(|| {
        let world = rankwire::init().unwrap();
        let hosts = world.all_gather_vecs(world.host().as_bytes()).unwrap();
        let shuffled = world.split(0, world.rank() * 5 % 6).unwrap();
        for (comm, order) in [(&*world, [0, 1, 2, 3, 4, 5]), (&shuffled, [0, 5, 4, 3, 2, 1])] {
            let near = comm.split_by_host().unwrap().all_gather_vecs(&world.rank()).unwrap().concat();
            assert!(
                near.into_iter().eq(order.into_iter().filter(|&rank| hosts[rank] == hosts[world.rank()]))
            );
        }
        world.finalize().unwrap();
    });
    Cluster::new(3).rankwire("run --host h0:2,h1,h2:3").args(&program).succeeds();
}
