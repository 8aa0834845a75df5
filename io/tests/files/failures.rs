//! Failures on some ranks only. No rank is left waiting, and each hears of what concerns it.

use std::path::Path;

use rankwire_io::Direction::{Read, Write};
use rankwire_io::{Error, ErrorKind, File, Mode, Position, Result};

use crate::{all, alone, call, on, open, view_records};

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.err().expect("it has failed");
    assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error:?}");
}

#[test]
fn a_full_disk_under_one_aggregator_fails_the_ranks_whose_bytes_it_had() {
    on("shm", 4, |comm, folder| {
        let (rank, full) = (comm.rank() as usize, ErrorKind::System(libc::ENOSPC));
        let path = if rank == 1 { "/dev/full".into() } else { folder.join("data") };
        let given = [("cb_buffer_size", "64"), ("cb_nodes", "2"), ("collective_buffering", "true")];
        let file = open(comm, &path, &given)?;
        // Ranks 0 and 1 have their bytes in the windows of rank 0, and the others in those of rank 1.
        view_records(&file, 32 * rank, 32, 128)?;
        let written = all(&file, Write, Position::At(0), &mut [rank as u8; 3200]);
        match rank {
            0 | 1 => assert_eq!(written, Ok(3200)),
            _ => assert_fails(written, full, &["on rank 1", "byte 64 of /dev/full", "No space left"]),
        }
        let written = alone(&file, Write, Position::At(0), &mut [rank as u8; 32]);
        if rank == 1 {
            assert_fails(written, full, &["/dev/full"])
        } else {
            assert_eq!(written, Ok(32))
        }
        file.close(&call())
    });
}

#[test]
fn a_file_that_one_rank_cannot_open_is_opened_by_none() {
    for unlucky in [0, 2] {
        on("shm", 3, |comm, folder| {
            let path = folder.join(if comm.rank() == unlucky { "missing/data" } else { "data" });
            assert_fails(
                open(comm, &path, &[]),
                ErrorKind::System(libc::ENOENT),
                &["cannot open", "missing/data"],
            );
            assert_fails(open(comm, folder, &[]), ErrorKind::System(libc::EISDIR), &[]);
            open(comm, &folder.join("data"), &[])?.close(&call())
        });
    }
}

#[test]
fn ranks_that_disagree_all_fail() {
    on("shm", 3, |comm, folder| {
        let (is_odd, path) = (comm.rank() == 1, folder.join("data"));
        let mode = Mode { read: is_odd, write: true, create: true, ..Mode::default() };
        assert_fails(
            File::open(comm, Ok((&path, mode, &[])), &call()),
            ErrorKind::NotSame,
            &["ranks 0 and 1", "modes"],
        );
        assert!(!Path::exists(&path));
        let file = open(comm, &path, &[])?;
        assert_fails(file.set_size(Ok(is_odd.into()), &call()), ErrorKind::NotSame, &["sizes"]);
        assert_fails(file.set_atomic(is_odd, &call()), ErrorKind::NotSame, &[]);
        let direction = if is_odd { Read } else { Write };
        assert_fails(
            all(&file, direction, Position::At(0), &mut [0; 8]),
            ErrorKind::NotSame,
            &["directions"],
        );
        file.close(&call())
    });
}

#[test]
fn a_rank_with_wrong_arguments_fails_alone_and_still_aggregates() {
    on("shm", 3, |comm, folder| {
        let file = open(comm, &folder.join("data"), &[("cb_nodes", "1")])?;
        view_records(&file, comm.rank() as usize, 1, 3)?;
        for position in [Position::At(0), Position::Shared] {
            if comm.rank() == 0 {
                let wrong = Error::new(ErrorKind::Argument, "wrong");
                // SAFETY: there is no buffer.
                let written = unsafe { file.access_all(Write, position, Err(wrong.clone()), &call()) };
                assert_eq!(written, Err(wrong));
            } else {
                assert_eq!(all(&file, Write, position, &mut [comm.rank() as u8; 2]), Ok(2));
            }
        }
        assert_fails(
            alone(&file, Write, Position::At(1 << 62), &mut [0]),
            ErrorKind::Argument,
            &["largest offset"],
        );
        file.close(&call())?;
        assert_eq!(std::fs::read(folder.join("data")).unwrap(), [0, 1, 2, 0, 1, 2, 0, 0, 2, 0, 0, 2]);
        Ok(())
    });
}
