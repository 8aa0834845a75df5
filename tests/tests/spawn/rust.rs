//! Spawning and names in Rust.

use rankwire::{ErrorKind, Program};
use rankwire_tests::{Job, build_folder, rank_program, run};

/// This process's own command, which runs the same closure.
fn again() -> Program {
    Program::new("env")
        .args([format!("TEST_RANK_PROGRAM={}", std::env::var("TEST_RANK_PROGRAM").unwrap())])
        .args([std::env::current_exe().unwrap()])
        .args(std::env::args_os().skip(1))
}

#[test]
fn a_rank_spawns_alone_or_with_others() {
    let program = rank_program(|| {
        let world = rankwire::init().unwrap();
        if let Some(parents) = world.take_parents() {
            assert!(world.take_parents().is_none());
            let factor: usize = std::env::var("FACTOR").unwrap().parse().unwrap();
            (0..parents.size())
                .for_each(|parent| parents.send(parent, 0, &(factor * (world.rank() + 1))).unwrap());
            return world.finalize().unwrap();
        }
        let missing = world.spawn([Program::new("./missing")]).unwrap_err();
        assert!(
            missing.kind() == ErrorKind::Launcher && missing.to_string().contains("no such file"),
            "{missing}"
        );
        assert!(world.spawn([]).unwrap_err().to_string().contains("no process"));

        let own = world.spawn([again().env("FACTOR", "10")]).unwrap();
        let shared = world.spawn_together(&world, 0, [again().ranks(2).env("FACTOR", "3")]).unwrap();
        let heard = [(&own, 0), (&shared, 0), (&shared, 1)]
            .map(|(to, rank)| to.recv_vec::<usize>(rank, 0).unwrap().0[0]);
        println!("{heard:?}");
        own.close().unwrap();
        world.finalize().unwrap();
    });
    assert_eq!(run("-n 2").args(&program).succeeds().stdout, "[10, 3, 6]\n".repeat(2));
    let path = format!("{}:{}", build_folder().display(), std::env::var("PATH").unwrap());
    assert_eq!(Job::new(&program[0]).args(&program[1..]).env("PATH", path).succeeds().stdout, "[10, 3, 6]\n");
}

#[test]
fn a_lone_process_with_no_command_says_what_it_needs() {
    let program = rank_program(|| println!("{}", rankwire::init().unwrap().spawn([again()]).unwrap_err()));
    let job = Job::new("env").arg("PATH=/nowhere").args(&program[1..]);
    job.succeeds().prints("cannot run \"rankwire\"").prints("put it in PATH");
}

#[test]
fn a_job_of_threads_cannot_spawn() {
    let errors = rankwire::run_local(2, |world| {
        Ok(world.spawn_together(world, 1, [Program::new("true")]).unwrap_err())
    });
    assert!(errors.unwrap().iter().all(|error| error.to_string().contains("cannot spawn")));
}

#[test]
fn a_published_name_leads_to_a_listener() {
    let (server, client) = (rankwire::init().unwrap(), rankwire::init().unwrap());
    let service = format!("sums {:x}", fastrand::u64(..));
    let listener = server.listen(format!("unix:@{service}")).unwrap();
    server.publish(&service, listener.address()).unwrap();
    client.connect(client.look_up(&service).unwrap()).unwrap();
    server.unpublish(&service, listener.address()).unwrap();
    assert!(client.look_up(&service).is_err());
}
