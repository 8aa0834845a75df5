//! Ports, stray callers, and the limit on descriptors.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rankwire_connect::Records;
use rankwire_ptl::PeerId;
use rankwire_ptl::conformance::{Node, Rig, Setup};
use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use rankwire_ptl_tcp::Tcp;

/// Where a module of a job on one host listens: at one address, on loopback.
pub fn listener(node: &mut Node) -> SocketAddr {
    let [4, 127, 0, 0, 1, low, high] = node.module().address()[..] else { panic!("it is not on loopback") };
    (Ipv4Addr::LOCALHOST, u16::from_le_bytes([low, high])).into()
}

fn call(node: &mut Node, words: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(listener(node)).unwrap();
    stream.write_all(words).unwrap();
    stream
}

fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    !stream.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn failure(rig: &mut Rig, rank: usize) -> String {
    rig.until("the link fails", |rig| !rig[rank].sink.failures.is_empty());
    rig[rank].sink.failures.pop().unwrap().1.to_string()
}

/// Points rank 0 at `listener` when it dials rank 1.
pub fn divert(rig: &mut Rig, listener: &TcpListener) {
    let port = listener.local_addr().unwrap().port().to_le_bytes();
    rig[0].edit_peer(1, |peer| peer.addresses[0].1[5..].copy_from_slice(&port));
}

#[test]
fn junk_silence_and_an_unproved_claim_are_dropped() {
    let mut rig = Rig::new(&Setup::new(Tcp).set_side(0, "connect_timeout", "50ms"), 2);
    let hello = Hello::new(&rig[1].peer(0)).unwrap();
    let forged = [&hello.as_bytes()[..], &[7; 100]].concat();
    let strays =
        [&[b'x'; 500][..], b"", b"GET /", hello.as_bytes(), &forged].map(|words| call(&mut rig[0], words));
    rig.until("all are dropped", |rig| rig[0].counter("strays_dropped") == 5);
    assert!(strays.iter().all(is_closed));
    assert!(rig[0].sink.ups.is_empty());
    rig.link(1, 0);
    rig.exchange(0, 1);
}

#[test]
fn a_flood_of_callers_is_bounded_and_keeps_no_peer_out() {
    let mut rig = Rig::new(&Setup::new(Tcp).set("connect_timeout", "60min"), 2);
    let mut open = Vec::new();
    for calls in 1..=2_000 {
        open.push(call(&mut rig[0], b""));
        if calls % 50 == 0 {
            rig.until("the oldest are dropped", |rig| rig[0].counter("strays_dropped") + 66 >= calls);
            open.retain(|stream| !is_closed(stream));
        }
    }
    assert!(!rig[0].poll(true).pending, "unauthenticated peers are no work that a rank waits for");
    rig.link(1, 0);
    rig.exchange(0, 1);
}

#[test]
fn a_dialler_that_was_too_slow_dials_again() {
    let mut rig = Rig::new(&Setup::new(Tcp).set_side(0, "connect_timeout", "50ms"), 2);
    rig[1].connect(0);
    rig[0].until("the dialler is dropped", |node| node.counter("strays_dropped") == 1);
    rig.until("the link is up", |rig| rig[0].sink.is_up(PeerId(1)) && rig[1].sink.is_up(PeerId(0)));
    rig.exchange(0, 1);
}

#[test]
fn another_program_or_release_at_the_address_is_named() {
    let mut newer = *Hello::anonymous().as_bytes();
    newer[8] = 99;
    for (answer, cause) in [([b'x'; HELLO_LEN], "not rankwire"), (newer, "wire version 99")] {
        let mut rig = Rig::new(&Setup::new(Tcp), 2);
        let other = TcpListener::bind("127.0.0.1:0").unwrap();
        divert(&mut rig, &other);
        rig[0].connect(1);
        let (mut stream, _) = other.accept().unwrap();
        stream.write_all(&answer).unwrap();
        let error = failure(&mut rig, 0);
        assert!(error.contains(cause) && error.contains(&other.local_addr().unwrap().to_string()), "{error}");
    }
}

#[test]
fn a_frame_past_the_limit_fails_the_link() {
    let mut rig = Rig::new(&Setup::new(Tcp), 2);
    let peer = rig[1].peer(0);
    let hello = Hello::new(&peer).unwrap();
    let mut stream = call(&mut rig[0], hello.as_bytes());
    let mut answer = [0; HELLO_LEN + PROOF_LEN];
    stream.set_nonblocking(true).unwrap();
    while !stream.peek(&mut answer).is_ok_and(|len| len == answer.len()) {
        rig[0].poll(true);
    }
    let theirs = Hello::parse(answer.first_chunk().unwrap()).unwrap();
    let (terms, offer) = ([0; 21], Records::default().wrap(&[1, 0]));
    let proof = Challenge::new(&peer, Role::Dialler, &hello, &theirs).unwrap().proof_of(&terms);
    stream.write_all(&[&proof[..], &terms, &offer].concat()).unwrap();
    rig.until("the link is up", |rig| rig[0].sink.is_up(PeerId(1)));
    stream.write_all(&[0xff; 48]).unwrap();
    assert!(failure(&mut rig, 0).contains("a frame of 134217727 bytes"));
}

/// Runs `case` in a process of its own, whose descriptors it may use up.
fn alone(test: &str, case: impl FnOnce()) {
    if std::env::var_os("TCP_TEST_ALONE").is_some() {
        return case();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args([test, "--exact"]).env("TCP_TEST_ALONE", "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
}

#[test]
fn running_out_of_descriptors_says_what_is_needed() {
    alone("listening::running_out_of_descriptors_says_what_is_needed", || {
        let mut rig = Rig::new(&Setup::new(Tcp), 2);
        setrlimit(Resource::RLIMIT_NOFILE, 64, getrlimit(Resource::RLIMIT_NOFILE).unwrap().1).unwrap();
        let mut taken: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
        for cause in ["out of file descriptors (the limit is 64)", "the peer is out of file descriptors"] {
            rig[0].connect(1);
            let error = failure(&mut rig, 0);
            assert!(error.contains(cause) && error.contains("ulimit -Hn"), "{error}");
            taken.pop();
        }
        rig.link(0, 1);
        rig.exchange(0, 1);
    });
}
