//! `--trace`.

use rankwire_tests::{Job, Outcome, run};
use serde_json::Value;

use crate::{EAGER, SCENARIO, c_program};

pub struct Trace(Value);

fn nanos(micros: &Value) -> i64 {
    (micros.as_f64().unwrap() * 1e3).round() as i64
}

impl Trace {
    /// Runs `launcher --trace FILE program...`.
    pub fn of(launcher: Job, program: &[&str]) -> (Self, Outcome) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let outcome = launcher.arg("--trace").arg(file.path()).args(program).finish();
        (Self(serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap()), outcome)
    }

    fn events<'a>(&'a self, phase: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase)
    }

    fn names(&self, rank: u32) -> Vec<&str> {
        self.events("X")
            .filter(|call| call["pid"] == rank)
            .map(|call| call["name"].as_str().unwrap())
            .collect()
    }

    /// The nanoseconds from the first call to the last.
    pub fn length(&self) -> i64 {
        self.events("X").map(|call| nanos(&call["ts"])).max().unwrap()
    }

    /// The call in which each message left, and the one in which it arrived later.
    pub fn flows(&self) -> Vec<(&Value, &Value)> {
        let call_around = |end: &Value| {
            let inside =
                |call: &&Value| (0..=nanos(&call["dur"])).contains(&(nanos(&end["ts"]) - nanos(&call["ts"])));
            self.events("X").filter(|call| call["tid"] == end["tid"]).find(inside).unwrap()
        };
        let flow = |start: &Value| {
            let finish = self.events("f").find(|finish| finish["id"] == start["id"]).unwrap();
            assert!(nanos(&start["ts"]) < nanos(&finish["ts"]), "{start} {finish}");
            (call_around(start), call_around(finish))
        };
        self.events("s").map(flow).collect()
    }
}

#[test]
fn each_call_is_an_event_and_each_message_a_flow() {
    let (trace, outcome) = Trace::of(run("-n 3"), &[SCENARIO, "exchange"]);
    assert_eq!(outcome.has_code(0).stderr, "");
    for rank in 0..3 {
        let mut names = trace.names(rank);
        // A rank that loses its core between the parts of a call shows them apart.
        names.dedup_by(|a, b| a == b && *a != "irecv");
        let round = [
            "irecv",
            "irecv",
            "send",
            "isend",
            "wait",
            "wait_all",
            "send_recv",
            "send",
            "recv_vec",
            "all_reduce",
        ];
        assert_eq!(names, [&["init"][..], &round.repeat(5), &["finalize"]].concat());
    }
    let flows = trace.flows();
    assert_eq!(flows.len(), 3 * 5 * 4);
    for (send, receive) in flows.into_iter().filter(|(send, _)| send["name"] != "send_recv") {
        assert_eq!(send["args"]["to"], receive["pid"]);
        assert!(
            receive["args"]["bytes"].is_null() || receive["args"]["bytes"] == send["args"]["bytes"],
            "{send} {receive}"
        );
    }
}

#[test]
fn flows_follow_the_order_of_matches_and_not_of_waits() {
    let program = c_program(
        "MPI_THREAD_SINGLE",
        "static char data[2][8];",
        "MPI_Request requests[2];
         for (int i = 0; i < 2; i++)
             if (rank == 0) MPI_Send(data[i], i + 1, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
             else MPI_Irecv(data[i], 8, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &requests[i]);
         for (int i = 1; i >= 0 && rank == 1; i--) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);",
    );
    let (trace, _) = Trace::of(run("-n 2"), &[program.to_str().unwrap()]);
    assert_eq!(trace.names(1), ["init", "MPI_Irecv", "MPI_Irecv", "MPI_Wait", "MPI_Wait", "MPI_Finalize"]);
    let lengths: Vec<_> =
        trace.flows().iter().map(|it| [it.0, it.1].map(|call| call["args"]["bytes"].clone())).collect();
    assert_eq!(lengths, [[1, 1], [2, 2]]);
}

#[test]
fn calls_past_the_limit_are_counted() {
    let (trace, outcome) = Trace::of(run("-n 2 --set trace.max_events=20"), &[SCENARIO, "exchange"]);
    let dropped = trace.0["otherData"]["dropped_events"].as_u64().unwrap();
    outcome.has_code(0).says(&format!("lacks the last {dropped} calls"));
    assert!(dropped >= 2 * 40 && trace.events("X").count() <= 20);
}

#[test]
fn a_deadlock_leaves_its_calls_unfinished() {
    let (trace, outcome) = Trace::of(run(&format!("-n 2 {EAGER}")), &[SCENARIO, "wrong-tag"]);
    outcome.has_code(1);
    assert_eq!(trace.names(1), ["init", "send", "recv"]);
    assert_eq!(trace.events("X").filter(|call| call["args"]["unfinished"] == true).count(), 2);
}

#[test]
fn a_failed_job_leaves_a_valid_file() {
    let program =
        c_program("MPI_THREAD_SINGLE", "", "MPI_Barrier(MPI_COMM_WORLD); if (rank == 0) exit(3); pause();");
    let (trace, outcome) = Trace::of(run("-n 2"), &[program.to_str().unwrap()]);
    outcome.has_code(3);
    assert_eq!(trace.names(0), ["init", "MPI_Barrier"]);
    let (trace, outcome) = Trace::of(run("-n 2"), &["sh", "-c", "kill -9 $$"]);
    outcome.has_code(137);
    assert_eq!(trace.events("X").count(), 0);
}

#[test]
fn a_file_that_cannot_be_written_is_an_error() {
    assert_eq!(run("-n 1 --trace /no/such/file echo ran").exits_with(2).says("/no/such/file").stdout, "");
    run("-n 1 --trace /dev/full true").fails().says("cannot write the trace");
}
