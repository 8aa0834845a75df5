//! The receiving half of a link: from bytes to frames.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;

use rankwire_ptl::{FreeList, PeerId, Placement, Sink, Token};

use crate::cipher::Spares;
use crate::frame::{self, MAX_PAYLOAD, Notes};
use crate::stream::Stream;

/// What a read takes when the next frame's length is unknown. It holds hundreds of small frames,
/// and leaves most of a long one in the socket, to be read into place.
const READ_AHEAD: usize = 16 << 10;
/// What a read takes beyond a long payload, which another is likely to follow.
const READ_PAST: usize = 256;
/// A shorter payload is copied from the buffer, which saves a read of its own.
const PLACE_FROM: usize = READ_AHEAD;
/// How far a fragment may grow ahead of the bytes that have arrived. Past this size it doubles.
const GROWTH: usize = 1 << 20;
/// The most reads for one link in one turn.
const READS: usize = 8;

/// Why a link stopped reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Read {
    /// The socket had nothing.
    Nothing,
    /// The socket had something, and now has nothing.
    Drained,
    /// The socket may have more.
    Partly,
    /// No fragment is free.
    Starved,
}

/// A payload that is being read into the sink's memory.
struct Landing {
    placement: Placement,
    len: usize,
    filled: usize,
    notes: Notes,
}

#[derive(Default)]
pub(crate) struct Inbox {
    /// Held between turns only in mid-frame: the frame's bytes so far, or empty during a landing.
    fragment: Option<Vec<u8>>,
    landing: Option<Landing>,
    /// Whether the fragment holds the start of a long frame that the sink had no place for.
    gathering: bool,
    /// Whether a frame has asked to be acknowledged at once.
    owes_ack: bool,
    /// The notes of the frames that have come whole, for the link to take.
    pub heard: Notes,
}

/// What the inboxes of a module share.
pub(crate) struct Receiving {
    pub fragments: FreeList<Vec<u8>>,
    spares: Spares,
    /// The links that are in mid-frame.
    pub unfinished: usize,
    pub reads: u64,
    pub frames: u64,
    pub bytes: u64,
}

impl Inbox {
    /// Reads and delivers. The end of the stream is an error.
    #[inline]
    pub fn receive(
        &mut self,
        stream: &mut Stream,
        peer: PeerId,
        shared: &mut Receiving,
        sink: &mut dyn Sink,
    ) -> io::Result<Read> {
        shared.unfinished -= usize::from(self.fragment.is_some());
        let Some(mut fragment) = self.fragment.take().or_else(|| shared.fragments.take(frame::fragment))
        else {
            return Ok(Read::Starved);
        };
        let result = self.read_frames(stream, peer, &mut fragment, shared, sink);
        if std::mem::take(&mut self.owes_ack) {
            // Where this fails, the sender's own pushes move its frames.
            let _ = stream.socket().set_tcp_quickack(true);
        }
        if fragment.is_empty() && self.landing.is_none() {
            shared.fragments.give(fragment);
        } else {
            shared.unfinished += 1;
            self.fragment = Some(fragment);
        }
        result
    }

    /// Whether `receive` would find a fragment to read into.
    pub fn can_read(&self, shared: &Receiving) -> bool {
        self.fragment.is_some() || shared.fragments.available() > 0
    }

    /// Drops a frame that was cut short, and gives the token of a placement that this ends.
    pub fn abandon(&mut self, shared: &mut Receiving) -> Option<Token> {
        if let Some(mut fragment) = self.fragment.take() {
            fragment.clear();
            shared.fragments.give(fragment);
            shared.unfinished -= 1;
        }
        self.landing.take().map(|landing| landing.placement.token)
    }

