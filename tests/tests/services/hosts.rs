//! Programs on different hosts, which are network namespaces.

use rankwire_tests::{Cluster, Job, example};

use crate::{SECRET, address_of, ports};

fn keyed(job: Job) -> Job {
    job.env("RANKWIRE_SECRET", SECRET)
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_server_reaches_out_only_for_a_client_on_another_host() {
    let cluster = Cluster::new(2);
    let listen = format!("tcp:{}:7000", Cluster::address(0));
    let server = keyed(cluster.on(0)).arg(example("task_server")).arg(listen).start();
    let client =
        |host| keyed(cluster.on(host)).arg(example("task_client")).arg(address_of(&server)).succeeds();
    client(0).prints("over shm");
    let outward = cluster.sh(0, "ss -Hltn not src 127.0.0.1");
    assert_eq!(outward.sorted_lines().len(), 1, "{outward}");
    client(1).prints("over tcp");
    client(0).prints("over shm");
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_job_on_one_host_accepts_jobs_on_others() {
    let (cluster, program) = (Cluster::new(2), ports::program());
    for transports in ["shm,tcp", "tcp", "udp"] {
        let job =
            |hosts| keyed(cluster.rankwire(&format!("run --ptl {transports} --host {hosts}"))).arg(&program);
        let server = job("h0:2").arg("accept").arg(format!("tcp:{}:0", Cluster::address(0))).start();
        let port = address_of(&server);
        job("h1:2").args(["connect", &port]).succeeds();
        job("h0,h1:2").args(["connect", &port]).succeeds();
        server.finish().has_code(0).prints("2 met 2\n2 met 3");
    }
}
