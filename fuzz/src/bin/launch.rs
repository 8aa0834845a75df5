//! What starts a job: hostfiles, PMI lines, addresses and control messages.

// What `failure` needs of the runtime is an error type.
extern crate self as rankwire_runtime;

#[path = "../../../p2p/src/address.rs"]
mod address;
#[path = "../../../launcher/src/placement/batch.rs"]
mod batch;
#[path = "../../../launcher/src/placement/binding.rs"]
mod binding;
#[path = "../../../bootstrap/src/environment.rs"]
mod environment;
mod error {
    pub use rankwire_bootstrap::Error;
}
#[path = "../../../launcher/src/failure.rs"]
mod failure;
#[path = "../../../launcher/src/placement/hostfile.rs"]
mod hostfile;
#[path = "../../../launcher/src/placement/hosts.rs"]
mod hosts;
#[path = "../../../launcher/src/placement/limits.rs"]
mod limits;
#[path = "../../../launcher/src/placement/machine.rs"]
mod machine;
mod placement {
    pub use crate::binding::Binding;
}
#[path = "../../../bootstrap/src/pmi/mod.rs"]
#[allow(unused_imports)]
mod pmi;
#[path = "../../../launcher/src/agent/pmi.rs"]
mod pmi_server;
#[path = "../../../launcher/src/placement/policy.rs"]
mod policy;
#[path = "../../../launcher/src/protocol.rs"]
mod protocol;
#[path = "../../../launcher/src/placement/ranges.rs"]
mod ranges;
#[path = "../../../launcher/src/text_file.rs"]
mod text_file;

use std::io::Write;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use limits::MAX_HOSTS;
use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use rankwire_bootstrap::{Error, FromRank, Identity, ToRank, frame};
use rankwire_fuzz::{Input, Target};

fn main() {
    rankwire_fuzz::main(&[
        // A short range may name the most hosts that a job can have.
        Target { name: "hostfile", heap_kib: 128 << 10, run: hostfile },
        Target { name: "pmi-requests", heap_kib: 256, run: pmi_requests },
        Target { name: "pmi-replies", heap_kib: 4096, run: pmi_replies },
        // Serde sets aside up to 1 MiB for each level of a sequence.
        Target { name: "addresses", heap_kib: 4096, run: addresses },
        Target { name: "control", heap_kib: 4096, run: control },
    ]);
}

/// A line's first word is read as `--host` and Slurm's node lists are.
fn hostfile(input: Input) {
    check_hosts(hostfile::parse(input.0, hostfile::parse_line).unwrap_or_default());
    check_hosts(hostfile::parse(input.0, batch::parse_grid_engine).unwrap_or_default());
    check_hosts(batch::parse_lsf(&String::from_utf8_lossy(input.0)).unwrap_or_default());
}

fn check_hosts(hosts: Vec<hosts::Host>) {
    assert!(hosts.len() <= MAX_HOSTS);
    for host in hosts {
        let destination = host.destination();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-@:%".contains(c);
        assert!(destination.chars().all(is_plain) && !destination.starts_with('-'), "{destination:?}");
        assert!(host.slots > 0 && host.max_slots.is_none_or(|most| most >= host.slots));
    }
}

fn pmi_requests(input: Input) {
    let mut server = pmi_server::Server::new(&protocol::Assignment {
        identity: Identity { id: 0, secret: [0; 32] },
        world: 0..2,
        slots: 2,
        host: "a".into(),
        remote: false,
        host_timeout: protocol::HOST_TIMEOUT,
        ranks: Vec::new(),
        programs: Vec::new(),
        environment: Vec::new(),
        grace: Default::default(),
        hardware: Default::default(),
        swap: false,
        own_sessions: false,
    });
    let mut session = pmi_server::Session { appnum: 0, active: false };
    for line in String::from_utf8_lossy(input.0).lines() {
        match server.handle(&mut session, rankwire_bootstrap::pmi::Line(line)) {
            pmi_server::Action::Reply(reply) => assert_eq!(reply.find('\n'), Some(reply.len() - 1)),
            _ => {
                let fresh = server.take_fresh();
                server.publish(fresh);
            }
        }
    }
}

fn pmi_replies(mut input: Input) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    if input.flag() {
        theirs.write_all(b"cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=a\n").unwrap();
    }
    let asks_appnum = input.flag();
    theirs.write_all(input.0).and(theirs.shutdown(Shutdown::Write)).unwrap();
    fcntl(&ours, F_SETFD(FdFlag::empty())).unwrap();
    let socket = environment::Socket::claim(&ours.as_raw_fd().to_string()).unwrap();
    // Nobody reads the requests, so a full socket has to be an error.
    ours.set_nonblocking(true).unwrap();
    if let Ok(client) = pmi::Client::open(socket) {
        let _ = asks_appnum.then(|| client.appnum());
        let _ = (client.get::<Vec<u8>>("address"), client.get::<Identity>("identity"), client.barrier());
    }
}

fn addresses(input: Input) {
    if let Ok(address) = address::Address::decode(input.0) {
        assert_eq!(address::Address::decode(&address.encode()).unwrap().encode(), address.encode());
    }
}

fn control(mut input: Input) {
    let readers =
        [takes::<ToRank>, takes::<FromRank>, takes::<protocol::ToAgent>, takes::<protocol::FromAgent>];
    let (take, mut decoder) = (input.pick(&readers), frame::Decoder::default());
    while let Some(step) = input.step(2) {
        let bytes = input.chunk();
        if step == 0 {
            decoder.feed(&(bytes.len() as u32).to_le_bytes());
        }
        decoder.feed(bytes);
        while let Ok(true) = take(&mut decoder) {}
    }
}

fn takes<T: serde::de::DeserializeOwned>(decoder: &mut frame::Decoder) -> Result<bool, Error> {
    Ok(decoder.take::<T>()?.is_some())
}
