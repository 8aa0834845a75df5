//! The sending half of a link: what its stream has not taken yet.

use std::io;

use rankwire_ptl::{FreeList, Token};
use socket2::Socket;

use crate::frame::{self, Prefix};
use crate::splice::{Pipe, Splicer};
use crate::stream::{Stream, Writing, unless_full, unsent};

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
    fn write(&mut self, stream: &mut Stream, from: usize, shared: &mut Sending) -> io::Result<usize> {
        // SAFETY: the loan has not ended, so the caller of `write_or_borrow` keeps the payload.
        let (head, tail) = unsent(&self.prefix, unsafe { &*self.payload }, from);
        let (pipe, Sending { splicer, writing, bytes_spliced, .. }) = (&mut self.pipe, shared);
        let splice = pipe.is_some().then_some(|socket: &Socket| {
            if !head.is_empty() {
                let sent = unless_full(socket.send_with_flags(head, libc::MSG_NOSIGNAL | libc::MSG_MORE))?;
                if sent < head.len() {
                    return Ok(sent);
                }
            }
            let spliced = pipe.as_mut().map_or(Ok(None), |pipe| splicer.write(pipe, socket, tail));
            let sent = spliced.transpose().map(|sent| sent.inspect(|&sent| *bytes_spliced += sent as u64));
            let sent = sent.unwrap_or_else(|| {
                splicer.give(pipe.take());
                unless_full(socket.send_with_flags(tail, libc::MSG_NOSIGNAL))
            });
            // The head has left, so that is reported. The next call meets the error again.
            if head.is_empty() { sent } else { Ok(head.len() + sent.unwrap_or(0)) }
        });
        writing.writes += u64::from(splice.is_some() && !head.is_empty());
        // SAFETY: a stream that heals gets the token when the loan has been written, or is dropped with its link.
        unsafe { stream.write_lent((head, tail), splice, writing) }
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
    /// Loans that have ended well, and are yet to be reported.
    pub returned: Vec<Token>,
    pub splicer: Splicer,
    pub writing: Writing,
    pub bytes_spliced: u64,
    /// Whether anything that was queued has left, since the module last took this.
    pub moved: bool,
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
        stream: &mut Stream,
        prefix: &Prefix,
        payload: &[u8],
        shared: &mut Sending,
    ) -> io::Result<()> {
        let sent = stream.write(prefix, payload, &mut shared.writing)?;
        if sent < prefix.len() + payload.len() {
            let mut fragment = shared.fragments.take(frame::fragment).expect("a fragment is available");
            let (head, tail) = unsent(prefix, payload, sent);
            fragment.extend_from_slice(head);
            fragment.extend_from_slice(tail);
            self.fragment = Some(fragment);
        }
        Ok(())
    }

    /// Writes a frame from the caller's memory, and says whether that stays borrowed: because the stream refuses
    /// some, or may need it again. The outbox must be empty. With `as_pages`, the socket may get the payload's pages.
    ///
    /// # Safety
    /// A borrowed `payload` stays valid and unchanged until `token` comes back through [`Sending::returned`], or
    /// the outbox and the stream's replay are abandoned.
    pub unsafe fn write_or_borrow(
        &mut self,
        stream: &mut Stream,
        prefix: Prefix,
        payload: &[u8],
        token: Token,
        as_pages: bool,
        shared: &mut Sending,
    ) -> io::Result<bool> {
        let pipe = (as_pages && !stream.is_encrypted()).then(|| shared.splicer.take()).flatten();
        let mut loan = Loan { prefix, payload, token, pipe };
        let sent = loan.write(stream, 0, shared);
        match sent {
            Ok(sent) if sent < loan.len() => (self.loan, self.sent) = (Some(loan), sent),
            _ => {
                loan.end(shared);
                stream.replay.iter_mut().for_each(|replay| replay.hold(token));
            }
        }
        sent.map(|_| self.loan.is_some() || stream.replay.is_some())
    }

    /// Writes what is queued, as far as the stream has room.
    #[inline]
    pub fn drain(&mut self, stream: &mut Stream, shared: &mut Sending) -> io::Result<()> {
        shared.moved |= stream.flush(&mut shared.writing)?;
        if self.is_empty() { Ok(()) } else { self.write_queue(stream, shared) }
    }

    fn write_queue(&mut self, stream: &mut Stream, shared: &mut Sending) -> io::Result<()> {
        if let Some(loan) = &mut self.loan {
            let sent = loan.write(stream, self.sent, shared)?;
            self.sent += sent;
            shared.moved |= sent > 0;
            if self.sent < loan.len() {
                return Ok(());
            }
            let token = loan.end(shared);
            match &mut stream.replay {
                Some(replay) => replay.hold(token),
                None => shared.returned.push(token),
            }
            (self.loan, self.sent) = (None, 0);
        }
        if let Some(fragment) = &self.fragment {
            let sent = stream.write(&fragment[self.sent..], &[], &mut shared.writing)?;
            self.sent += sent;
            shared.moved |= sent > 0;
            if self.sent == fragment.len() {
                self.release(shared);
            }
        }
        Ok(())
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
    pub fn new(fragments: FreeList<Vec<u8>>, splicer: Splicer) -> Self {
        let (returned, writing) = Default::default();
        Self { fragments, returned, splicer, writing, bytes_spliced: 0, moved: false }
    }
}
