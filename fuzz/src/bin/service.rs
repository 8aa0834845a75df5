//! Connections between programs: addresses, and the line on which a client registers.

#[path = "../../../runtime/src/connection/endpoint.rs"]
mod endpoint;
#[path = "../../../runtime/src/connection/line.rs"]
mod line;

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use endpoint::Endpoint;
use line::Line;
use rankwire_connect::Records;
use rankwire_connect::port::Stream;
use rankwire_fuzz::{Input, Target};
use rankwire_ptl::Secret;

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "service-address", heap_kib: 256, run: address },
        Target { name: "service-line", heap_kib: 256, run: line },
    ]);
}

fn address(mut input: Input) {
    let scheme = input.pick(&["", "unix:", "unix:@", "tcp:"]);
    let (any_user, secret) = (input.flag(), Some(String::from_utf8_lossy(input.chunk()).into()));
    let address = format!("{scheme}{}", String::from_utf8_lossy(input.0));
    let _ = Endpoint { address, secret, any_user }.parse(Default::default());
}

/// The messages of a meeting.
fn line(mut input: Input) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    let line =
        Line::accepted(Stream { socket: ours.into(), key: Secret::default(), records: Records::default() });
    theirs.set_nonblocking(true).unwrap();
    let records: Vec<_> =
        (0..input.byte() % 16).flat_map(|_| Records::default().wrap(input.chunk())).collect();
    let _ = theirs.write(&[&records, input.0].concat());
    theirs.shutdown(Shutdown::Write).unwrap();
    // A meeting has five rounds, as a rule.
    let _ = (0..5).try_for_each(|_| line.swap(b"ours", true, None).map(drop));
}
