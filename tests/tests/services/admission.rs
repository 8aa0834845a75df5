//! Addresses, secrets, socket files, and clients that are not rankwire.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use rankwire::{Endpoint, ErrorKind};
use rankwire_tests::{Job, example};

use crate::{LONG, SECRET, with_secret, world};

#[test]
fn a_bad_address_is_explained() {
    let world = world("");
    for (address, problem) in [
        ("", "is neither"),
        ("localhost:80", "is neither"),
        ("unix:", "has no path"),
        ("tcp:localhost", "has no port"),
        ("tcp::80", "has no host"),
        ("tcp:localhost:65536", "not from 0 to 65535"),
        ("unix:a\0b", "null byte"),
        (&format!("unix:/{}", "x".repeat(107)), "107 bytes"),
        (&"x".repeat(1 << 20), "too long"),
    ] {
        for error in [world.listen(address).unwrap_err(), world.connect(address).unwrap_err()] {
            assert!(
                error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(problem),
                "{error}"
            );
        }
    }
}

#[test]
fn tcp_needs_a_secret_of_sixteen_characters() {
    let server =
        |secret| Job::new(example("task_server")).arg("tcp:127.0.0.1:0").env("RANKWIRE_SECRET", secret);
    server("").fails().says("needs a secret; set RANKWIRE_SECRET");
    server("fifteen léttérs").fails().says("only 15 characters");
}

#[test]
fn a_wrong_secret_is_refused_and_a_line_end_is_not_part_of_one() {
    let (server, client) = (world(""), world(""));
    let listener = server.listen(with_secret("tcp:localhost:0")).unwrap();
    let connect = |secret: &str| client.connect(Endpoint::new(listener.address()).secret(secret));
    let error = connect("sixteen letters?").unwrap_err();
    assert!(error.to_string().contains("does not have the same secret"), "{error}");
    connect(&format!("\u{feff}{SECRET}\r\n")).unwrap().send(0, 0, &1_u8).unwrap();
    assert_eq!(listener.accept().unwrap().recv_vec::<u8>(0, 0).unwrap().0, [1]);
}

#[test]
fn silent_and_junk_clients_hold_up_no_other() {
    let (server, client) = (world(""), world(""));
    let listener = server.listen(with_secret("tcp:127.0.0.1:0")).unwrap();
    let dial = |index: usize| {
        let mut stream = TcpStream::connect(&listener.address()["tcp:".len()..]).unwrap();
        // The server may have hung up already.
        let _ = stream.write_all([&b""[..], b"rank", &[0xff; 200]][index % 3]);
        stream
    };
    // More than the server keeps.
    let _unauthenticated: Vec<_> = (0..450).map(dial).collect();
    client.connect(with_secret(listener.address())).unwrap().send(0, 0, &1_u8).unwrap();
    assert_eq!(listener.accept_timeout(LONG).unwrap().recv_vec::<u8>(0, 0).unwrap().0, [1]);
}

#[test]
fn a_server_of_another_kind_is_an_error() {
    let (client, other) = (world(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = with_secret(&format!("tcp:{}", other.local_addr().unwrap()));
    let talker = std::thread::spawn(move || {
        let mut stream = other.accept().unwrap().0;
        stream.write_all(&[b'x'; 100]).unwrap();
        (stream, other)
    });
    let error = client.connect(endpoint.clone()).unwrap_err();
    assert!(error.to_string().contains("is not rankwire"), "{error}");
    let _now_silent = talker.join().unwrap();
    let error = client.connect_timeout(endpoint, Duration::from_millis(20)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
}

#[test]
fn only_a_stale_socket_file_is_replaced() {
    let (world, folder) = (world(""), tempfile::tempdir().unwrap());
    let path = folder.path().join("a socket");
    let address = format!("unix:{}", path.display());
    fs::write(&path, "precious").unwrap();
    assert!(world.listen(&address).unwrap_err().to_string().contains("not a socket"));
    assert_eq!(fs::read(&path).unwrap(), b"precious");
    fs::remove_file(&path).unwrap();

    drop(UnixListener::bind(&path).unwrap());
    // A child that another test is starting holds a copy of that socket until it execs.
    rankwire_tests::wait_until("the socket is stale", || {
        std::os::unix::net::UnixStream::connect(&path).is_err()
    });
    let listener = world.listen(&address).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(world.listen(&address).unwrap_err().to_string().contains("another server listens"));
    world.connect(&address).unwrap();
    drop(listener);
    assert!(!path.exists());
}

#[test]
#[ignore = "needs root"]
fn another_user_needs_leave_and_the_secret() {
    let client = rankwire_tests::rank_program(|| {
        // SAFETY: it takes no pointer.
        assert_eq!(unsafe { libc::setuid(65534) }, 0);
        let (world, address) = (world(""), |name| std::env::var(name).unwrap());
        let error = world.connect(address("PRIVATE")).unwrap_err();
        assert!(error.to_string().contains("runs as user 0"), "{error}");
        // This client does not mind who the server is, so it is the server that refuses.
        let error = world.connect(with_secret(&address("PRIVATE")).any_user()).unwrap_err();
        assert!(error.to_string().contains("hung up"), "{error}");
        world.connect(with_secret(&address("SHARED")).any_user()).unwrap().send(0, 0, &1_u8).unwrap();
        world.finalize().unwrap();
    });
    let server = world("");
    let private = server.listen(crate::unix()).unwrap();
    let shared = server.listen(with_secret(&crate::unix()).any_user()).unwrap();
    Job::new(&client[0])
        .args(&client[1..])
        .env("PRIVATE", private.address())
        .env("SHARED", shared.address())
        .succeeds();
    assert_eq!(shared.accept().unwrap().recv_vec::<u8>(0, 0).unwrap().0, [1]);
}
