//! Hosts with made-up adapters in `/sys`, and mock providers for them. No job here names a transport.

use std::path::PathBuf;
use std::sync::LazyLock;

use rankwire_tests::{Cluster, Job, Outcome, build_folder, rankwire_path, repository};

use crate::PROGRAMS;

const NOTICE: &str = "leaves RDMA unused";

/// The folder that holds the mock library.
static MOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = r#"mkdir -p "$0" && cd "$0"
        echo 'FABRIC_1.0 { fi_strerror; }; FABRIC_1.1 { fi_fabric; }; FABRIC_1.3 { fi_*info; };' >versions
        cc -shared -fPIC -Wall -Werror -DREAL="\"$(realpath "$(cc -print-file-name=libfabric.so.1)")\"" "$1" \
            -Wl,--version-script=versions -o libfabric.so.1"#;
    let (folder, source) =
        (build_folder().join("mock-fabric"), repository().join("tests/tests/libfabric/mock.c"));
    Job::new("sh").args(["-ec", script]).arg(&folder).arg(source).succeeds();
    folder
});

/// Gives both hosts these devices, each with its rate in Gb/s.
fn equip(cluster: Cluster, devices: &[(&str, u32)]) -> Cluster {
    let mut script = String::from("mount -t tmpfs tmpfs /sys/class");
    for (device, rate) in devices {
        script += &if device.starts_with("cxi") {
            format!("\nmkdir -p /sys/class/cxi/{device}")
        } else {
            let port = format!("/sys/class/infiniband/{device}/ports/1");
            format!(
                "\nmkdir -p {port}/../../device {port}; echo '4: ACTIVE' >{port}/state; echo '{rate} Gb/sec' >{port}/rate"
            )
        };
    }
    (0..2).for_each(|host| drop(cluster.sh(host, &script)));
    cluster
}

fn with_device(device: &str) -> Cluster {
    equip(Cluster::new(2), &[(device, 100)])
}

/// `words` are variables, and then perhaps a command that starts the rank.
fn run(cluster: &Cluster, options: &str, words: &str, programs: &str) -> Job {
    let job = cluster.rankwire(&format!("run --host h0,h1 {options} env"));
    job.arg(format!("LD_LIBRARY_PATH={}", MOCK.display()))
        .args(words.split(' '))
        .arg(&*PROGRAMS)
        .args(programs.split(' '))
}

#[track_caller]
fn passes_on(job: Job, provider: &str) -> Outcome {
    let outcome = job.succeeds().prints("passed").prints("mock: a remote read");
    assert_eq!((outcome.stdout.matches(provider).count(), &*outcome.stderr), (2, ""), "{outcome}");
    outcome
}

#[track_caller]
fn falls_back(job: Job) -> Outcome {
    let outcome = job.succeeds().prints("passed");
    assert_eq!(outcome.stderr.matches(NOTICE).count(), 1, "{outcome}");
    outcome
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn cxi_gets_its_regions_bound_to_the_endpoint() {
    passes_on(run(&with_device("cxi0"), "", "MOCK_PROVIDERS=cxi@cxi0", "every_size"), "cxi on cxi0");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn a_rank_that_sleeps_on_psm2_wakes_for_a_message() {
    let cluster = with_device("hfi1_0");
    run(&cluster, "", "MOCK_PROVIDERS=psm2@hfi1_0", "parting_reply idle_sleep")
        .succeeds()
        .prints("psm2 on")
        .prints("idle_sleep passed");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn opx_gets_a_monitor_also_where_the_kernel_refuses_userfaultfd() {
    let cluster = with_device("hfi1_0");
    for words in ["MOCK_PROVIDERS=opx@hfi1_0", "MOCK_PROVIDERS=opx@hfi1_0 setpriv --bounding-set -sys_ptrace"]
    {
        passes_on(run(&cluster, "", words, "every_size"), "opx on hfi1_0");
    }
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn the_next_provider_is_tried_and_then_tcp() {
    let cluster = with_device("hfi1_0");
    let job =
        |providers| run(&cluster, "", &format!("MOCK_FAULT=opx MOCK_PROVIDERS={providers}"), "every_size");
    passes_on(job("opx@hfi1_0,verbs@hfi1_0"), "verbs on hfi1_0");
    falls_back(job("opx@hfi1_0"))
        .says("port hfi1_0:1 is active")
        .says("cannot open the libfabric provider opx");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn the_fastest_adapter_is_taken_and_side_channels_find_an_interface_that_works() {
    let cluster = Cluster::unconnected(2);
    cluster.add_network("admin0", |host| format!("10.78.{host}.1/24"));
    cluster.add_network("eth0", |host| format!("{}/24", Cluster::address(host)));
    let cluster = equip(cluster, &[("mlx5_1", 25), ("mlx5_10", 200)]);
    passes_on(run(&cluster, "", "MOCK_PROVIDERS=verbs@mlx5_1,verbs@mlx5_10", "every_size"), "on mlx5_10");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn a_fabric_that_carries_only_one_way_gives_way_to_tcp() {
    let (cluster, words) = (with_device("mlx5_0"), "MOCK_FAULT=mute MOCK_PROVIDERS=verbs@mlx5_0");
    falls_back(run(&cluster, "--set fabric.timeout=2s", words, "every_size")).says("does not reach a peer");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn other_jobs_take_tcp_once_the_providers_queues_are_full() {
    let cluster = with_device("mlx5_0");
    let job = |universe| {
        let mock = format!("-x LD_LIBRARY_PATH={} -x MOCK_PROVIDERS=verbs;ofi_rxm@mlx5_0", MOCK.display());
        let job = cluster.rankwire(&format!("run --host h0,h1 {mock} -x FI_UNIVERSE_SIZE={universe}"));
        job.arg(&*PROGRAMS).arg("other_job")
    };
    assert_eq!(job(2).succeeds().prints("other_job passed").stderr, "");
    job(1).succeeds().prints("other_job passed").says("room for 1 peers; raise FI_UNIVERSE_SIZE");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn a_read_that_the_provider_never_ends_fails_once_its_peer_is_dead() {
    let (cluster, words) = (with_device("mlx5_0"), "MOCK_FAULT=stuck MOCK_PROVIDERS=verbs@mlx5_0");
    let job = run(&cluster, "--keep-going --set fabric.timeout=2s", words, "death_in_a_read");
    job.exits_with(7).prints("mock: a remote read").prints("death_in_a_read passed");
}

#[test]
#[ignore = "needs root, libfabric and the feature fabric"]
fn providers_guard_against_fork_on_an_old_kernel() {
    let words = "MOCK_PROVIDERS=verbs@mlx5_0 setarch --uname-2.6";
    passes_on(run(&with_device("mlx5_0"), "", words, "every_size"), ", guarded");
}

#[test]
#[ignore = "needs root, and the features fabric and verbs"]
fn a_host_with_neither_library_runs_on_tcp_and_says_why() {
    let cluster = with_device("mlx5_0");
    let hide = "for name in libfabric libibverbs; do mount --bind /dev/null $(realpath $(cc -print-file-name=$name.so.1)); done";
    (0..2).for_each(|host| drop(cluster.sh(host, hide)));
    let job = cluster.rankwire("run --host h0:2,h1:2").arg(&*PROGRAMS).arg("parting_reply");
    falls_back(job).says("fabric: cannot load libfabric").says("ud: cannot load libibverbs");
    cluster.on(0).arg(rankwire_path()).arg("info").succeeds().prints("cannot load libibverbs");
}
