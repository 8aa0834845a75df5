//! Ranks that share a core, and their count of who wants it.

use std::os::unix::fs::FileExt;

use rankwire::World;
use rankwire_bootstrap::{allowed_cpus, commons};
use rankwire_tests::{example, rank_program, run, wait_until};

/// The count of our one core, from the file that the agent gave us.
fn ranks_that_want_the_core() -> u64 {
    let path = format!("/proc/self/fd/{}", std::env::var(commons::FD_VARIABLE).unwrap());
    let (file, mut count) = (std::fs::File::open(path).unwrap(), [0; 8]);
    file.read_exact_at(&mut count, allowed_cpus()[0] as u64 % 1024 * 128).unwrap();
    u64::from_ne_bytes(count)
}

fn pass_around(world: &World) {
    let (rank, size) = (world.rank(), world.size());
    for lap in 0..300 {
        if rank == 0 {
            world.send(1, 0, &[lap]).unwrap();
        }
        assert_eq!(world.recv_vec::<u32>((rank + size - 1) % size, 0).unwrap().0, [lap]);
        if rank != 0 {
            world.send((rank + 1) % size, 0, &[lap]).unwrap();
        }
    }
}

#[test]
fn a_rank_wants_its_core_except_while_it_waits_on_shared_memory() {
    let program = rank_program(|| {
        let world = rankwire::init().unwrap();
        pass_around(&world);
        if world.rank() == 0 {
            wait_until("the others are idle", || ranks_that_want_the_core() == 1);
            for rank in 1..world.size() {
                world.send(rank, 1, &[0_u8]).unwrap();
                wait_until("one more is busy", || ranks_that_want_the_core() == 1 + rank as u64);
            }
            println!("counted");
            std::process::exit(3);
        }
        world.recv_vec::<u8>(0, 1).unwrap();
        loop {
            std::thread::park();
        }
    });
    run(&format!("-n 5 --ptl shm taskset -c {}", allowed_cpus()[0]))
        .args(&program)
        .exits_with(3)
        .prints("counted");
}

#[test]
fn a_wrapper_may_put_another_file_in_the_place_of_the_counts() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("precious");
    std::fs::write(&file, "kept").unwrap();
    let wrapper =
        format!(r#"[ $RANKWIRE_RANK = 2 ] && eval "exec ${}<>\"\$0\""; exec "$@""#, commons::FD_VARIABLE);
    let job = run(&format!("-n 5 taskset -c {} bash -c", allowed_cpus()[0])).arg(wrapper).arg(&file);
    job.arg(example("heat")).succeeds().prints("heat: ok");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "kept");
}
