use std::thread;
use std::time::Duration;

use rankwire::{Any, Builder, Connection, ErrorKind};

use crate::{LONG, unix, with_secret, world};

fn echo(connection: &Connection) -> rankwire::Error {
    loop {
        let echoed = connection
            .recv_vec::<u8>(Any, Any)
            .and_then(|(bytes, status)| connection.send(0, status.tag(), &bytes));
        if let Err(error) = echoed {
            return error;
        }
    }
}

fn check_echo(connection: &Connection, len: usize) {
    let bytes: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(len).collect();
    connection.send(0, 5, &bytes).unwrap();
    assert!(connection.with_timeout(LONG).recv_vec::<u8>(0, 5).unwrap().0 == bytes);
}

#[test]
fn messages_take_the_best_transport_that_both_have() {
    for (ours, theirs, best) in
        [("", "", "shm"), ("tcp", "", "tcp"), ("", "tcp", "tcp"), ("udp", "udp", "udp")]
    {
        for address in [&unix(), "tcp:127.0.0.1:0"] {
            let (server, client) = (world(ours), world(theirs));
            let listener = server.listen(with_secret(address)).unwrap();
            let connection = client.connect(with_secret(listener.address())).unwrap();
            assert_eq!((connection.transport(), connection.size()), (Some(best), 1));
            assert_eq!(connection.broadcast(0, &mut 0_u8).unwrap_err().kind(), ErrorKind::InvalidArgument);
            let serving = thread::spawn(move || echo(&listener.accept().unwrap()));
            [0, 1, 70_000, 1 << 20].into_iter().for_each(|len| check_echo(&connection, len));
            connection.close().unwrap();
            assert_eq!(serving.join().unwrap().kind(), ErrorKind::Closed);
            server.finalize().and(client.finalize()).unwrap();
        }
    }
}

#[test]
fn programs_with_no_transport_in_common_are_told() {
    let (server, client) = (world("shm"), world("tcp"));
    let listener = server.listen(unix()).unwrap();
    let error = client.connect(listener.address()).unwrap_err();
    assert!(error.to_string().contains("no transport links the two programs"), "{error}");
    world("").connect(listener.address()).unwrap();
}

#[test]
fn what_was_sent_before_a_drop_arrives() {
    for transport in ["shm", "tcp"] {
        let (server, client) = (world(transport), world(transport));
        let listener = server.listen(unix()).unwrap();
        let connection = client.connect(listener.address()).unwrap();
        connection.send(0, 1, &7_u8).unwrap();
        drop(connection.isend(0, 2, vec![9_u8; 1 << 20]).unwrap());
        drop(connection);
        let accepted = listener.accept().unwrap();
        assert_eq!(accepted.recv_vec::<u8>(0, 1).unwrap().0, [7]);
        assert!(accepted.recv_vec::<u8>(0, 2).unwrap().0 == vec![9; 1 << 20]);
        assert_eq!(accepted.recv_vec::<u8>(Any, Any).unwrap_err().kind(), ErrorKind::Closed);
    }
}

#[test]
fn a_handle_that_outlives_its_connection_reaches_no_later_peer() {
    let (server, client) = (world(""), world(""));
    let listener = server.listen(unix()).unwrap();
    let first = client.connect(listener.address()).unwrap();
    let stale = first.clone();
    first.close().unwrap();
    let _second = client.connect(listener.address()).unwrap();
    assert_eq!(stale.send(0, 0, &1_u8).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn peers_come_and_go_while_others_talk() {
    for transport in ["shm", "tcp"] {
        let (server, client) = (world(transport), world(transport));
        let listener = server.listen(unix()).unwrap();
        thread::scope(|threads| {
            threads.spawn(|| {
                while let Ok(connection) = listener.accept() {
                    threads.spawn(move || assert_eq!(echo(&connection).kind(), ErrorKind::Closed));
                }
            });
            let visit =
                || (0..10).for_each(|_| check_echo(&client.connect(listener.address()).unwrap(), 100));
            let visitors: Vec<_> = (0..4).map(|_| threads.spawn(visit)).collect();
            let steady = client.connect(listener.address()).unwrap();
            while !visitors.iter().all(|visitor| visitor.is_finished()) {
                check_echo(&steady, 100_000);
            }
            listener.close();
        });
    }
}

#[test]
fn ranks_of_a_job_connect_and_stay_in_their_job() {
    let address = unix();
    let job = Builder::new().run_local(3, |world| {
        let listener = (world.rank() == 0).then(|| world.listen(&address)).transpose()?;
        world.barrier()?;
        // Rank 0 is its own client too.
        let connection = world.connect(&address)?;
        connection.send(0, 0, &world.rank())?;
        let mut heard = Vec::new();
        for listener in listener.iter().cycle().take(3) {
            heard.extend(listener.accept()?.recv_vec::<usize>(0, 0)?.0);
        }
        heard.sort_unstable();
        world.barrier().map(|()| heard)
    });
    assert_eq!(job.unwrap()[0], [0, 1, 2]);
}

#[test]
fn a_rank_that_is_its_own_client_hears_the_other_end() {
    let world = world("");
    let listener = world.listen(unix()).unwrap();
    let client = world.connect(listener.address()).unwrap();
    let server = listener.accept().unwrap();
    client.send(0, 0, &1_u8).unwrap();
    server.send(0, 0, &2_u8).unwrap();
    assert_eq!(client.recv_vec::<u8>(0, 0).unwrap().0, [2]);
    assert_eq!(server.recv_vec::<u8>(0, 0).unwrap().0, [1]);
}

#[tokio::test]
async fn an_accept_that_gives_up_loses_no_client() {
    let (server, client, moment) = (world(""), world(""), Duration::from_millis(5));
    let listener = server.listen(unix()).unwrap();
    assert_eq!(listener.accept_timeout(moment).unwrap_err().kind(), ErrorKind::TimedOut);
    let mut abandoned = Box::pin(listener.accept_async());
    assert!(tokio::time::timeout(moment, &mut abandoned).await.is_err());
    let _connection = client.connect(listener.address()).unwrap();
    drop(abandoned);
    tokio::time::timeout(LONG, listener.accept_async()).await.unwrap().unwrap();
}

#[test]
fn closing_a_listener_releases_every_accept() {
    let server = world("");
    let listener = server.listen(unix()).unwrap();
    thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::Closed));
        }
        listener.close();
    });
    assert_eq!(server.connect(listener.address()).unwrap_err().kind(), ErrorKind::PeerLost);
}

#[test]
fn both_ends_know_that_they_share_a_host() {
    let (server, client) = (world(""), world(""));
    let listener = server.listen(with_secret(&unix())).unwrap();
    let connection = client.connect(with_secret(listener.address())).unwrap();
    let swap = |connection: &Connection, own: u8| connection.split_by_host()?.all_gather_vecs(&own);
    let serving = thread::spawn(move || swap(&listener.accept()?, 1));
    assert_eq!(
        (swap(&connection, 2).unwrap(), serving.join().unwrap().unwrap()),
        (vec![vec![1]], vec![vec![2]])
    );
}
