use std::convert::Infallible;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use rankwire::task::{Client, Server};
use rankwire::{Connection, ErrorKind, Listener};

use crate::{LONG, unix, world};

const ECHO: u32 = 0;

fn server<'a>() -> Server<'a> {
    Server::new().function(ECHO, Ok::<String, Infallible>)
}

struct Closing<'a>(&'a Listener);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Runs `test`, which gets a way to connect, while `server` serves.
fn serving(server: Server, test: impl FnOnce(&(dyn Fn() -> Connection + Sync))) {
    let (ours, theirs) = (world(""), world(""));
    let listener = ours.listen(unix()).unwrap();
    thread::scope(|threads| {
        threads.spawn(|| server.serve(&listener).unwrap());
        let _closing = Closing(&listener);
        test(&|| theirs.connect(listener.address()).unwrap());
    });
}

#[test]
fn higher_priority_runs_first_and_equals_run_in_order() {
    let (gate, order) = (Barrier::new(2), Mutex::new(Vec::new()));
    let hold = |()| Ok::<_, Infallible>((gate.wait().is_leader(), gate.wait().is_leader()));
    let note = |name: char| order.lock().map(|mut order| order.push(name));
    serving(server().workers(1).function(1, hold).function(2, note), |connect| {
        let connection = connect();
        let raw = connection.clone();
        let client = Client::new(connection).unwrap();
        let mut tasks = vec![client.submit(1, 0, &()).unwrap()];
        gate.wait();
        let queued = [('d', 0), ('a', 7), ('f', i32::MIN), ('e', 0), ('b', 7), ('c', 1)];
        tasks.extend(queued.map(|(name, priority)| client.submit(2, priority, &name).unwrap()));
        // The server has queued those once it matches one more, which this stands for.
        raw.ssend(0, 1000, &[u32::MAX, i32::MIN as u32]).unwrap();
        assert_eq!(client.completed(Duration::ZERO).unwrap(), None);
        gate.wait();
        for index in [0, 2, 5, 6, 1, 4, 3] {
            assert_eq!(client.completed(LONG).unwrap(), Some(tasks[index]));
            client.wait::<serde::de::IgnoredAny>(tasks[index]).unwrap();
        }
        assert_eq!(client.completed(Duration::MAX).unwrap(), None);
    });
    assert_eq!(String::from_iter(order.into_inner().unwrap()), "abcdef");
}

#[test]
fn every_failure_is_an_error_for_its_caller_alone() {
    let panics = |()| -> Result<(), Infallible> { panic!("out of {}", "cheese") };
    let server =
        server().workers(1).argument_limit(100).function(1, |()| Err::<(), _>("no luck")).function(2, panics);
    serving(server, |connect| {
        let client = Client::new(connect()).unwrap();
        for (outcome, kind, words) in [
            (client.call::<()>(9, 0, &()), ErrorKind::UnknownFunction, "no function 9"),
            (client.call(1, 0, &()), ErrorKind::TaskFailed, "function 1 failed: no luck"),
            (client.call(2, 0, &()), ErrorKind::TaskFailed, "panicked: out of cheese"),
            (client.call(ECHO, 0, &1.5), ErrorKind::InvalidArgument, "argument of function 0 is not a"),
            (client.call(ECHO, 0, "text"), ErrorKind::InvalidData, "result is not a"),
            (client.call(ECHO, 0, &"x".repeat(95)), ErrorKind::InvalidArgument, "limit of 100"),
        ] {
            let error = outcome.unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
        }
        let junk = connect();
        junk.send(0, 1, &0_u8).unwrap();
        assert_eq!(junk.recv_vec::<u8>(0, 1).unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(client.call::<String>(ECHO, 0, &"x".repeat(94)).unwrap().len(), 94);
    });
}

#[test]
fn a_client_that_collects_nothing_fills_only_its_own_queue() {
    let long = |len: usize| Ok::<_, Infallible>("x".repeat(len));
    serving(server().workers(1).queue_limit(3).function(1, long), |connect| {
        let (stalled, other) = (Client::new(connect()).unwrap(), Client::new(connect()).unwrap());
        let tasks = [(); 3].map(|()| stalled.submit(1, 9, &(1 << 20)).unwrap());
        assert_eq!(stalled.submit(ECHO, 0, "").unwrap_err().kind(), ErrorKind::QueueFull);
        assert_eq!(other.call::<String>(ECHO, 0, "served").unwrap(), "served");
        assert_eq!(stalled.wait::<String>(tasks[2]).unwrap().len(), 1 << 20);
        assert_eq!(stalled.wait::<String>(tasks[2]).unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_eq!(stalled.call::<String>(ECHO, 0, "room").unwrap(), "room");
    });
}

#[test]
fn a_wait_that_times_out_keeps_its_task() {
    let gate = Barrier::new(2);
    serving(server().function(1, |n: u8| Ok::<_, Infallible>((gate.wait(), n).1)), |connect| {
        let client = Client::new(connect()).unwrap();
        let task = client.submit(1, 0, &7).unwrap();
        let early = client.wait_timeout::<u8>(task, Duration::from_millis(5));
        gate.wait();
        assert_eq!(early.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(client.wait::<u8>(task).unwrap(), 7);
    });
}

#[test]
fn threads_share_a_client() {
    serving(server(), |connect| {
        let client = &Client::new(connect()).unwrap();
        thread::scope(|threads| {
            for thread in 0..4 {
                let texts = (0..100).map(move |call| format!("{thread}.{call}"));
                threads.spawn(move || {
                    texts.for_each(|text| assert_eq!(client.call::<String>(ECHO, 0, &text).unwrap(), text))
                });
            }
        });
    });
}
