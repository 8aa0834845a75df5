//! What every connection starts with: a peer's addresses, and the handshake.

#[path = "../../../connect/src/failure.rs"]
mod failure;
#[path = "../../../connect/src/greeting.rs"]
mod greeting;
#[path = "../../../connect/src/options.rs"]
mod options;
#[path = "../../../connect/src/socket.rs"]
mod socket;

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use greeting::{Greeting, Stage, Word};
use options::{Options, Purpose};
use rankwire_fuzz::{Counterpart, Input, Pair, Target};
use rankwire_ptl::Site;
use rankwire_ptl::handshake::Role;

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "connect-greeting", heap_kib: 64, run: greeting },
        Target { name: "connect-address", heap_kib: 256, run: address },
    ]);
}

fn greeting(mut input: Input) {
    let (rank, role) = (input.pick(&[0, 1]), input.pick(&[Role::Dialler, Role::Acceptor]));
    let timeout = Duration::from_secs(30);
    let mut options = Options::new(&Site::new(Arc::new(Pair(rank)), 2), timeout, timeout);
    options.purpose = input.pick(&[Purpose::Link, Purpose::Port { same_user: false }]);
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).and(theirs.set_nonblocking(true)).unwrap();
    let mut counterpart = Counterpart::new(theirs, role, rank);
    let mut greeting = match role {
        Role::Dialler => Greeting::accepted(ours.into(), None, &options),
        Role::Acceptor => Greeting::dialled(ours.into(), None, (&Pair(rank).other(), 0), &options).unwrap(),
    };
    while counterpart.speak(&mut input) && greeting.advance(&options).is_ok() {
        let believed = matches!(greeting.stage, Stage::Proved | Stage::Candidate | Stage::Agreed);
        assert!(counterpart.proved || !believed);
        if matches!(greeting.stage, Stage::Candidate) && greeting.say(Word::Offer, &options).is_ok() {
            greeting.stage = Stage::Offered;
        }
    }
}

/// With one rail, a plan asks the kernel nothing. None is dialled.
fn address(mut input: Input) {
    let published: Vec<_> = (0..input.byte() % 4).map(|_| input.chunk().to_vec()).collect();
    let _ = Pair(0).host().plan(0, published.iter().map(Vec::as_slice), input.flag());
}
