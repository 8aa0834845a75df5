use rankwire::{Any, Error, Result, World};
use rankwire_tests::{Job, example, rank_program, run};

fn passes_on_each_transport(name: &str) {
    for (transport, size) in [("shm", 2), ("tcp", 3), ("shm", 6), ("tcp", 4)] {
        run(&format!("-n {size} --ptl {transport}"))
            .arg(example(name))
            .succeeds()
            .prints(&format!("{name}: ok"));
    }
}

#[test]
fn ring() {
    passes_on_each_transport("ring");
}

#[test]
fn heat() {
    passes_on_each_transport("heat");
}

#[test]
fn hash_table() {
    passes_on_each_transport("hash_table");
}

#[test]
fn work_queue() {
    passes_on_each_transport("work_queue");
}

#[test]
fn async_pipeline() {
    passes_on_each_transport("async_pipeline");
}

#[test]
fn threads() {
    passes_on_each_transport("threads");
}

#[test]
fn with_no_launcher_a_program_is_a_world_of_one() {
    for name in ["ring", "heat", "threads"] {
        Job::new(example(name)).succeeds().prints(&format!("{name}: ok"));
    }
    Job::new(example("work_queue")).exits_with(1).says("Error: work_queue needs at least two ranks");
}

/// A program whose rank 1 meets `mishap` inside a scope, while the others wait for it.
fn unlucky_main(mishap: fn() -> Result<()>) -> Result<()> {
    let (world, mut buffer) = (rankwire::init()?, 0_u8);
    world.barrier()?;
    world.scope(|s| {
        s.irecv(Any, 0, &mut buffer)?;
        if world.rank() == 1 { mishap() } else { Ok(()) }
    })?;
    world.finalize()
}

#[test]
fn a_panic_prints_and_fails_the_job() {
    let program = rank_program(|| unlucky_main(|| panic!("out of luck")).unwrap());
    run("-n 3").args(&program).exits_with(101).says("out of luck").says("rank 1");
}

#[test]
fn an_error_from_main_prints_and_fails_the_job() {
    let program = rank_program(|| {
        // What the runtime does with the result of `main`.
        let code = std::process::Termination::report(unlucky_main(|| Err(Error::other("no input"))));
        std::process::exit(i32::from(code != std::process::ExitCode::SUCCESS));
    });
    run("-n 3").args(&program).exits_with(1).says("Error: no input").says("rank 1");
}

#[test]
fn a_world_that_is_dropped_fails_the_job() {
    let program = rank_program(|| drop(rankwire::init().unwrap()));
    run("-n 2").args(&program).fails().says("finaliz");
}

#[test]
fn abort_sets_the_exit_code() {
    let program = rank_program(|| {
        let world = rankwire::init().unwrap();
        if world.rank() == 1 {
            world.abort(7);
        }
        world.barrier().unwrap();
    });
    run("-n 2").args(&program).exits_with(7);
}

#[test]
fn a_forked_child_cannot_act_for_its_rank() {
    let program = rank_program(|| {
        let mut world = Some(rankwire::init().unwrap());
        let talk = |world: World| {
            let other = 1 - world.rank();
            assert!(world.send(other, 9, &[1_u8]).is_err() && world.recv_vec::<u8>(other, 9).is_err());
            assert!(world.barrier().is_err() && world.dup().is_err());
        };
        let endings: [(fn(World), i32); 4] =
            [(drop, 0), (talk, 0), (|world| world.finalize().unwrap(), 0), (|world| world.abort(7), 7)];
        for (end, code) in endings {
            world.as_ref().unwrap().barrier().unwrap();
            let mut status = -1;
            // SAFETY: the child takes no lock that another thread could hold, and `status` is writable.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    end(world.take().unwrap());
                    libc::_exit(0);
                }
                libc::waitpid(child, &mut status, 0);
            }
            assert_eq!(status, code << 8);
        }
        let world = world.unwrap();
        world.barrier().unwrap();
        assert!(world.try_probe(rankwire::Any, 9).unwrap().is_none());
        world.finalize().unwrap();
    });
    for transport in ["shm", "tcp"] {
        run("-n 2 --ptl").arg(transport).args(&program).succeeds();
    }
}
