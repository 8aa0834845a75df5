//! Servers and clients that are processes of their own, and may die.

use std::fs;

use rankwire::task::Client;
use rankwire::{Any, ErrorKind};
use rankwire_tests::{Job, Running, example, rank_program, wait_until};

use crate::{LONG, SECRET, address_of, unix, world};

fn program(name: &str, transport: &str, address: &str) -> Job {
    Job::new(example(name)).arg(address).env("RANKWIRE_PTL", transport).env("RANKWIRE_SECRET", SECRET)
}

#[test]
fn the_examples_pass_on_each_transport_and_kind_of_address() {
    let folder = tempfile::tempdir().unwrap();
    // Each server is killed, so the next one finds a stale file.
    let file = format!("unix:{}/tasks", folder.path().display());
    for transport in ["shm", "tcp"] {
        for address in [&file, "tcp:127.0.0.1:0"] {
            let server = program("task_server", transport, address).start();
            program("task_client", transport, &address_of(&server))
                .succeeds()
                .prints(&format!("over {transport}"));
        }
    }
}

#[test]
fn a_dead_server_is_an_error() {
    for transport in ["shm", "tcp"] {
        let (server, world) = (program("task_server", transport, &unix()).start(), world(transport));
        let client = Client::new(world.connect(address_of(&server)).unwrap()).unwrap();
        let endless = client.submit(1, 0, &(0, u32::MAX)).unwrap();
        drop(server);
        let error = client.wait_timeout::<usize>(endless, LONG).unwrap_err();
        assert!(error.kind() == ErrorKind::PeerLost && error.to_string().contains("the server"), "{error}");
        assert_eq!(client.call::<u64>(2, 0, &(1, 1)).unwrap_err().kind(), ErrorKind::PeerLost);
        world.finalize().unwrap();
    }
}

#[test]
fn a_client_that_stops_or_dies_harms_no_other() {
    let victim = rank_program(|| {
        let world = world("");
        let client = Client::new(world.connect(std::env::var("ADDRESS").unwrap()).unwrap()).unwrap();
        (0..8).for_each(|_| _ = client.submit(3, 9, &vec![u32::MAX; 50_000]).unwrap());
        println!("submitted");
        std::thread::sleep(LONG);
    });
    for transport in ["shm", "tcp"] {
        let server = program("task_server", transport, &unix()).start();
        let address = address_of(&server);
        let victim = Job::new(&victim[0]).args(&victim[1..]).env("ADDRESS", &address).start();
        victim.wait_for("submitted");
        victim.signal(libc::SIGSTOP);
        program("task_client", transport, &address).succeeds();
        drop(victim);
        program("task_client", transport, &address).succeeds();
    }
}

#[test]
fn a_peer_that_dies_before_it_speaks_is_lost() {
    let client = rank_program(|| {
        let world = world("");
        let _connection = world.connect(std::env::var("ADDRESS").unwrap()).unwrap();
        std::thread::sleep(LONG);
    });
    for transport in ["shm", "tcp"] {
        let server = world(transport);
        let listener = server.listen(unix()).unwrap();
        let client = Job::new(&client[0]).args(&client[1..]).env("ADDRESS", listener.address()).start();
        let connection = listener.accept_timeout(LONG).unwrap();
        drop(client);
        assert_eq!(connection.with_timeout(LONG).probe(Any, Any).unwrap_err().kind(), ErrorKind::PeerLost);
    }
}

fn count(server: &Running, folder: &str) -> usize {
    fs::read_dir(format!("/proc/{}/{folder}", server.pid())).unwrap().count()
}

/// Its private and its shared memory, in KiB.
fn memory(server: &Running) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let lines = status.lines().filter(|line| line.starts_with("RssAnon") || line.starts_with("RssShmem"));
    lines.map(|line| line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()).sum()
}

/// How much memory `cycles` of connect, call and close add to a warm server. They add no descriptor.
fn growth(transport: &str, cycles: usize) -> usize {
    const CLIENTS: usize = 4;
    let server = program("task_server", transport, &unix()).limit(10 * LONG).start();
    let address = address_of(&server);
    let descriptors = count(&server, "fd");
    let visit = |cycles| {
        let world = world(transport);
        for _ in 0..cycles {
            let client = Client::new(world.connect(&address).unwrap()).unwrap();
            assert_eq!(client.call::<u64>(2, 0, &(6, 3)).unwrap(), 2);
        }
        world.finalize().unwrap();
    };
    let run = |cycles: usize| {
        std::thread::scope(|threads| {
            (0..CLIENTS).for_each(|_| _ = threads.spawn(|| visit(cycles / CLIENTS)))
        });
        wait_until("the server has no more descriptors than at first", || {
            count(&server, "fd") <= descriptors
        });
        memory(&server)
    };
    let (warm, after) = (run(cycles / 5), run(cycles));
    println!("{transport}: {warm} KiB, and {after} KiB after {cycles} more cycles");
    after.saturating_sub(warm)
}

#[test]
fn closed_connections_leave_no_descriptor_or_segment() {
    for transport in ["shm", "tcp"] {
        assert!(growth(transport, 100) < 2048);
    }
}

#[test]
#[ignore = "needs a minute"]
fn ten_thousand_cycles_leave_the_server_flat() {
    std::thread::scope(|threads| {
        for transport in ["shm", "tcp"] {
            // That is less than 32 bytes for each, the least that an allocation takes.
            threads.spawn(move || assert!(growth(transport, 10_000) < 300));
        }
    });
}
