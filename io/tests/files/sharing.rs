//! Ranks and threads that use one file at one time.

use std::sync::Barrier;

use rankwire_io::Direction::{Read, Write};
use rankwire_io::Position;
use rankwire_runtime::Buffer;

use crate::{all, alone, call, on, open, view_records};

#[test]
fn records_at_the_shared_pointer_never_overlap() {
    on("shm", 3, |comm, folder| {
        let file = open(comm, &folder.join("log"), &[])?;
        std::thread::scope(|scope| {
            for writer in [1, 2].map(|thread| 2 * comm.rank() as u8 + thread) {
                let write = |writer: u8| {
                    alone(&file, Write, Position::Shared, &mut vec![writer; writer.into()]).unwrap()
                };
                scope.spawn(move || (0..50).for_each(|_| _ = write(writer)));
            }
        });
        file.close(&call())?;
        let (bytes, mut records) = (std::fs::read(folder.join("log")).unwrap(), [0; 6]);
        let mut rest = &bytes[..];
        while let Some(&writer) = rest.first() {
            assert_eq!(rest.split_off(..writer.into()).unwrap(), vec![writer; writer.into()]);
            records[usize::from(writer) - 1] += 1;
        }
        assert_eq!(records, [50; 6]);
        Ok(())
    });
}

#[test]
fn the_shared_pointer_moves_while_rank_0_makes_no_call() {
    let written = Barrier::new(2);
    on("shm", 2, |comm, folder| {
        let file = open(comm, &folder.join("log"), &[])?;
        let moved = (comm.rank() == 1).then(|| alone(&file, Write, Position::Shared, &mut [1; 5]));
        written.wait();
        assert_eq!((moved.transpose()?.unwrap_or(5), file.shared_position(&call())?), (5, 5));
        file.close(&call())
    });
}

#[test]
fn atomic_accesses_are_seen_whole() {
    on("shm", 3, |comm, folder| {
        let file = open(comm, &folder.join("atomic"), &[])?;
        file.set_size(Ok(1 << 20), &call())?;
        view_records(&file, 0, 8, 8192)?;
        file.set_atomic(true, &call())?;
        for turn in 0..60 {
            let mut bytes = [3 * turn + comm.rank() as u8; 800];
            alone(&file, Write, Position::At(0), &mut bytes)?;
            alone(&file, Read, Position::At(0), &mut bytes)?;
            assert!(bytes.iter().all(|byte| *byte == bytes[0]), "a write was torn");
        }
        file.close(&call())
    });
}

#[test]
fn a_collective_write_leaves_alone_the_gaps_that_others_are_writing() {
    on("shm", 3, |comm, folder| {
        let (rank, path) = (comm.rank() as usize, folder.join("gaps"));
        let pair = comm.split(Some((rank == 2).into()), 0, &call())?.unwrap();
        let file = open(&pair, &path, &[("cb_buffer_size", "4096")])?;
        view_records(&file, 8 * rank, 8, 24)?;
        comm.collectives().barrier(&call())?;
        all(&file, Write, Position::At(0), &mut [rank as u8 + 1; 16_000])?;
        file.close(&call())?;
        comm.collectives().barrier(&call())?;
        assert!(std::fs::read(path).unwrap() == [[1; 8], [2; 8], [3; 8]].concat().repeat(2000));
        Ok(())
    });
}

/// The calls of `write` and its kin that this thread has made.
fn writes() -> usize {
    let figures = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    figures.lines().find_map(|line| line.strip_prefix("syscw: ")?.parse().ok()).unwrap()
}

#[test]
fn small_pieces_become_few_large_writes() {
    on("shm", 4, |comm, folder| {
        let (rank, path) = (comm.rank() as usize, folder.join("records"));
        let file = open(comm, &path, &[("cb_buffer_size", "262144"), ("cb_nodes", "2")])?;
        view_records(&file, 16 * rank, 16, 64)?;
        let (before, mut bytes) = (writes(), vec![rank as u8; 1 << 19]);
        all(&file, Write, Position::At(0), &mut bytes)?;
        // There are 32,768 pieces for each rank. Waking a peer counts as a write too.
        assert!(writes() - before < 300, "{} writes", writes() - before);
        bytes.fill(9);
        assert_eq!(all(&file, Read, Position::At(0), &mut bytes)?, bytes.len());
        assert!(bytes.iter().all(|byte| *byte == rank as u8));
        file.close(&call())
    });
}

#[test]
fn pieces_that_are_far_apart_take_no_rounds_in_between() {
    on("shm", 2, |comm, folder| {
        let file = open(comm, &folder.join("sparse"), &[("cb_buffer_size", "16")])?;
        view_records(&file, 4 * comm.rank() as usize, 4, 1 << 34)?;
        let (mut bytes, mut back) = ([comm.rank() as u8 + 1; 12], [0; 16]);
        all(&file, Write, Position::At(0), &mut bytes)?;
        assert_eq!((all(&file, Read, Position::At(0), &mut back)?, &back[..12]), (12, &bytes[..]));
        file.close(&call())
    });
}

#[test]
fn a_non_blocking_collective_waits_for_nobody_and_holds_up_no_other_access() {
    on("shm", 2, |comm, folder| {
        let file = open(comm, &folder.join("late"), &[])?;
        view_records(&file, comm.rank() as usize, 1, 2)?;
        let bytes = [comm.rank() as u8 + 1; 100];
        let barrier_on =
            |rank| if comm.rank() == rank { comm.collectives().barrier(&call()) } else { Ok(()) };
        barrier_on(1)?;
        // SAFETY: the bytes outlive both accesses.
        let (together, own) = unsafe {
            let together = file.start_all(Write, Position::At(0), Ok(Buffer::of(&bytes).into()), &call())?;
            (together, file.start(Write, Position::At(100), Buffer::of(&bytes).into(), &call())?)
        };
        comm.worker().wait(own.request, &call())?;
        barrier_on(0)?;
        comm.worker().wait(together.request, &call())?;
        assert_eq!([together, own].map(|it| it.outcome()), [Some(Ok(100)), Some(Ok(100))]);
        file.close(&call())?;
        assert_eq!(std::fs::read(folder.join("late")).unwrap(), [1, 2].repeat(200));
        Ok(())
    });
}
