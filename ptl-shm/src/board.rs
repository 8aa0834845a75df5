//! Where the ranks of a job on one host show that they wait, or that they have left work for a waiter to ask for.
//!
//! A rank posts its note and then looks for waiters; a waiter counts itself out and then looks for notes. So one
//! of them sees the other. Like the counts of cores, a wrong word costs time, and never a message.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::area::Area;
use crate::record::LINE;
use crate::segment::{self, BOARD_LEN};

/// Two lines, as processors fetch them in pairs. The count comes first, and then each rank's note.
const STRIDE: usize = 2 * LINE;

/// One rank's view of the board.
pub struct Board {
    area: Area,
    rank: u32,
    size: u32,
}

// SAFETY: a board uses its area only as atomic words.
unsafe impl Sync for Board {}

impl Board {
    /// Maps the board in the agent's file. The rank counts as waiting until its first [`Board::end_wait`], so the
    /// board is never calm if one of the `size` ranks cannot reach it.
    pub fn open(commons: BorrowedFd<'_>, rank: u32, size: u32) -> io::Result<Self> {
        if size as usize >= BOARD_LEN / STRIDE {
            return Err(io::Error::other("the job has too many ranks for a board"));
        }
        Ok(Self { area: segment::map_board(commons)?, rank, size })
    }

    /// How many ranks do not wait.
    fn content(&self) -> &AtomicU64 {
        self.area.word(0)
    }

    fn note(&self, rank: u32) -> &AtomicU64 {
        self.area.word((1 + rank as usize) * STRIDE)
    }

    /// Whether no rank waits.
    pub fn is_calm(&self) -> bool {
        self.content().load(SeqCst) == u64::from(self.size)
    }

    /// Posts our note, unless a rank waits. Returns whether it has.
    pub fn post_note(&self) -> bool {
        self.note(self.rank).store(1, SeqCst);
        let is_calm = self.is_calm();
        if !is_calm {
            self.remove_note();
        }
        is_calm
    }

    /// Takes our note back, if no waiter has taken it.
    pub fn remove_note(&self) {
        self.note(self.rank).store(0, Relaxed);
    }

    /// Counts us as waiting, and takes the notes of the other ranks, which it gives to `summon`.
    pub fn begin_wait(&self, summon: impl FnMut(u32)) {
        self.content().fetch_sub(1, SeqCst);
        let takes = |note: &AtomicU64| note.load(SeqCst) != 0 && note.swap(0, Relaxed) != 0;
        (0..self.size).filter(|&rank| rank != self.rank && takes(self.note(rank))).for_each(summon);
    }

    /// Counts us as no longer waiting.
    pub fn end_wait(&self) {
        self.content().fetch_add(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_note_is_taken_by_one_waiter_and_none_is_posted_while_one_waits() {
        let file = crate::area::create(0).unwrap();
        let boards = [0, 1, 2].map(|rank| Board::open(file.as_fd(), rank, 3).unwrap());
        let summoned_by = |rank: usize| {
            let mut ranks = Vec::new();
            boards[rank].begin_wait(|rank| ranks.push(rank));
            ranks
        };
        boards[..2].iter().for_each(Board::end_wait);
        assert!(!boards[0].post_note());
        boards[2].end_wait();
        assert!(boards.iter().all(Board::post_note));
        boards[1].remove_note();
        assert_eq!(summoned_by(0), [2]);
        assert!(!boards[2].post_note());
        assert_eq!(summoned_by(1), [0]);
        boards[..2].iter().for_each(Board::end_wait);
        assert!(boards[2].is_calm());
        assert!(Board::open(file.as_fd(), 0, 1024).is_err());
    }
}
