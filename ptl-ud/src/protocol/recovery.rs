//! When to send again, and how much to have in flight.

use std::time::Duration;

use super::wire::distance;

/// What a time-out allows beyond the round trip: a peer that computes acknowledges from its
/// progress thread, about a millisecond late.
const ACK_ALLOWANCE: Duration = Duration::from_millis(2);
const FIRST_TIMEOUT: Duration = Duration::from_millis(10);
pub(super) const MAX_TIMEOUT: Duration = Duration::from_millis(500);

/// The smoothed round trip and its variation, as in RFC 6298.
#[derive(Debug, Default)]
pub(super) struct RoundTrip {
    smoothed: Option<Duration>,
    variation: Duration,
}

impl RoundTrip {
    pub fn sample(&mut self, sample: Duration) {
        // A peer that was stopped for a minute says nothing about the path.
        let sample = sample.min(2 * self.timeout(0));
        let Some(smoothed) = self.smoothed else {
            (self.smoothed, self.variation) = (Some(sample), sample / 2);
            return;
        };
        self.variation = (3 * self.variation + smoothed.abs_diff(sample)) / 4;
        self.smoothed = Some((7 * smoothed + sample) / 8);
    }

    /// How long to wait for an acknowledgement after `backoff` time-outs in a row.
    pub fn timeout(&self, backoff: u32) -> Duration {
        let base = self.smoothed.map_or(FIRST_TIMEOUT, |trip| trip + 4 * self.variation + ACK_ALLOWANCE);
        (base * (1 << backoff.min(10))).min(MAX_TIMEOUT)
    }

    /// The age at which a segment that another has overtaken counts as lost.
    pub fn patience(&self) -> Duration {
        self.smoothed.map_or(FIRST_TIMEOUT, |trip| trip * 5 / 4)
    }
}

/// The congestion window, in segments: it doubles each round trip until the first loss, then grows
/// by one each round trip, and halves once for each round trip with a loss.
#[derive(Debug)]
pub(super) struct Window {
    size: u32,
    threshold: u32,
    max: u32,
    earned: u32,
    /// Losses of transmissions before this serial have been paid for.
    recovery: Option<u32>,
}

impl Window {
    /// Enough that a loss shows in the acknowledgements of later segments, without a time-out.
    const MIN: u32 = 8;
    const INITIAL: u32 = 32;

    pub fn new(max: u32) -> Self {
        Self { size: Self::INITIAL.min(max), threshold: max, max, earned: 0, recovery: None }
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn acknowledged(&mut self, serial: u32) {
        if self.is_recovering_from(serial) {
            return;
        }
        self.recovery = None;
        self.earned += 1;
        if self.size < self.threshold || self.earned >= self.size {
            self.earned = 0;
            self.size = (self.size + 1).min(self.max);
        }
    }

    pub fn lost(&mut self, serial: u32, next_serial: u32) {
        if !self.is_recovering_from(serial) {
            self.size = (self.size / 2).max(Self::MIN).min(self.max);
            (self.threshold, self.earned, self.recovery) = (self.size, 0, Some(next_serial));
        }
    }

    fn is_recovering_from(&self, serial: u32) -> bool {
        self.recovery.is_some_and(|start| distance(serial, start) < 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_follows_the_round_trip_and_shrugs_off_a_pause() {
        let mut trip = RoundTrip::default();
        for millis in [40, 1] {
            (0..100).for_each(|_| trip.sample(Duration::from_millis(millis)));
            assert_eq!(trip.timeout(0).as_millis(), u128::from(millis) + 2);
        }
        trip.sample(Duration::from_secs(60));
        assert!(trip.timeout(0) < Duration::from_millis(10));
        assert_eq!((trip.timeout(1), trip.timeout(99)), (2 * trip.timeout(0), MAX_TIMEOUT));
    }

    #[test]
    fn the_window_halves_once_for_a_burst_of_losses_and_regrows_slowly() {
        let mut window = Window::new(512);
        (0..96).for_each(|serial| window.acknowledged(serial));
        assert_eq!(window.size(), 128);
        (100..110).for_each(|serial| window.lost(serial, 200));
        assert_eq!(window.size(), 64);
        (110..264).for_each(|serial| window.acknowledged(serial));
        assert_eq!(window.size(), 65);
    }
}
