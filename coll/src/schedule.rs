//! A schedule: what one rank does in one collective, as data.
//!
//! Steps are taken in order. A send never holds up the next step for longer than its receiver takes over earlier
//! rounds, but a receive may, so each round has its sends first.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One of the caller's buffers, or the collective's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    Send(u32),
    Recv(u32),
    Scratch,
}

/// Packed bytes of an area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub area: Area,
    pub start: usize,
    pub len: usize,
}

impl Span {
    pub const EMPTY: Self = Self { area: Area::Scratch, start: 0, len: 0 };

    pub fn part(self, bytes: Range<usize>) -> Self {
        debug_assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        Self { start: self.start + bytes.start, len: bytes.len(), ..self }
    }

    /// Some of its blocks of `len` bytes.
    pub fn blocks(self, blocks: Range<usize>, len: usize) -> Self {
        self.part(blocks.start * len..blocks.end * len)
    }
}

/// How data reaches a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Message,
    /// As a message whose tag does not say which collective this is.
    Preface,
    /// Through the slots, where the peer has this index.
    Slot(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    pub place: u32,
    pub way: Way,
}

/// Which operand of a reduction the received bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// What follows a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// The next step, while the bytes may still be on their way.
    GoOn,
    /// The next step, once they are there.
    Wait,
    /// They are combined with `ours`. If they came in a slot, that is done from there, and they never land.
    Combine { side: Side, ours: Span, result: Span },
    /// They are a [note](crate::note), and are compared with our own.
    Compare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// With `again`, the step before sent the same bytes through a slot, and one copy serves both.
    Send {
        to: Peer,
        data: Span,
        again: bool,
    },
    Receive {
        from: Peer,
        data: Span,
        then: Then,
    },
    /// Waits for all sends and receives so far.
    Wait,
    Copy {
        from: Span,
        to: Span,
    },
    /// `result` is one of the operands, or apart from both.
    Reduce {
        left: Span,
        right: Span,
        result: Span,
    },
    /// Writes our note.
    Note(Span),
    /// Ends the collective if the ranks have been found to disagree.
    Verdict,
    /// Goes back by `steps` until those have run `times`, each time `stride` further into the caller's buffers.
    Repeat {
        steps: usize,
        times: usize,
        stride: usize,
    },
}

/// What the ranks have to agree on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub kind: u8,
    pub is_blocking: bool,
    pub root: Option<u32>,
    /// The length of a block, or of all blocks, where all ranks know it.
    pub len: u64,
}

#[derive(Debug, Default)]
pub struct Schedule {
    pub steps: Vec<Step>,
    pub scratch: usize,
    pub uses_slots: bool,
    pub terms: Terms,
    /// What this rank gives and what it expects of itself, if those differ. It then reads none of its buffers.
    pub misfit: Option<(usize, usize)>,
}

/// The length of a note. It is an unlikely one for data, so a rank that expects data notices.
pub const NOTE: usize = 157;
