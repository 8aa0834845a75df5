//! A device's completion timestamps, as nanoseconds.

/// Follows a counter that runs at a known rate, and wraps at a known width.
#[derive(Debug)]
pub(super) struct DeviceClock {
    kilohertz: u64,
    mask: u64,
    /// The latest reading, with the wraps before it added in.
    latest: Option<u128>,
}

impl DeviceClock {
    /// A device with no clock reports zero for either figure.
    pub fn new(kilohertz: u64, mask: u64) -> Option<Self> {
        (kilohertz != 0 && mask != 0).then_some(Self { kilohertz, mask, latest: None })
    }

    /// Sends and receives complete slightly out of order, so a reading is taken to be the one
    /// nearest to the last: before it or after, by less than half the counter's range.
    pub fn nanos(&mut self, reading: u64) -> u64 {
        let latest = self.latest.unwrap_or(u128::from(reading & self.mask));
        let ahead = reading.wrapping_sub(latest as u64) & self.mask;
        let ticks = if ahead <= self.mask / 2 {
            latest + u128::from(ahead)
        } else {
            latest.saturating_sub(u128::from(self.mask - ahead) + 1)
        };
        self.latest = Some(ticks.max(latest));
        (ticks * 1_000_000 / u128::from(self.kilohertz)) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_become_nanoseconds_without_overflow() {
        let mut clock = DeviceClock::new(156_250, u64::MAX >> 1).unwrap();
        assert_eq!(clock.nanos(156_250_000), 1_000_000_000);
        assert_eq!(clock.nanos(10 << 56), 64 << 56);
        assert!(DeviceClock::new(0, u64::MAX).is_none() && DeviceClock::new(1000, 0).is_none());
    }

    #[test]
    fn time_runs_on_through_wraps_and_late_readings() {
        for mask in [0xffff, (1 << 48) - 1] {
            let mut clock = DeviceClock::new(500_000, mask).unwrap();
            let mut ticks = mask - 5;
            assert_eq!(clock.nanos(ticks), 2 * ticks);
            for step in [10, mask / 3, mask / 3, mask / 3, mask / 2] {
                ticks += step;
                assert_eq!(clock.nanos(ticks | !mask), 2 * ticks);
                assert_eq!(clock.nanos((ticks - 8) & mask), 2 * (ticks - 8));
            }
        }
    }

    #[test]
    fn a_counter_of_full_width_wraps_too() {
        let mut clock = DeviceClock::new(4_000_000, u64::MAX).unwrap();
        assert_eq!(clock.nanos(u64::MAX - 3) + 2, clock.nanos(4));
    }
}
