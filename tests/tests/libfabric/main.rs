//! Real ranks on libfabric's software providers, on hosts that are namespaces.

mod adapters;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use rankwire_tests::{Cluster, Job, compile_c_file, rankwire_path, send_signal, wait_until};

const TCP_RDM: &str = "--set fabric.provider=tcp";
const TCP_MSG: &str = "--set fabric.provider=tcp --set fabric.endpoint=msg";
const SHM: &str = "--set fabric.provider=shm";
const UDP_RXD: &str = "--set fabric.provider=udp;ofi_rxd";

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| compile_c_file("tests/tests/libfabric/programs.c"));

/// Hosts with a `/dev/shm` each, so that the `shm` provider leaves nothing behind.
fn cluster() -> Cluster {
    let cluster = Cluster::new(2);
    (0..2).for_each(|host| drop(cluster.sh(host, "mount -t tmpfs tmpfs /dev/shm")));
    cluster
}

fn run(cluster: &Cluster, options: &str, programs: &str) -> Job {
    cluster.rankwire(&format!("run {options}")).arg(&*PROGRAMS).args(programs.split(' '))
}

fn programs_pass(provider: &str, hosts: &str) {
    let (cluster, folder) = (cluster(), tempfile::tempdir().unwrap());
    let options = format!("--host {hosts} --ptl fabric --set pml.budget=1MiB {provider}");
    run(&cluster, &options, "parting_reply").succeeds().prints("parting_reply passed");
    // Memory comes early, because a process's peak never falls.
    let programs = "parting_reply bounded_memory every_size overlap idle_sleep";
    let outcome = run(&cluster, &options, programs).current_dir(&folder).succeeds();
    assert_eq!(outcome.stdout.matches(" passed").count(), 5, "{outcome}");
    run(&cluster, &format!("{options} --set fabric.rma=false"), "every_size").succeeds().prints("passed");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn programs_pass_on_tcp_with_one_endpoint() {
    programs_pass(TCP_RDM, "h0,h1:2");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn programs_pass_on_tcp_with_connected_endpoints() {
    programs_pass(TCP_MSG, "h0,h1:2");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn programs_pass_on_shm() {
    programs_pass(SHM, "h0:3");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn programs_pass_on_udp() {
    programs_pass(UDP_RXD, "h0,h1:2");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn a_rank_stays_under_20_mib() {
    let cluster = cluster();
    for provider in [TCP_RDM, TCP_MSG, SHM, UDP_RXD] {
        let outcome =
            run(&cluster, &format!("--host h0:2 --ptl fabric {provider}"), "small_footprint").succeeds();
        println!("{provider}: {}", outcome.stdout);
    }
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn the_ring_takes_shm_within_hosts_and_fabric_between_them() {
    let cluster = cluster();
    for provider in ["", TCP_MSG, UDP_RXD] {
        let outcome =
            cluster.rankwire(&format!("ring --host h0:2,h1:2 --ptl shm,fabric {provider}")).succeeds();
        let count = |text| outcome.stdout.matches(text).count();
        assert_eq!([count("  shm on"), count("  fabric on")], [2, 2], "{outcome}");
    }
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn libfabric_is_loaded_only_when_named_and_catches_no_signal() {
    let cluster = cluster();
    run(&cluster, "--host h0,h1", "report_library").succeeds().prints("loaded 0, SIGTERM caught 0");
    let named = format!("--host h0,h1 --ptl fabric {TCP_MSG}");
    run(&cluster, &named, "report_library").succeeds().prints("loaded 1, SIGTERM caught 0");
    cluster.on(0).arg(rankwire_path()).arg("info").succeeds().prints("udp;ofi_rxd").prints("deprecated");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn a_provider_that_cannot_serve_the_job_is_named() {
    let cluster = cluster();
    let job = |provider| run(&cluster, &format!("--host h0,h1 --ptl fabric {provider}"), "every_size");
    job("--set fabric.provider=verbs").fails().says("no provider \"verbs\"");
    job(SHM).fails().says("does not reach from one host to the other");
}

#[test]
#[ignore = "needs root, nftables, libfabric and the feature fabric"]
fn a_stopped_rank_is_waited_for_and_a_dead_host_is_not() {
    let check = |provider| {
        let cluster = cluster();
        let options = format!("--host h0,h1 --ptl fabric --set fabric.timeout=2s {provider}");
        let job = run(&cluster, &options, "endless").start();
        let stopped: u32 = job.wait_for_lines(1)[0].parse().unwrap();
        let stat = format!("/proc/{stopped}/stat");
        wait_until("it has stopped", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
        std::thread::sleep(Duration::from_secs(5));
        send_signal(stopped, libc::SIGCONT);
        job.wait_for("it is back");
        cluster.partition(1);
        assert_ne!(job.finish().says("lost the side channel").code, 0);
    };
    std::thread::scope(|scope| {
        for provider in [TCP_RDM, TCP_MSG, UDP_RXD] {
            scope.spawn(move || check(provider));
        }
    });
}
