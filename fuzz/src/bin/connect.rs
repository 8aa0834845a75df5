//! What every connection starts with: a peer's addresses, the handshake, and the records and datagrams under its keys.

#[path = "../../../connect/src/datagrams.rs"]
mod datagrams;
#[path = "../../../connect/src/failure.rs"]
mod failure;
#[path = "../../../connect/src/greeting.rs"]
mod greeting;
#[path = "../../../connect/src/noise.rs"]
mod noise;
#[path = "../../../connect/src/options.rs"]
mod options;
#[path = "../../../connect/src/records.rs"]
mod records;
#[path = "../../../connect/src/socket.rs"]
mod socket;
#[path = "../../../connect/src/terms.rs"]
mod terms;

use std::cell::RefCell;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use datagrams::Datagrams;
use greeting::{Greeting, Stage, Word};
use options::{Options, Purpose};
use rankwire_fuzz::{Counterpart, Input, Pair, Target};
use rankwire_ptl::Site;
use rankwire_ptl::handshake::Role;
use records::Records;

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "connect-greeting", heap_kib: 64, run: greeting },
        Target { name: "connect-address", heap_kib: 256, run: address },
        Target { name: "connect-claim", heap_kib: 256, run: claim },
        Target { name: "connect-sealed", heap_kib: 256, run: sealed },
    ]);
}

fn greeting(mut input: Input) {
    let (rank, role) = (input.pick(&[0, 1]), input.pick(&[Role::Dialler, Role::Acceptor]));
    let timeout = Duration::from_secs(30);
    let mut options = Options::new(&Site::new(Arc::new(Pair(rank)), 2), timeout, timeout);
    options.purpose = input.pick(&[Purpose::Link, Purpose::Port { same_user: false }]);
    options.policy = input.flag().then(Default::default);
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).and(theirs.set_nonblocking(true)).unwrap();
    let mut counterpart = Counterpart::new(theirs, role, rank);
    counterpart.terms = std::array::from_fn(|_| input.number() as u8);
    let mut greeting = match role {
        Role::Dialler => Greeting::accepted(ours.into(), None, &options),
        Role::Acceptor => {
            Greeting::dialled(ours.into(), None, (&Pair(rank).other(), 0, None), &options).unwrap()
        }
    };
    while counterpart.speak(&mut input) && greeting.advance(&options).is_ok() {
        let believed = !matches!(
            greeting.stage,
            Stage::Connecting(_) | Stage::Dialled(_) | Stage::Refused | Stage::Accepted | Stage::Proving(_)
        );
        let is_exposed = options.policy.is_some() && greeting.theirs.is_exposed;
        assert!(
            !(is_exposed && matches!(greeting.stage, Stage::Proved | Stage::Candidate | Stage::Agreed))
                || greeting.records.is_encrypted()
        );
        assert!(counterpart.proved || !believed);
        if matches!(greeting.stage, Stage::Candidate) && greeting.say(Word::Offer, &options).is_ok() {
            greeting.stage = Stage::Offered;
        }
    }
}

/// A connector, and a dialler that knows the secret and says any terms.
fn claim(mut input: Input) {
    let (mut connector, mut counterpart) = Pair(0).dialled();
    counterpart.terms = std::array::from_fn(|_| input.number() as u8);
    while counterpart.speak(&mut input) {
        connector.poll();
        while let Some(event) = connector.next_event() {
            assert!(counterpart.proved && !matches!(event, rankwire_connect::Event::Again(..)));
        }
    }
}

/// True records and datagrams, as they are, changed, or again. Only a true one opens, and only once.
fn sealed(mut input: Input) {
    thread_local! {
        // An exchange of keys would take most of the time.
        static ENDS: RefCell<[(Datagrams, Records); 2]> =
            RefCell::new(noise::pair().unwrap().map(Records::new).map(|it| (Datagrams::beside(&it).unwrap(), it)));
    }
    ENDS.with_borrow_mut(|[sender, receiver]| {
        while let Some(step) = input.step(2) {
            let content = input.chunk();
            let mut sealed = vec![0; content.len() + Datagrams::OVERHEAD];
            if step == 0 {
                sender.0.seal(content, &mut sealed)
            } else {
                sealed = sender.1.wrap(content)
            }
            let mut open = |bytes: &[u8]| match step {
                0 => receiver.0.open(bytes, &mut [0; 1024]).map(<[u8]>::to_vec),
                _ => receiver.1.unwrap(bytes.get(..Records::length(bytes).ok()?)?).ok(),
            };
            let mut changed = sealed.clone();
            changed
                .iter_mut()
                .skip(input.byte().into())
                .zip(input.chunk())
                .for_each(|(byte, mask)| *byte ^= mask);
            changed.truncate(changed.len().saturating_sub(input.number() as usize));
            assert!(changed == sealed || open(&changed).is_none());
            assert_eq!((open(&sealed).as_deref(), open(&sealed)), (Some(content), None));
        }
    });
}

/// With one rail, a plan asks the kernel nothing. None is dialled.
fn address(mut input: Input) {
    let published: Vec<_> = (0..input.byte() % 4).map(|_| input.chunk().to_vec()).collect();
    let _ = Pair(0).host().plan(0, published.iter().map(Vec::as_slice), input.flag());
}
