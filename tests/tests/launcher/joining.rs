//! The rank's side of PMI and of the control channel, against the real launcher.

use rankwire_bootstrap::{Error, FromRank, Job, ToRank, allowed_cpus};
use rankwire_tests::{rank_program, run, wait_until};

use crate::LOCAL_RSH;

#[test]
fn ranks_share_a_secret_and_addresses_of_any_length() {
    let program = rank_program(|| {
        let job = Job::from_env().unwrap();
        assert!(matches!(Job::from_env(), Err(Error::AlreadyJoined)));
        let facts = job.facts();
        let address = |rank: u32| facts.secret.repeat(100 * rank as usize);
        job.exchange(&address(facts.rank)).unwrap();
        assert!((0..facts.size).all(|rank| job.address(rank).unwrap() == address(rank)));
        assert_eq!(facts.agent_pid, Some(std::os::unix::process::parent_id()));
        println!("{} {} {} {}", facts.rank, facts.appnum, facts.host, facts.local_size);
        job.finalize(false).unwrap();
    });
    let job = run("--host a,b:2 --rsh").args([LOCAL_RSH, "-n", "2"]).args(&program).args([":", "-n", "1"]);
    // The two "hosts" share a network namespace, so all three ranks are local to each other.
    assert_eq!(job.args(&program).succeeds().sorted_lines(), ["0 0 a 3", "1 0 b 3", "2 1 b 3"]);
}

#[test]
fn a_wrapper_that_narrows_the_cores_makes_a_job_oversubscribed() {
    let program = rank_program(|| {
        let job = Job::from_env().unwrap();
        println!("{}", job.facts().oversubscribed);
        job.finalize(false).unwrap();
    });
    let pinned =
        |ranks| run(&format!("-n {ranks} taskset -c {}", allowed_cpus()[0])).args(&program).succeeds();
    assert_eq!(pinned(1).sorted_lines(), ["false"]);
    assert_eq!(pinned(2).sorted_lines(), ["true", "true"]);
}

#[test]
fn a_cut_link_ends_the_job_or_is_forwarded_to_its_other_end() {
    let program = rank_program(|| {
        let job = Job::from_env().unwrap();
        let control = job.take_control().unwrap();
        if job.facts().rank == 0 {
            control.send(&FromRank::LostPeer { rank: 1, cause: "no route".into() }).unwrap();
        } else {
            wait_until("the launcher speaks", || {
                matches!(control.try_recv().unwrap(), Some(ToRank::PeerLost { rank: 0, .. }))
            });
            println!("told");
        }
        job.finalize(false).unwrap();
    });
    let message = "rank 0 on localhost lost its link to rank 1 on localhost: no route";
    assert_eq!(run("--host localhost:2").args(&program).exits_with(1).says(message).stdout.trim(), "");
    run("--host localhost:2 --keep-going").args(&program).exits_with(1).says(message).prints("told");
}