    #[inline]
    fn read_frames(
        &mut self,
        stream: &mut Stream,
        peer: PeerId,
        fragment: &mut Vec<u8>,
        shared: &mut Receiving,
        sink: &mut dyn Sink,
    ) -> io::Result<Read> {
        for round in 0..READS {
            let (ahead, last) = self.reach(fragment, shared);
            shared.reads += 1;
            let short = match self.read(stream, fragment, ahead, &mut shared.spares) {
                Ok(short) => short,
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) => return Ok(if round == 0 { Read::Nothing } else { Read::Drained }),
            };
            if let Some(landing) = self.landing.take_if(|landing| landing.filled == landing.len) {
                sink.landed(landing.placement.token, true);
                self.heard.add(landing.notes);
            }
            let wanted = self.deliver(peer, fragment, shared, sink)?;
            if short {
                return Ok(Read::Drained);
            }
            if last || !wanted {
                break;
            }
        }
        Ok(Read::Partly)
    }

    /// How many bytes to read into the fragment next, and whether to end the turn after that.
    #[inline]
    fn reach(&self, fragment: &[u8], shared: &Receiving) -> (usize, bool) {
        if fragment.is_empty() && self.landing.is_none() {
            return (READ_AHEAD, false);
        }
        // Others may be waiting for the last fragment, so then stop where it can be given back.
        let last = shared.fragments.available() == 0;
        let missing = if self.landing.is_some() { 0 } else { frame::missing(fragment) };
        let long = self.landing.is_some() || self.gathering;
        let beyond = if long { READ_PAST } else { READ_AHEAD };
        (missing.min(fragment.len().max(GROWTH)) + if last { 0 } else { beyond }, last)
    }

    /// One read: the rest of the landing, then `ahead` bytes. Says whether it fell short.
    #[inline]
    fn read(
        &mut self,
        stream: &mut Stream,
        fragment: &mut Vec<u8>,
        ahead: usize,
        spares: &mut Spares,
    ) -> io::Result<bool> {
        fragment.reserve_exact(ahead);
        let spare = &mut fragment.spare_capacity_mut()[..ahead];
        let (got, placed, asked) = match &mut self.landing {
            None => (stream.read([&mut [], spare], spares)?, 0, ahead),
            Some(landing) => {
                let missing = landing.len - landing.filled;
                // SAFETY: the placement is valid for writes of `len` bytes until it has landed.
                let rest = unsafe {
                    let start = landing.placement.destination.add(landing.filled);
                    std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>(), missing)
                };
                let got = stream.read([rest, spare], spares)?;
                landing.filled += got.min(missing);
                (got, got.min(missing), missing + ahead)
            }
        };
        // SAFETY: the stream wrote the bytes that were not placed to the start of `spare`.
        unsafe { fragment.set_len(fragment.len() + got - placed) };
        Ok(got < asked)
    }

    /// Hands over every whole frame, and finds a place for a long one that has begun. Says whether
    /// the sink wants more.
    #[inline]
    fn deliver(
        &mut self,
        peer: PeerId,
        fragment: &mut Vec<u8>,
        shared: &mut Receiving,
        sink: &mut dyn Sink,
    ) -> io::Result<bool> {
        let (mut rest, mut wanted) = (&fragment[..], true);
        while let Some((header, len, after)) = frame::split(rest) {
            if let Some((payload, after)) = after.split_at_checked(len) {
                let notes = frame::notes(rest).inspect(|&(notes, _)| self.heard.add(notes));
                if notes.is_none_or(|(_, is_bare)| !is_bare) {
                    wanted &= sink.frame(peer, header, payload);
                    shared.count(len);
                }
                self.owes_ack |= frame::awaits_ack(rest);
                (rest, self.gathering) = (after, false);
                continue;
            }
            if len > MAX_PAYLOAD {
                return Err(io::Error::new(
                    ErrorKind::InvalidData,
                    format!("the peer announced a frame of {len} bytes"),
                ));
            }
            if len >= PLACE_FROM && !self.gathering {
                if let Some(placement) = sink.shelter(peer, header, len) {
                    // SAFETY: the placement has room for `len` bytes, and `after` is shorter.
                    unsafe { placement.destination.copy_from_nonoverlapping(after.as_ptr(), after.len()) };
                    let (notes, _) = frame::notes(rest).unwrap_or_default();
                    self.landing = Some(Landing { placement, len, filled: after.len(), notes });
                    rest = &[];
                    shared.count(len);
                } else {
                    self.gathering = true;
                }
            }
            break;
        }
        let used = fragment.len() - rest.len();
        fragment.drain(..used);
        Ok(wanted)
    }
}

impl Receiving {
    pub fn new(fragments: FreeList<Vec<u8>>) -> Self {
        Self { fragments, spares: Spares::default(), unfinished: 0, reads: 0, frames: 0, bytes: 0 }
    }

    #[inline]
    fn count(&mut self, len: usize) {
        self.frames += 1;
        self.bytes += len as u64;
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use rankwire_ptl::conformance::Recorder;

    use super::*;

    #[test]
    fn an_announced_length_takes_no_memory_until_its_bytes_come() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let mut ours = Stream::new(ours.into(), Default::default(), None);
        let (mut inbox, mut sink) = (Inbox::default(), Recorder::default());
        let mut shared = Receiving::new(FreeList::new(1, 2, 1));
        sink.up(PeerId(1));
        theirs.write_all(&frame::prefix(&[0; 16], MAX_PAYLOAD)).unwrap();
        for _ in 0..2 {
            inbox.receive(&mut ours, PeerId(1), &mut shared, &mut sink).unwrap();
        }
        assert!(inbox.fragment.unwrap().capacity() < MAX_PAYLOAD / 8);
    }
}
