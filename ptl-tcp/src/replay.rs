//! What a link that heals keeps of its stream until the peer has counted it. It makes no system call.
//!
//! Each end counts the bytes that it has read, and tells the other: along with its own frames, and at once when
//! asked. What was sent is kept as a copy, but of a loan only its place is kept, and the loan ends with the count.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankwire_ptl::Token;

use crate::frame::Notes;

/// A count that is this far behind goes along with the next frame.
const UNTOLD: u64 = 4 << 10;
/// A link that keeps less than this takes any frame, whatever other links keep.
const FLOOR: usize = 2 * UNTOLD as usize;

/// The memory for the copies of all links of a transport.
#[derive(Clone)]
pub(crate) struct Budget {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default() }
    }

    #[inline]
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// The most for one link, so that a peer that has stopped leaves room for others.
    #[inline]
    fn window(&self) -> usize {
        self.limit / 3
    }

    #[inline]
    fn is_tight(&self) -> bool {
        self.used() > self.limit / 2
    }
}

/// A stretch of the stream.
struct Piece {
    len: usize,
    /// Where it is, unless it is among the copies.
    lent: Option<*const u8>,
}

// SAFETY: a lender leaves its memory alone until its token returns, whichever thread has it.
unsafe impl Send for Piece {}

pub(crate) struct Replay {
    budget: Budget,
    /// The stream from `counted` to `written`.
    pieces: VecDeque<Piece>,
    copies: VecDeque<u8>,
    /// Each loan's token, with the place in the stream at which it ends.
    loans: VecDeque<(u64, Token)>,
    counted: u64,
    written: u64,
    /// How many of the last bytes the present connection has yet to carry.
    behind: u64,
    /// What we have read, and what we last said of that.
    pub received: u64,
    told: u64,
    /// Whether we have asked for a count, and none has come since.
    is_asking: bool,
    /// Whether a frame is due to tell our count, and to ask for the peer's.
    must_tell: bool,
    must_ask: bool,
}

impl Replay {
    pub fn new(budget: Budget) -> Self {
        let (pieces, copies, loans) = Default::default();
        let ([counted, written, behind, received, told], [is_asking, must_tell, must_ask]) =
            Default::default();
        Self {
            budget,
            pieces,
            copies,
            loans,
            counted,
            written,
            behind,
            received,
            told,
            is_asking,
            must_tell,
            must_ask,
        }
    }

    /// Whether there is room to copy a frame. If not, the peer is asked to count, which makes room.
    #[inline]
    pub fn admits(&mut self, len: usize) -> bool {
        let (kept, capacity) = (self.copies.len(), self.copies.capacity());
        let can_grow = || self.budget.used() + capacity.max(len) <= self.budget.limit;
        let admits =
            kept < FLOOR || (kept + len <= self.budget.window() && (kept + len <= capacity || can_grow()));
        self.must_ask |= !admits && !self.is_asking;
        admits
    }

    /// What to say with a frame of which `len` bytes will be copied. It is said once [`Self::said`] has it.
    #[inline]
    pub fn notes(&self, len: usize) -> Notes {
        let kept = self.copies.len() + len;
        let is_filling = kept >= FLOOR && (kept >= self.budget.window() / 2 || self.budget.is_tight());
        let count = (self.must_tell || self.received - self.told >= UNTOLD).then_some(self.received);
        Notes { count, asks: self.must_ask || (is_filling && !self.is_asking), is_last: false }
    }

    #[inline]
    pub fn said(&mut self, notes: Notes) {
        if let Some(count) = notes.count {
            (self.told, self.must_tell) = (count, false);
        }
        if notes.asks {
            (self.is_asking, self.must_ask) = (true, false);
        }
    }

    /// Whether its notes cannot wait for a frame to go along with.
    #[inline]
    pub fn must_speak(&self) -> bool {
        self.must_tell || self.must_ask
    }

    /// Takes the peer's notes. The loans that they end go to `returned`.
    #[inline]
    pub fn hear(&mut self, notes: Notes, returned: &mut Vec<Token>) -> io::Result<()> {
        self.must_tell |= notes.asks;
        notes.count.map_or(Ok(()), |count| self.forget(count, returned))
    }

