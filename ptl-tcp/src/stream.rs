//! The bytes of a link: through a `cipher` if it has one, over one socket after another if it heals.
//!
//! To the outbox and the inbox, a stream that heals is a socket that never fails a write, and is full while it
//! has no connection. A new connection starts with each end's count of what it has read, and goes on from there.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::net::Shutdown;

use rankwire_connect::Records;
use rankwire_ptl::Token;
use socket2::{MaybeUninitSlice, Socket};

use crate::cipher::{Cipher, Spares};
use crate::frame::Notes;
use crate::replay::Replay;

const COUNT_LEN: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    /// The socket is of no more use.
    Down,
    /// It has this much of the peer's count.
    Counting([u8; COUNT_LEN], usize),
    /// It has all of it, for `settle` to act on.
    Counted(u64),
}

pub(crate) struct Stream {
    wire: Wire,
    /// Present if it heals.
    pub replay: Option<Box<Replay>>,
    phase: Phase,
    /// The error of a write, for `check`.
    error: Option<io::Error>,
    /// The connections in a row that have got nothing further, and how far the one before them had got.
    fruitless: (u32, u64),
}

struct Wire {
    socket: Socket,
    cipher: Option<Box<Cipher>>,
}

/// What the streams of a module share.
#[derive(Default)]
pub(crate) struct Writing {
    spares: Spares,
    pub writes: u64,
    pub bytes_replayed: u64,
}

#[inline]
pub(crate) fn unless_full(sent: io::Result<usize>) -> io::Result<usize> {
    sent.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}

/// What is left of two parts after `sent` bytes.
#[inline]
pub(crate) fn unsent<'a>(head: &'a [u8], tail: &'a [u8], sent: usize) -> (&'a [u8], &'a [u8]) {
    (&head[sent.min(head.len())..], &tail[sent.saturating_sub(head.len())..])
}

impl Wire {
    fn new(socket: Socket, records: Records) -> Self {
        Self { socket, cipher: records.is_encrypted().then(|| Box::new(Cipher::new(records))) }
    }

    /// Says how much it took, which is nothing if it is full. After an error, the peer has none of the rest.
    #[inline]
    fn write(&mut self, head: &[u8], tail: &[u8], shared: &mut Writing) -> io::Result<usize> {
        let Some(cipher) = &mut self.cipher else {
            shared.writes += 1;
            return unless_full(if tail.is_empty() {
                self.socket.send_with_flags(head, libc::MSG_NOSIGNAL)
            } else {
                self.socket
                    .send_vectored_with_flags(&[IoSlice::new(head), IoSlice::new(tail)], libc::MSG_NOSIGNAL)
            });
        };
        let mut taken = 0;
        while cipher.unsent() == 0 && taken < head.len() + tail.len() {
            let (head, tail) = unsent(head, tail, taken);
            taken += cipher.seal(head, tail, &mut shared.spares);
            shared.writes += 1;
            // What a failure leaves unsent meets it again in `flush`.
            let _ = cipher.flush(&self.socket, &mut shared.spares);
        }
        Ok(taken)
    }

    #[inline]
    fn flush(&mut self, shared: &mut Writing) -> io::Result<usize> {
        let Some(cipher) = self.cipher.as_mut().filter(|cipher| cipher.unsent() != 0) else { return Ok(0) };
        shared.writes += 1;
        unless_full(cipher.flush(&self.socket, &mut shared.spares))
    }

    #[inline]
    fn read(
        &mut self,
        [first, second]: [&mut [MaybeUninit<u8>]; 2],
        spares: &mut Spares,
    ) -> io::Result<usize> {
        let got = match &mut self.cipher {
            Some(cipher) => cipher.read(&self.socket, [first, second], spares)?,
            None if first.is_empty() => self.socket.recv(second)?,
            None => self.socket.recv_vectored(&mut [first, second].map(MaybeUninitSlice::new))?.0,
        };
        if got == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(got) }
    }
}

impl Stream {
    pub fn new(socket: Socket, records: Records, replay: Option<Replay>) -> Self {
        let (wire, replay) = (Wire::new(socket, records), replay.map(Box::new));
        Self { wire, replay, phase: Phase::Open, error: None, fruitless: (0, 0) }
    }

    #[inline]
    pub fn socket(&self) -> &Socket {
        &self.wire.socket
    }

    pub fn into_socket(self) -> Socket {
        self.wire.socket
    }

    pub fn is_encrypted(&self) -> bool {
        self.wire.cipher.is_some()
    }

    pub fn is_worn(&self) -> bool {
        self.wire.cipher.as_ref().is_some_and(|cipher| cipher.records.is_worn())
    }

    #[inline]
    pub fn is_down(&self) -> bool {
        matches!(self.phase, Phase::Down)
    }

