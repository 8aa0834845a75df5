//! The Rust interface, in jobs of threads and of processes.

mod blocking;
mod collectives;
mod floods;
mod futures;
mod local;
mod neighbors;
mod nonblocking;
mod processes;
mod requests;
mod scopes;
mod settings;
mod timestamps;
mod values;
mod views;
mod windows;

use std::fmt::Debug;
use std::time::Duration;

use rankwire::{Builder, ErrorKind, Result, World};

/// Past every eager limit, in elements of 8 bytes.
const LONG: usize = 270_000;
/// A wait that is meant to run out.
const BRIEF: Duration = Duration::from_millis(5);

/// Runs `program` in a local job on shared memory, and again on TCP.
#[track_caller]
fn on_each_transport(size: usize, program: impl Fn(&World) -> Result<()> + Sync) {
    for transport in ["shm", "tcp"] {
        if let Err(error) = Builder::new().transports(transport).run_local(size, &program) {
            panic!("on {transport}: {error}");
        }
    }
}

fn numbers(len: usize) -> Vec<u64> {
    (1..=len as u64).collect()
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, text: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(text), "{error}");
}
