//! A ring that we read, and the frame that is landing from it.

use rankwire_ptl::{PeerId, Placement, Sink, Token};

use crate::ring::{Arrival, Consumer};

/// A frame that is copied to the sink's memory while its sender still writes it.
struct Landing {
    placement: Placement,
    len: usize,
    copied: usize,
    copy: unsafe fn(&[u8], *mut u8),
}

impl Landing {
    fn new(placement: Placement, arrival: Arrival, sink: &dyn Sink) -> Self {
        let copy = if arrival.is_shuttled() {
            rankwire_ptl::copy_unprefetched
        } else if sink.overflows_caches(placement.token) {
            rankwire_ptl::copy_past_caches
        } else {
            rankwire_ptl::copy_between_cores
        };
        Self { placement, len: arrival.len(), copied: 0, copy }
    }
}

/// What one read took.
#[derive(Default)]
pub struct Taken {
    pub frames: usize,
    pub bytes: usize,
    /// The sink has what it waited for.
    pub is_enough: bool,
}

pub struct Inlet {
    pub peer: PeerId,
    pub ring: Consumer,
    landing: Option<Landing>,
}

impl Inlet {
    pub fn new(peer: PeerId, ring: Consumer) -> Self {
        Self { peer, ring, landing: None }
    }

    #[inline(always)]
    pub fn is_landing(&self) -> bool {
        self.landing.is_some()
    }

    /// Delivers a frame, or a part of one. `None` says that nothing has come.
    #[inline(always)]
    pub fn read(&mut self, sink: &mut dyn Sink) -> Option<Taken> {
        let arrival = self.ring.peek()?;
        let len = arrival.len();
        if self.landing.is_none() {
            if arrival.is_whole() {
                let wants_more =
                    self.ring.pop(arrival, |header, payload| sink.frame(self.peer, header, payload));
                return Some(Taken { frames: 1, bytes: len, is_enough: !wants_more });
            }
            let placement = sink.shelter(self.peer, &self.ring.header(arrival), len)?;
            self.landing = Some(Landing::new(placement, arrival, sink));
        }
        self.land(sink, arrival)
    }

    #[inline(never)]
    fn land(&mut self, sink: &mut dyn Sink, arrival: Arrival) -> Option<Taken> {
        // Only a stray write changes the length in a flag.
        let Landing { placement, len, copied, copy } =
            self.landing.as_mut().filter(|it| it.len == arrival.len())?;
        let (len, skip) = (*len, *copied);
        let mut copy = |bytes: &[u8]| {
            // SAFETY: the placement is valid for `len` bytes until it has landed, and both callers give
            // a part of `len` bytes that starts at `skip`.
            unsafe { copy(bytes, placement.destination.add(skip)) };
            *copied += bytes.len();
        };
        if !arrival.is_whole() {
            copy(self.ring.written(arrival, skip));
            return (*copied != skip).then(Taken::default);
        }
        self.ring.pop(arrival, |_, payload| copy(&payload[skip..]));
        sink.landed(self.abandon()?, true);
        Some(Taken { frames: 1, bytes: len, is_enough: true })
    }

    /// Gives up the landing, if there is one, and returns its token.
    pub fn abandon(&mut self) -> Option<Token> {
        self.landing.take().map(|landing| landing.placement.token)
    }
}
