//! Connections between programs: addresses, and the line on which a client registers.

#[path = "../../../runtime/src/connection/endpoint.rs"]
mod endpoint;
#[path = "../../../runtime/src/error.rs"]
mod error;
#[path = "../../../runtime/src/connection/line.rs"]
mod line;
#[path = "../../../runtime/src/connection/socket.rs"]
mod socket;
#[path = "../../../runtime/src/connection/stranger.rs"]
mod stranger;

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use endpoint::{Endpoint, Terms};
use error::{Error, ErrorKind};
use line::Line;
use rankwire_fuzz::{Counterpart, Input, Target};
use rankwire_ptl::Secret;
use rankwire_ptl::handshake::Role;
use stranger::Stranger;

/// An error may carry one, but none of these does.
type Completion = ();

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
    let _ = Endpoint { address, secret, any_user }.parse();
}

/// A client's hello and proof, and then the messages of a meeting.
fn line(mut input: Input) {
    let terms = Terms { key: Secret([7; 32]), same_user: false };
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).and(theirs.set_nonblocking(true)).unwrap();
    let mut stranger = Stranger::new(ours.into());
    let mut client = Counterpart::towards(&theirs, Role::Dialler, Arc::new(line::hello(&terms).unwrap().0));
    let challenge = loop {
        match client.speak(&mut input).then(|| stranger.hear(&terms)) {
            Some(Ok(None)) => {}
            Some(Ok(Some(challenge))) => break challenge,
            _ => return,
        }
    };
    assert!(client.proved);
    let line = Line::accepted(stranger.socket, &challenge).unwrap();
    let _ =
        line::write_all(&socket2::SockRef::from(&theirs), &[&input.number().to_le_bytes(), input.0].concat());
    theirs.shutdown(Shutdown::Write).unwrap();
    // A meeting has three rounds.
    let _ = (0..3).try_for_each(|_| line.swap(b"ours", true, None).map(drop));
}
