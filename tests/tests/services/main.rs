//! Programs that were started apart: connections, the task layer, and ports in C.

mod admission;
mod connections;
mod hosts;
mod ports;
mod processes;
mod tasks;

use std::time::Duration;

use rankwire::{Builder, Endpoint, World};
use rankwire_tests::Running;

const SECRET: &str = "sixteen letters!";
/// A bound on what should take no time at all.
const LONG: Duration = Duration::from_secs(100);

/// A world of one, as a program with no launcher has.
fn world(transports: &str) -> World {
    if transports.is_empty() { Builder::new() } else { Builder::new().transports(transports) }.init().unwrap()
}

/// An address that no other test has.
fn unix() -> String {
    format!("unix:@rankwire-test-{:x}", fastrand::u64(..))
}

fn with_secret(address: &str) -> Endpoint {
    Endpoint::new(address).secret(SECRET)
}

/// The address in a server's first line.
fn address_of(server: &Running) -> String {
    server.wait_for("listening on ");
    server.wait_for_lines(1)[0].rsplit(' ').next().unwrap().into()
}
