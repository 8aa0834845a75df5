//! Frames in the stream: each is its header, the length of its payload, and the payload.

use rankwire_ptl::{Error, HEADER_LEN, Header, PeerId, Placement, Sink, Token};

use super::tally::Tally;

/// The longest payload of a frame.
pub(crate) const MAX_PAYLOAD: usize = 4 << 20;
const PREFIX_LEN: usize = HEADER_LEN + 4;

/// What goes before a payload.
pub(super) fn prefix(header: &Header, len: usize) -> [u8; PREFIX_LEN] {
    let mut prefix = [0; PREFIX_LEN];
    prefix[..HEADER_LEN].copy_from_slice(header);
    prefix[HEADER_LEN..].copy_from_slice(&u32::try_from(len).unwrap_or(u32::MAX).to_le_bytes());
    prefix
}

enum Stage {
    Prefix { filled: usize },
    Gathering { len: usize },
    Placing { placement: Placement, filled: usize, len: usize },
}

/// Turns the segments of a stream, in order, back into frames.
pub(super) struct Assembler {
    peer: PeerId,
    stage: Stage,
    prefix: [u8; PREFIX_LEN],
    gathered: Vec<u8>,
}

impl Assembler {
    pub fn new(peer: PeerId) -> Self {
        Self { peer, stage: Stage::Prefix { filled: 0 }, prefix: [0; PREFIX_LEN], gathered: Vec::new() }
    }

    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut dyn Sink, tally: &mut Tally) -> Result<(), Error> {
        while !bytes.is_empty() {
            match &mut self.stage {
                Stage::Prefix { filled } => {
                    let part = take(&mut bytes, PREFIX_LEN - *filled);
                    self.prefix[*filled..][..part.len()].copy_from_slice(part);
                    *filled += part.len();
                    if *filled == PREFIX_LEN {
                        *filled = 0;
                        self.begin(&mut bytes, sink, tally)?;
                    }
                }
                &mut Stage::Gathering { len } => {
                    self.gathered.extend_from_slice(take(&mut bytes, len - self.gathered.len()));
                    if self.gathered.len() == len {
                        sink.frame(self.peer, &self.header(), &self.gathered);
                        self.gathered.clear();
                        self.stage = Stage::Prefix { filled: 0 };
                    }
                }
                Stage::Placing { placement, filled, len } => {
                    let part = take(&mut bytes, *len - *filled);
                    // SAFETY: the sink lent `len` bytes until `landed`, and `part` ends within them.
                    // Lent memory is not a datagram's.
                    unsafe { placement.destination.add(*filled).copy_from(part.as_ptr(), part.len()) };
                    *filled += part.len();
                    if filled == len {
                        let token = placement.token;
                        self.stage = Stage::Prefix { filled: 0 };
                        sink.landed(token, true);
                    }
                }
            }
        }
        Ok(())
    }

    pub fn shrink(&mut self) {
        if self.gathered.is_empty() {
            self.gathered = Vec::new();
        }
    }

    pub fn abandon(self) -> Option<Token> {
        match self.stage {
            Stage::Placing { placement, .. } => Some(placement.token),
            Stage::Prefix { .. } | Stage::Gathering { .. } => None,
        }
    }

    /// Starts on the payload of the frame whose prefix is whole.
    fn begin(&mut self, bytes: &mut &[u8], sink: &mut dyn Sink, tally: &mut Tally) -> Result<(), Error> {
        let header = self.header();
        let len = u32::from_le_bytes(std::array::from_fn(|i| self.prefix[HEADER_LEN + i])) as usize;
        if len > MAX_PAYLOAD {
            return Err(Error::new(format!(
                "it sent a frame of {len} bytes, and the limit is {MAX_PAYLOAD}"
            )));
        }
        tally.frames_received += 1;
        tally.bytes_received += len as u64;
        if len <= bytes.len() {
            sink.frame(self.peer, &header, take(bytes, len));
        } else if let Some(placement) = sink.shelter(self.peer, &header, len) {
            self.stage = Stage::Placing { placement, filled: 0, len };
        } else {
            self.stage = Stage::Gathering { len };
        }
        Ok(())
    }

    fn header(&self) -> Header {
        std::array::from_fn(|i| self.prefix[i])
    }
}

/// Splits up to `most` bytes off the front.
fn take<'a>(bytes: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (part, rest) = bytes.split_at(most.min(bytes.len()));
    *bytes = rest;
    part
}