    /// Keeps a copy of bytes that were written.
    #[inline]
    pub fn copy(&mut self, bytes: &[u8]) {
        self.change_copies(|copies| copies.extend(bytes));
        match self.pieces.back_mut() {
            Some(Piece { len, lent: None }) => *len += bytes.len(),
            _ if bytes.is_empty() => {}
            _ => self.pieces.push_back(Piece { len: bytes.len(), lent: None }),
        }
        self.written += bytes.len() as u64;
    }

    /// Keeps the place of bytes that were written.
    ///
    /// # Safety
    /// They stay valid and unchanged until this is dropped, or the token of the next [`Self::hold`] is returned.
    pub unsafe fn borrow(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.pieces.push_back(Piece { len: bytes.len(), lent: Some(bytes.as_ptr()) });
            self.written += bytes.len() as u64;
        }
    }

    /// Keeps a loan until the peer has counted all that was written so far.
    pub fn hold(&mut self, token: Token) {
        self.loans.push_back((self.written, token));
    }

    /// Goes back to where the peer says that its last connection stopped.
    pub fn rewind(&mut self, count: u64, returned: &mut Vec<Token>) -> io::Result<()> {
        if count < self.counted {
            return Err(io::Error::new(
                ErrorKind::InvalidData,
                "the peer has lost bytes that it had counted",
            ));
        }
        self.behind = 0;
        self.forget(count, returned)?;
        self.behind = self.written - count;
        Ok(())
    }

    /// The next bytes to send again.
    pub fn unsent(&self) -> &[u8] {
        let (mut skip, mut copied) = ((self.written - self.behind - self.counted) as usize, 0);
        for &Piece { len, lent } in &self.pieces {
            match lent {
                Some(start) if skip < len => {
                    // SAFETY: the piece is kept, so the caller of `borrow` keeps its memory.
                    return unsafe { &std::slice::from_raw_parts(start, len)[skip..] };
                }
                Some(_) => {}
                None if skip < len => {
                    let ((front, back), at) = (self.copies.as_slices(), copied + skip);
                    let rest = if at < front.len() { &front[at..] } else { &back[at - front.len()..] };
                    return &rest[..rest.len().min(len - skip)];
                }
                None => copied += len,
            }
            skip -= len;
        }
        &[]
    }

    /// Notes that some of those were sent.
    pub fn advance(&mut self, len: usize) {
        self.behind -= len as u64;
    }

    #[inline]
    pub fn is_behind(&self) -> bool {
        self.behind != 0
    }

    /// How much of the stream the peer is known to have.
    pub fn counted(&self) -> u64 {
        self.counted
    }

    /// Lets both ends of a link that may have gone quiet free their copies.
    pub fn tidy(&mut self) {
        self.must_tell |= self.received - self.told >= UNTOLD;
        self.shrink();
    }

    /// Ends it, and gives the tokens of its loans.
    pub fn abandon(mut self) -> impl Iterator<Item = Token> {
        std::mem::take(&mut self.loans).into_iter().map(|(_, token)| token)
    }

    fn forget(&mut self, count: u64, returned: &mut Vec<Token>) -> io::Result<()> {
        if count > self.written - self.behind {
            return Err(io::Error::new(
                ErrorKind::InvalidData,
                "the peer has counted bytes that were not sent",
            ));
        }
        self.is_asking = false;
        // A count that was sent again is an old one.
        while let Some(piece) = self.pieces.front_mut().filter(|_| self.counted < count) {
            let len = piece.len.min((count - self.counted) as usize);
            match &mut piece.lent {
                Some(start) => *start = start.wrapping_add(len),
                None => drop(self.copies.drain(..len)),
            }
            (piece.len, self.counted) = (piece.len - len, self.counted + len as u64);
            if piece.len == 0 {
                self.pieces.pop_front();
            }
        }
        let ended = self.loans.partition_point(|&(end, _)| end <= count);
        returned.extend(self.loans.drain(..ended).map(|(_, token)| token));
        if self.budget.is_tight() {
            self.shrink();
        }
        Ok(())
    }

    fn shrink(&mut self) {
        if self.copies.len() < FLOOR {
            self.change_copies(|copies| copies.shrink_to(FLOOR));
        }
    }

    #[inline]
    fn change_copies(&mut self, change: impl FnOnce(&mut VecDeque<u8>)) {
        let before = self.copies.capacity();
        change(&mut self.copies);
        if self.copies.capacity() != before {
            self.budget.used.fetch_add(self.copies.capacity().wrapping_sub(before), Relaxed);
        }
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.copies.capacity(), Relaxed);
    }
}
