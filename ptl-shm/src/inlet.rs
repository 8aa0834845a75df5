//! A ring that we read, and the frame that is landing from it.

use rankwire_ptl::{PeerId, Placement, Sink, Token};

use crate::ring::Consumer;

/// A frame that is copied to the sink's memory while its sender still writes it.
struct Landing {
    placement: Placement,
    len: usize,
    copied: usize,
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

    /// Delivers a frame, or a part of one. `None` says that nothing has come.
    #[inline(always)]
    pub fn read(&mut self, sink: &mut dyn Sink) -> Option<Taken> {
        if self.landing.is_some() {
            self.land(sink)
        } else if let Some(len) = self.ring.peek() {
            let wants_more = self.ring.pop(len, |header, payload| sink.frame(self.peer, header, payload));
            Some(Taken { frames: 1, bytes: len, is_enough: !wants_more })
        } else {
            let (header, len) = self.ring.peek_unfinished()?;
            self.landing = Some(Landing { placement: sink.place(self.peer, &header, len)?, len, copied: 0 });
            self.land(sink)
        }
    }

    #[inline(never)]
    fn land(&mut self, sink: &mut dyn Sink) -> Option<Taken> {
        let Landing { placement, len, copied } = self.landing.as_mut()?;
        let (len, skip) = (*len, *copied);
        let mut copy = |bytes: &[u8]| {
            // SAFETY: the placement is valid for `len` bytes until it has landed, and both callers give
            // a part of `len` bytes that starts at `skip`.
            unsafe { rankwire_ptl::copy_between_cores(bytes, placement.destination.add(skip)) };
            *copied += bytes.len();
        };
        if self.ring.peek().is_none() {
            copy(self.ring.written(len, skip));
            return (*copied != skip).then(Taken::default);
        }
        self.ring.pop(len, |_, payload| copy(&payload[skip..]));
        sink.landed(self.abandon()?, true);
        Some(Taken { frames: 1, bytes: len, is_enough: true })
    }

    /// Gives up the landing, if there is one, and returns its token.
    pub fn abandon(&mut self) -> Option<Token> {
        self.landing.take().map(|landing| landing.placement.token)
    }
}

#[cfg(test)]
mod tests {
    use rankwire_ptl::{Header, Outlet};

    use crate::area::Area;
    use crate::record::{self, LINE};
    use crate::ring::{Consumer, Producer, footprint};

    #[test]
    fn short_and_long_frames_pass_whole_lap_after_lap() {
        const SIZE: usize = 8 << 10;
        let area =
            Area::map(&crate::area::create(footprint(SIZE)).unwrap(), 0, footprint(SIZE), false).unwrap();
        let outlet = std::sync::Arc::new(Outlet::default());
        let mut producer = Producer::new(area.clone(), SIZE, outlet.clone());
        let mut consumer = Consumer::new(area, SIZE);
        let (mut random, mut sent) = (fastrand::Rng::with_seed(1), std::collections::VecDeque::new());
        let mut tail = 0;
        for _ in 0..20_000 {
            let longest = if random.u8(..40) == 0 { SIZE / 4 } else { record::ONE_LINE };
            for _ in 0..random.u8(..20) {
                // Each line that a payload covers starts with the flag that the next lap would put there.
                let (len, lap) = (random.usize(..=longest), tail + SIZE as u64);
                let forged =
                    |at: usize| ((lap + (LINE + at / LINE * LINE) as u64) << 14 | 1).to_le_bytes()[at % 8];
                let frame = (random.u128(..).to_le_bytes(), (0..len).map(forged).collect::<Vec<_>>());
                let takes_outlet = random.bool() && len <= Outlet::LONGEST && outlet.has_room();
                if takes_outlet {
                    // SAFETY: the producer is ours, and the rest was just checked.
                    unsafe { outlet.push(&frame.0, &frame.1) };
                }
                if takes_outlet
                    || producer.push_short(&frame.0, &frame.1)
                    || producer.push(&frame.0, &frame.1)
                {
                    sent.push_back(frame);
                    tail = record::next(tail, len, SIZE);
                }
            }
            for _ in 0..random.u8(..10) {
                let mut check = |header: &Header, payload: &[u8]| {
                    assert_eq!(sent.pop_front(), Some((*header, payload.to_vec())));
                };
                let short = if random.bool() {
                    consumer.pop_short(&mut check)
                } else {
                    consumer
                        .pop_run(|frames, _| frames.iter().for_each(|(header, bytes)| check(header, bytes)))
                };
                short.or_else(|| consumer.peek().map(|len| consumer.pop(len, check)));
                assert_eq!(consumer.is_silent(), sent.is_empty());
                consumer.release();
            }
        }
        assert!(outlet.traffic().0 > 10_000);
        drop(producer);
        assert!(!outlet.has_room());
    }
}
