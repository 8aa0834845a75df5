use std::path::PathBuf;
use std::time::Duration;

use rankwire::ErrorKind;
use rankwire_tests::{Job, compile_c_file, run};

use crate::{SECRET, address_of, world};

pub fn program() -> PathBuf {
    compile_c_file("tests/tests/services/ports.c")
}

#[test]
fn jobs_of_any_size_connect() {
    let program = program();
    for (transport, address) in [("shm", None), ("tcp", Some("tcp:127.0.0.1:0"))] {
        let job = |job: Job| {
            job.env("RANKWIRE_PTL", transport).env("RANKWIRE_SECRET", address.map_or("", |_| SECRET))
        };
        let server = job(run("-n 3")).arg(&program).arg("accept").args(address).start();
        let port = address_of(&server);
        job(run("-n 2")).arg(&program).args(["connect", &port]).succeeds().prints("2 met 3");
        job(Job::new(&program)).args(["connect", &port]).succeeds().prints("1 met 3");
        server.finish().has_code(0).prints("3 met 2\n3 met 1");
    }
}

#[test]
fn a_client_that_cannot_be_linked_is_passed_over() {
    let program = program();
    let server = run("-n 2").arg(&program).arg("accept").env("RANKWIRE_SECRET", "").start();
    let port = address_of(&server);
    let failed = world("udp").connect_timeout(&port, Duration::from_secs(100)).unwrap_err();
    assert_eq!(failed.kind(), ErrorKind::PeerLost, "{failed}");
    (0..2).for_each(|_| _ = Job::new(&program).args(["connect", &port]).succeeds());
    server.finish().has_code(0);
}

#[test]
fn an_error_at_the_root_reaches_every_rank() {
    run("-n 3").arg(program()).arg("errors").env("RANKWIRE_SECRET", "").succeeds();
}
