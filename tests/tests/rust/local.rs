use std::sync::Barrier;
use std::thread;

use rankwire::{Any, Builder, Error, ErrorKind, run_local};

use crate::{LONG, assert_fails, numbers};

#[test]
fn twenty_jobs_run_side_by_side() {
    let all_started = Barrier::new(20);
    let run_job = |job: usize| {
        run_local(3, |world| {
            if world.rank() == 0 {
                all_started.wait();
            }
            let mut total = job + world.rank();
            world.all_reduce(&mut total, |a, b| a + b)?;
            Ok((world.rank(), total))
        })
    };
    thread::scope(|threads| {
        let jobs: Vec<_> = (0..20).map(|job| (job, threads.spawn(move || run_job(job)))).collect();
        for (job, thread) in jobs {
            assert_eq!(thread.join().unwrap().unwrap(), [0, 1, 2].map(|rank| (rank, 3 * job + 3)));
        }
    });
}

#[test]
fn a_panic_names_its_rank_and_releases_the_others() {
    let outcome = run_local(5, |world| {
        world.barrier()?;
        match world.rank() {
            0 => world.barrier(),
            1 => world.recv(Any, Any, &mut 0_u8).map(drop),
            2 => world.send(0, 0, &numbers(LONG)),
            3 => world.irecv(3, 0, vec![0_u8])?.wait().map(drop),
            _ => panic!("out of luck"),
        }
    });
    assert_fails(outcome, ErrorKind::PeerLost, "rank 4 panicked: out of luck");
}

#[test]
fn an_error_or_an_abort_names_its_rank() {
    let failed =
        run_local(2, |world| if world.rank() == 1 { Err(Error::other("no input")) } else { world.barrier() });
    assert_fails(failed, ErrorKind::PeerLost, "rank 1 failed: no input");
    let aborted = run_local(2, |world| if world.rank() == 1 { world.abort(7) } else { world.barrier() });
    assert_fails(aborted, ErrorKind::PeerLost, "rank 1 aborted the job with code 7");
}

#[test]
fn a_size_out_of_range_is_refused() {
    for size in [0, usize::MAX] {
        assert_fails(run_local(size, |_| Ok(())), ErrorKind::InvalidArgument, "1 to 1024 ranks");
    }
}

#[test]
fn a_hang_ends_with_the_place_of_each_wait() {
    let first_line = line!() + 2;
    let outcome = Builder::new().set("hang.warn_after", "1s").run_local(5, |world| match world.rank() {
        0 => world.recv_vec::<u8>(1, 7).map(drop),
        1 => world.irecv(2, 7, vec![0_u8])?.wait().map(drop),
        2 => world.with_limit(1).send_value(3, 7, &numbers(LONG)),
        3 => world.all_reduce(&mut 0_u8, u8::max),
        _ => world.probe(0, 7).map(drop),
    });
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Deadlock, "{error}");
    for line in first_line..first_line + 5 {
        assert!(error.to_string().contains(&format!("local.rs:{line}")), "{error}");
    }
}

#[test]
fn any_communicator_aborts_the_whole_job() {
    let aborted = run_local(3, |world| {
        let alone = world.split(world.rank(), 0)?;
        if world.rank() == 2 { alone.abort(5) } else { world.barrier() }
    });
    assert_fails(aborted, ErrorKind::PeerLost, "rank 2 aborted the job with code 5");
}

#[test]
fn an_io_error_passes_through_the_question_mark() {
    let read = || -> rankwire::Result<String> { Ok(std::fs::read_to_string("/no/such/input")?) };
    assert_fails(read(), ErrorKind::Other, "No such file or directory");
}
