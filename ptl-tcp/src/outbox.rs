//! The sending half of a link: what the socket has not taken yet.

use std::io::{self, ErrorKind, IoSlice};

use rankwire_ptl::{FreeList, Token};
use socket2::Socket;

use crate::frame::{self, Prefix};
use crate::splice::{Pipe, Splicer};

/// The most bytes that frames are gathered to: one segment on loopback.
const BATCH: usize = 64_000;

/// A frame whose payload is still its lender's.
struct Loan {
    prefix: Prefix,
    payload: *const [u8],
    token: Token,
    /// Present while the payload goes as pages.
    pipe: Option<Pipe>,
}

// SAFETY: the lender leaves the payload alone until its token returns, whichever thread has it.
unsafe impl Send for Loan {}

impl Loan {
    fn len(&self) -> usize {
        self.prefix.len() + self.payload.len()
    }

    /// Writes on from byte `from`, and says how many left.
    fn write(&mut self, socket: &Socket, from: usize, shared: &mut Sending) -> io::Result<usize> {
        // SAFETY: the loan has not ended, so the caller of `write_or_borrow` keeps the payload.
        let (head, tail) = unsent(&self.prefix, unsafe { &*self.payload }, from);
        let Some(pipe) = &mut self.pipe else { return shared.write(socket, head, tail) };
        if !head.is_empty() {
            shared.writes += 1;
            let sent = unless_full(socket.send_with_flags(head, libc::MSG_NOSIGNAL | libc::MSG_MORE))?;
            if sent < head.len() {
                return Ok(sent);
            }
        }
        let sent = match shared.splicer.write(pipe, socket, tail)? {
            Some(sent) => {
                shared.bytes_spliced += sent as u64;
                sent
            }
            None => {
                shared.splicer.give(self.pipe.take());
                shared.write(socket, tail, &[])?
            }
        };
        Ok(head.len() + sent)
    }

    fn end(&mut self, shared: &mut Sending) -> Token {
        shared.splicer.give(self.pipe.take());
        self.token
    }
}

/// At most one loan, and behind it at most one fragment of copied frames.
#[derive(Default)]
pub(crate) struct Outbox {
    loan: Option<Loan>,
    fragment: Option<Vec<u8>>,
    /// The bytes that have left, of the loan if there is one, or else of the fragment.
    sent: usize,
}

/// What the outboxes of a module share.
pub(crate) struct Sending {
    pub fragments: FreeList<Vec<u8>>,
    /// Loans that were sent whole, and are yet to be reported.
    pub returned: Vec<Token>,
    pub splicer: Splicer,
    pub writes: u64,
    pub bytes_spliced: u64,
}

impl Outbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.loan.is_none() && self.fragment.is_none()
    }

    /// The bytes that are queued.
    pub fn len(&self) -> usize {
        let lent = self.loan.as_ref().map_or(0, Loan::len);
        lent + self.fragment.as_ref().map_or(0, Vec::len) - self.sent
    }

    /// Copies a frame behind what is queued, unless that would overfill the fragment or none is free.
    #[inline]
    pub fn append(&mut self, prefix: &Prefix, payload: &[u8], shared: &mut Sending) -> bool {
        let fragment = match &mut self.fragment {
            Some(fragment) if fragment.len() + prefix.len() + payload.len() <= BATCH => fragment,
            Some(_) => return false,
            None => match shared.fragments.take(frame::fragment) {
                Some(fragment) => self.fragment.insert(fragment),
                None => return false,
            },
        };
        fragment.extend_from_slice(prefix);
        fragment.extend_from_slice(payload);
        true
    }

    /// Writes a frame from the caller's memory, and copies what the socket refuses. The outbox must
    /// be empty, and a fragment available.
    #[inline]
    pub fn write_or_copy(
        &mut self,
        socket: &Socket,
        prefix: &Prefix,
        payload: &[u8],
        shared: &mut Sending,
    ) -> io::Result<()> {
        let sent = shared.write(socket, prefix, payload)?;
        if sent < prefix.len() + payload.len() {
            let mut fragment = shared.fragments.take(frame::fragment).expect("a fragment is available");
            let (head, tail) = unsent(prefix, payload, sent);
            fragment.extend_from_slice(head);
            fragment.extend_from_slice(tail);
            self.fragment = Some(fragment);
        }
        Ok(())
    }

    /// Writes a frame from the caller's memory, and borrows what the socket refuses. The outbox must
    /// be empty. With `as_pages`, the socket may get the payload's pages.
    ///
    /// # Safety
    /// Unless the outbox is still empty, `payload` stays valid and unchanged until `token` comes back
    /// through [`Sending::returned`] or [`Self::abandon`].
    pub unsafe fn write_or_borrow(
        &mut self,
        socket: &Socket,
        prefix: Prefix,
        payload: &[u8],
        token: Token,
        as_pages: bool,
        shared: &mut Sending,
    ) -> io::Result<()> {
        let pipe = as_pages.then(|| shared.splicer.take()).flatten();
        let mut loan = Loan { prefix, payload, token, pipe };
        let sent = loan.write(socket, 0, shared);
        match sent {
            Ok(sent) if sent < loan.len() => (self.loan, self.sent) = (Some(loan), sent),
            _ => _ = loan.end(shared),
        }
        sent.map(drop)
    }

    /// Writes what is queued, as far as the socket has room, and says whether anything left.
    pub fn drain(&mut self, socket: &Socket, shared: &mut Sending) -> io::Result<bool> {
        let mut moved = false;
        if let Some(loan) = &mut self.loan {
            let sent = loan.write(socket, self.sent, shared)?;
            self.sent += sent;
            if self.sent < loan.len() {
                return Ok(sent > 0);
            }
            let token = loan.end(shared);
            shared.returned.push(token);
            (self.loan, self.sent, moved) = (None, 0, true);
        }
        if let Some(fragment) = &self.fragment {
            let sent = shared.write(socket, &fragment[self.sent..], &[])?;
            self.sent += sent;
            moved |= sent > 0;
            if self.sent == fragment.len() {
                self.release(shared);
            }
        }
        Ok(moved)
    }

    /// Drops what is queued, and gives the token of a loan that this ends.
    pub fn abandon(&mut self, shared: &mut Sending) -> Option<Token> {
        self.release(shared);
        self.loan.take().map(|mut loan| loan.end(shared))
    }

    fn release(&mut self, shared: &mut Sending) {
        self.sent = 0;
        if let Some(mut fragment) = self.fragment.take() {
            fragment.clear();
            shared.fragments.give(fragment);
        }
    }
}

impl Sending {
    /// One system call. A full socket takes zero bytes.
    #[inline]
    fn write(&mut self, socket: &Socket, head: &[u8], tail: &[u8]) -> io::Result<usize> {
        self.writes += 1;
        let result = if tail.is_empty() {
            socket.send_with_flags(head, libc::MSG_NOSIGNAL)
        } else {
            socket.send_vectored_with_flags(&[IoSlice::new(head), IoSlice::new(tail)], libc::MSG_NOSIGNAL)
        };
        unless_full(result)
    }
}

#[inline]
fn unless_full(sent: io::Result<usize>) -> io::Result<usize> {
    sent.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}

/// What is left of a frame after `sent` bytes.
fn unsent<'a>(prefix: &'a Prefix, payload: &'a [u8], sent: usize) -> (&'a [u8], &'a [u8]) {
    (&prefix[sent.min(prefix.len())..], &payload[sent.saturating_sub(prefix.len())..])
}
