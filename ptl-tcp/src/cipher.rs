//! A connection's bytes, cut into encrypted records. Nothing is handed on before its record has been checked.

use std::io::{self, ErrorKind, Read};
use std::mem::MaybeUninit;
use std::ops::Range;

use rankwire_connect::Records;
use socket2::Socket;

/// The content of a full record: whole cache lines.
const RECORD: usize = Records::LONGEST / 64 * 64;
/// The most for one system call: two full records, and the ends of a frame that is a power of two.
const BUFFER: usize = 2 * (RECORD + Records::OVERHEAD) + (1 << 10);
/// A prefix and a payload share a record up to this length. Beyond it, a second record is cheaper than the copy.
const JOINED: usize = 2 << 10;
/// The most buffers that are kept for later.
const SPARES: usize = 4;

/// The buffers that no connection needs now. A connection has one only while it is between two system calls.
#[derive(Default)]
pub(crate) struct Spares(Vec<Vec<u8>>);

/// A buffer from [`Spares`], or none, and the part of it that waits.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    waiting: Range<usize>,
}

impl Buffer {
    #[inline]
    fn take(&mut self, spares: &mut Spares) {
        if self.bytes.is_empty() {
            self.bytes = spares.0.pop().unwrap_or_else(|| vec![0; BUFFER]);
        }
    }

    #[inline]
    fn give_if_idle(&mut self, spares: &mut Spares) {
        if self.waiting.is_empty() && !self.bytes.is_empty() {
            let Self { bytes, .. } = std::mem::take(self);
            if spares.0.len() < SPARES {
                spares.0.push(bytes);
            }
        }
    }

    #[inline]
    fn waiting(&self) -> &[u8] {
        &self.bytes[self.waiting.clone()]
    }
}

pub(crate) struct Cipher {
    pub records: Records,
    /// Records that the socket has yet to take, records that have come, and the content of one.
    output: Buffer,
    input: Buffer,
    opened: Buffer,
    /// How the stream ended, if what came before has only just been handed on.
    end: Option<io::Error>,
}

impl Cipher {
    pub fn new(records: Records) -> Self {
        let [output, input, opened] = Default::default();
        Self { records, output, input, opened, end: None }
    }

    /// The bytes that were sealed, and have yet to leave.
    #[inline]
    pub fn unsent(&self) -> usize {
        self.output.waiting.len()
    }

    /// Encrypts as much as one system call is to carry, and says how much. Nothing may be unsent.
    #[inline]
    pub fn seal(&mut self, head: &[u8], tail: &[u8], spares: &mut Spares) -> usize {
        self.output.take(spares);
        let (out, total) = (&mut self.output.bytes[..], head.len() + tail.len());
        if total <= JOINED {
            let (out, joined) = out.split_at_mut(JOINED + Records::OVERHEAD);
            joined[..head.len()].copy_from_slice(head);
            joined[head.len()..total].copy_from_slice(tail);
            self.output.waiting = 0..self.records.seal(&joined[..total], out);
            return total;
        }
        let (mut taken, mut end) = (0, 0);
        for content in head.chunks(RECORD).chain(tail.chunks(RECORD)) {
            if end + content.len() + Records::OVERHEAD > BUFFER {
                break;
            }
            end += self.records.seal(content, &mut out[end..]);
            taken += content.len();
        }
        self.output.waiting = 0..end;
        taken
    }

    /// Writes what is unsent, and says how much left.
    #[inline]
    pub fn flush(&mut self, socket: &Socket, spares: &mut Spares) -> io::Result<usize> {
        let sent = socket.send_with_flags(self.output.waiting(), libc::MSG_NOSIGNAL)?;
        self.output.waiting.start += sent;
        self.output.give_if_idle(spares);
        Ok(sent)
    }

    /// Reads as a socket does: it falls short only if no more is to be had now.
    #[inline]
    pub fn read(
        &mut self,
        socket: &Socket,
        places: [&mut [MaybeUninit<u8>]; 2],
        spares: &mut Spares,
    ) -> io::Result<usize> {
        let (mut got, mut is_drained) = (0, false);
        'places: for mut place in places {
            while !place.is_empty() {
                if self.opened.waiting.is_empty() && !self.open_next(socket, &mut is_drained, spares)? {
                    break 'places;
                }
                let len = place.len().min(self.opened.waiting.len());
                let (now, later) = place.split_at_mut(len);
                // SAFETY: both have `len` bytes, and the buffer is our own.
                unsafe {
                    now.as_mut_ptr()
                        .cast::<u8>()
                        .copy_from_nonoverlapping(self.opened.waiting().as_ptr(), len)
                };
                (place, got, self.opened.waiting.start) = (later, got + len, self.opened.waiting.start + len);
            }
        }
        self.opened.give_if_idle(spares);
        self.input.give_if_idle(spares);
        if got == 0 { Err(self.end.take().unwrap_or_else(|| ErrorKind::WouldBlock.into())) } else { Ok(got) }
    }

    /// Opens the next record, and says whether there was one.
    #[inline]
    fn open_next(
        &mut self,
        mut socket: &Socket,
        is_drained: &mut bool,
        spares: &mut Spares,
    ) -> io::Result<bool> {
        let input = &mut self.input;
        loop {
            let len = Records::length(input.waiting())?;
            if let Some(record) = input.waiting().get(..len) {
                self.opened.take(spares);
                self.opened.waiting = 0..self.records.open(record, &mut self.opened.bytes)?;
                input.waiting.start += len;
                return Ok(true);
            }
            if *is_drained || self.end.is_some() {
                return Ok(false);
            }
            input.take(spares);
            if input.waiting.is_empty() || input.waiting.start + len > BUFFER {
                input.bytes.copy_within(input.waiting.clone(), 0);
                input.waiting = 0..input.waiting.len();
            }
            match socket.read(&mut input.bytes[input.waiting.end..]) {
                Ok(0) => self.end = Some(ErrorKind::UnexpectedEof.into()),
                Ok(got) => {
                    input.waiting.end += got;
                    *is_drained = input.waiting.end < BUFFER;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => *is_drained = true,
                Err(error) => self.end = Some(error),
            }
        }
    }
}
