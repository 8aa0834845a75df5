//! Callers that are no part of the job.

use std::io::Write;
use std::net::TcpStream;

use rankwire_tests::{Cluster, rank_program, wait_until};

use crate::{sent, traffic};

#[test]
#[ignore = "needs root, for network namespaces"]
fn thousands_of_stray_callers_leave_a_job_running() {
    let callers = rank_program(|| {
        // In waves, to stay within the usual limit on descriptors.
        for _ in 0..4 {
            let mut wave: Vec<_> = (0..750).map(|_| TcpStream::connect("10.77.0.2:4100").unwrap()).collect();
            // It may already have been dropped.
            wave.iter_mut().step_by(2).for_each(|stream| drop(stream.write_all(&[b'x'; 200])));
        }
    });
    let cluster = Cluster::new(2);
    let job = traffic(&cluster, "--host h0,h1 --set tcp.port_range=4100", "endless 64").start();
    let receiver = job.wait_for_lines(1).remove(0);
    let descriptors = || std::fs::read_dir(format!("/proc/{receiver}/fd")).unwrap().count();
    let usual = descriptors();
    cluster.on(0).args(callers).succeeds();
    wait_until("the callers are dropped", || descriptors() <= usual);
    let before = sent(&cluster, 0, "eth0");
    wait_until("the transfer goes on", || sent(&cluster, 0, "eth0") > before + (4 << 20));
    assert_eq!(job.stderr(), "");
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_job_on_one_host_listens_on_loopback_only() {
    let cluster = Cluster::new(1);
    let job = traffic(&cluster, "--host h0:2 --ptl tcp", "endless 1").start();
    job.wait_for_lines(1);
    let listeners = cluster.sh(0, "ss -Hltn").stdout;
    assert_eq!(
        listeners.lines().map(|line| line.contains(" 127.0.0.1:")).collect::<Vec<_>>(),
        [true; 2],
        "{listeners}"
    );
}
