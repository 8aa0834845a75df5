//! A ring that we read, and the frame that is landing from it.

use std::time::{Duration, Instant};

use rankwire_ptl::{PeerId, Placement, Sink, Token};

use crate::offer::Bell;
use crate::record::{Control, Label};
use crate::ring::Consumer;

/// A frame that is copied to the sink's memory while its sender still writes it.
struct Landing {
    placement: Placement,
    len: usize,
    copied: usize,
}

/// What one read took.
pub enum Taken {
    /// A frame of this length, and whether the sink wants more.
    Frame(usize, bool),
    /// A part of a frame.
    Piece,
    Control(Option<Control>),
}

pub struct Inlet {
    pub peer: PeerId,
    pub ring: Consumer,
    /// The sender's.
    pub bell: Bell,
    landing: Option<Landing>,
    /// The ring's count when it was last seen to change, and the time of that. `None` once it has been recalled.
    active: Option<(u32, Instant)>,
}

impl Inlet {
    pub fn new(peer: PeerId, ring: Consumer, bell: Bell) -> Self {
        Self { peer, active: Some((ring.count(), Instant::now())), ring, bell, landing: None }
    }

    /// Delivers the next frame, or a part of it. `None` says that no more has come.
    #[inline(always)]
    pub fn read(&mut self, sink: &mut dyn Sink) -> Option<Taken> {
        let label = match self.landing {
            Some(_) => self.ring.peek()?,
            None => match self
                .ring
                .pop_inline(|header, bytes| Taken::Frame(bytes.len(), sink.frame(self.peer, header, bytes)))?
            {
                Ok(taken) => return Some(taken),
                Err(label) => label,
            },
        };
        self.read_long(label, sink)
    }

    #[inline(never)]
    fn read_long(&mut self, label: Label, sink: &mut dyn Sink) -> Option<Taken> {
        let (len, peer) = (label.len(), self.peer);
        let landing = match &mut self.landing {
            // Only a stray write changes the length in a label.
            Some(landing) => Some(landing).filter(|landing| landing.len == len)?,
            None if label == Label::CONTROL => {
                return Some(Taken::Control(self.ring.pop(0, |header, _| Control::parse(header))));
            }
            None if label.is_finished() => {
                return Some(Taken::Frame(
                    len,
                    self.ring.pop(len, |header, bytes| sink.frame(peer, header, bytes)),
                ));
            }
            empty => empty.insert(Landing {
                placement: sink.shelter(peer, &self.ring.header(), len)?,
                len,
                copied: 0,
            }),
        };
        let skip = landing.copied;
        let mut copy = |bytes: &[u8]| {
            // SAFETY: the placement is valid for `len` bytes until it has landed, and both callers give
            // a part of `len` bytes that starts at `skip`.
            unsafe { rankwire_ptl::copy_payload(bytes, landing.placement.destination.add(skip)) };
            landing.copied += bytes.len();
            !bytes.is_empty()
        };
        if !label.is_finished() {
            return copy(self.ring.written(len, skip)).then_some(Taken::Piece);
        }
        self.ring.pop(len, |_, payload| copy(&payload[skip..]));
        sink.landed(self.abandon()?, true);
        Some(Taken::Frame(len, false))
    }

    /// Gives up the landing, if there is one, and returns its token.
    pub fn abandon(&mut self) -> Option<Token> {
        self.landing.take().map(|landing| landing.placement.token)
    }

    /// Whether looks that span `time` have found no new frame. It says so once.
    pub fn has_gone_quiet(&mut self, now: Instant, time: Duration) -> bool {
        if let Some(active) = self.active.as_mut().filter(|(count, _)| *count != self.ring.count()) {
            *active = (self.ring.count(), now);
            return false;
        }
        self.active.take_if(|(_, since)| now >= *since + time).is_some()
    }
}
