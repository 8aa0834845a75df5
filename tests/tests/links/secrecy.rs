//! What a capture on the network between the hosts shows.

use rankwire_tests::{Cluster, Job, example, wait_until};

use crate::Mix;

const LAST_WORDS: &str = "the-capture-is-complete";

/// Whether a capture of all that passes host 0's `eth0` during `work` holds the marker.
fn shows(cluster: &Cluster, marker: &str, work: impl FnOnce()) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("capture");
    let tcpdump = cluster.on(0).args("tcpdump -i eth0 -Z root -U --immediate-mode -B 65536 -w".split(' '));
    let tcpdump = tcpdump.arg(&file).start();
    tcpdump.wait_for_stderr("listening on");
    work();
    let holds = |text| Job::new("grep").args(["-qaF", text]).arg(&file).finish().code == 0;
    let last = format!("echo {LAST_WORDS} >/dev/udp/{}/9", Cluster::address(0));
    wait_until("the capture has all", || {
        cluster.on(1).args(["bash", "-c", &last]).succeeds();
        holds(LAST_WORDS)
    });
    tcpdump.signal(libc::SIGTERM);
    tcpdump.finish();
    holds(marker)
}

#[test]
#[ignore = "needs root, iproute2 and tcpdump"]
fn a_capture_holds_the_ranks_marker_only_with_encryption_off() {
    let cluster = Cluster::new(2);
    for transport in ["tcp", "udp"] {
        for (option, is_clear) in [("", false), ("--set link.encrypt=false", true)] {
            let work = || drop(Mix::start(&cluster, &format!("--ptl shm,{transport} {option}")).finish());
            assert_eq!(shows(&cluster, "the-ranks-own-marker", work), is_clear, "{transport} {option}");
        }
    }
}

#[test]
#[ignore = "needs root, iproute2 and tcpdump"]
fn ports_and_tasks_are_encrypted_and_refuse_an_end_that_is_not() {
    let cluster = Cluster::new(2);
    // Each end says its host's name on the port.
    cluster.sh(1, "hostname the-clients-host");
    let program = |host, name, port: u16, encrypt: bool| {
        let job = cluster.on(host).env("RANKWIRE_SECRET", "a secret of some length");
        let job = if encrypt { job } else { job.env("RANKWIRE_LINK_ENCRYPT", "false") };
        job.arg(example(name)).arg(format!("tcp:{}:{port}", Cluster::address(0)))
    };
    for (port, encrypt) in [(7000, true), (7001, false)] {
        let server = program(0, "task_server", port, encrypt).start();
        server.wait_for_lines(1);
        let work = || drop(program(1, "task_client", port, encrypt).succeeds().prints("over tcp"));
        assert_eq!(shows(&cluster, "the-clients-host", work), !encrypt);
        program(1, "task_client", port, !encrypt).fails().says(&format!("link.encrypt is {} here", !encrypt));
    }
}