    /// Whether the socket has all that was written.
    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.wire.cipher.as_ref().is_none_or(|cipher| cipher.unsent() == 0)
            && self.replay.as_ref().is_none_or(|replay| self.is_open() && !replay.is_behind())
    }

    #[inline]
    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open) && self.error.is_none()
    }

    /// How many connections in a row have ended with the peer no further than before.
    pub fn fruitless(&self) -> u32 {
        self.fruitless.0
    }

    /// Says how much it took, which is nothing if it is full.
    #[inline]
    pub fn write(&mut self, head: &[u8], tail: &[u8], shared: &mut Writing) -> io::Result<usize> {
        let sent = self.attempt(|wire| wire.write(head, tail, shared))?;
        if let Some(replay) = &mut self.replay {
            replay.copy(&head[..sent.min(head.len())]);
            replay.copy(&tail[..sent.saturating_sub(head.len())]);
        }
        Ok(sent)
    }

    /// The same for a `tail` that is lent. In clear text, `splice` may write both instead.
    ///
    /// # Safety
    /// If it heals, `tail` stays valid and unchanged as [`Replay::borrow`] demands.
    pub unsafe fn write_lent(
        &mut self,
        (head, tail): (&[u8], &[u8]),
        splice: Option<impl FnOnce(&Socket) -> io::Result<usize>>,
        shared: &mut Writing,
    ) -> io::Result<usize> {
        let sent = self.attempt(|wire| match splice.filter(|_| wire.cipher.is_none()) {
            Some(splice) => splice(&wire.socket),
            None => wire.write(head, tail, shared),
        })?;
        if let Some(replay) = &mut self.replay {
            replay.copy(&head[..sent.min(head.len())]);
            // SAFETY: the caller's promise.
            unsafe { replay.borrow(&tail[..sent.saturating_sub(head.len())]) };
        }
        Ok(sent)
    }

    #[inline]
    fn attempt(&mut self, write: impl FnOnce(&mut Wire) -> io::Result<usize>) -> io::Result<usize> {
        match &self.replay {
            None => write(&mut self.wire),
            Some(_) if !self.is_flushed() => Ok(0),
            Some(_) => Ok(write(&mut self.wire).map_err(|error| self.error = Some(error)).unwrap_or(0)),
        }
    }

    /// Writes what it took and the socket has not, and says whether anything left.
    #[inline]
    pub fn flush(&mut self, shared: &mut Writing) -> io::Result<bool> {
        if self.is_flushed() { Ok(false) } else { self.catch_up(shared) }
    }

    fn catch_up(&mut self, shared: &mut Writing) -> io::Result<bool> {
        let is_open = self.is_open();
        let Some(replay) = &mut self.replay else { return Ok(self.wire.flush(shared)? != 0) };
        let (mut moved, mut result) =
            (false, if is_open { self.wire.flush(shared) } else { return Ok(false) });
        moved |= matches!(result, Ok(1..));
        while replay.is_behind() && result.is_ok() {
            result = self.wire.write(replay.unsent(), &[], shared);
            let Ok(sent @ 1..) = result else { break };
            replay.advance(sent);
            (moved, shared.bytes_replayed) = (true, shared.bytes_replayed + sent as u64);
        }
        self.error = result.err();
        Ok(moved)
    }

    /// The error that a write has met. A stream that heals gives it only here.
    #[inline]
    pub fn check(&self) -> io::Result<()> {
        self.error.as_ref().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }

    /// Fills one place and then the other. It falls short only if no more is to be had now. The end is an error.
    #[inline]
    pub fn read(&mut self, places: [&mut [MaybeUninit<u8>]; 2], spares: &mut Spares) -> io::Result<usize> {
        if let Phase::Counting(count, len) = self.phase {
            self.read_count(count, len, spares)?;
        }
        let got = self.wire.read(places, spares)?;
        if let Some(replay) = &mut self.replay {
            replay.received += got as u64;
        }
        Ok(got)
    }

    #[cold]
    fn read_count(&mut self, count: [u8; COUNT_LEN], mut len: usize, spares: &mut Spares) -> io::Result<()> {
        let mut count = count.map(MaybeUninit::new);
        len += self.wire.read([&mut [], &mut count[len..]], spares)?;
        // SAFETY: all bytes had a value, and a read only writes values.
        let count = count.map(|byte| unsafe { byte.assume_init() });
        if len < COUNT_LEN {
            self.phase = Phase::Counting(count, len);
            return Err(ErrorKind::WouldBlock.into());
        }
        self.phase = Phase::Counted(u64::from_le_bytes(count));
        Ok(())
    }

    /// Acts on what the last reads have brought. The loans that this ends go to `returned`.
    #[inline]
    pub fn settle(&mut self, notes: Notes, returned: &mut Vec<Token>) -> io::Result<()> {
        let Some(replay) = &mut self.replay else { return Ok(()) };
        if let Phase::Counted(count) = self.phase {
            replay.rewind(count, returned)?;
            if !replay.is_behind() || replay.counted() != self.fruitless.1 {
                self.fruitless = (0, replay.counted());
            }
            self.phase = Phase::Open;
        }
        replay.hear(notes, returned)
    }

    /// Gives the socket up, so that the peer notices.
    pub fn go_down(&mut self) {
        let _ = self.wire.socket.shutdown(Shutdown::Both);
        (self.phase, self.error, self.wire.cipher) = (Phase::Down, None, None);
    }

    /// Goes on over another socket.
    pub fn resume(&mut self, socket: Socket, records: Records, shared: &mut Writing) {
        let count = self.replay.as_ref().map_or(0, |replay| replay.received).to_le_bytes();
        (self.wire, self.phase) = (Wire::new(socket, records), Phase::Counting([0; COUNT_LEN], 0));
        self.fruitless.0 += 1;
        // A new socket has room for it.
        self.error =
            match self.wire.write(&count, &[], shared).and_then(|len| Ok((len, self.wire.flush(shared)?))) {
                Ok((COUNT_LEN, _)) => None,
                Ok(_) => Some(ErrorKind::WriteZero.into()),
                Err(error) => Some(error),
            };
    }
}
