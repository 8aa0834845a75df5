//! When a waiting rank keeps a core that it shares with other ranks, and when it leaves the run queue.
//!
//! Yielders keep their order in the run queue, but a sleeper is put back just after the rank that wakes it. So
//! ranks that sleep when they are out of turn come to run in the order of their messages. That order lasts only
//! if the queue stands still while nobody in it has work.

use std::time::Duration;

use rankwire_ptl::Demand;

/// The longest that a rank keeps a core which no other seems to want.
pub const LONGEST_KEEP: Duration = Duration::from_micros(100);
/// A rank that has had the core in vain so often in one wait is out of turn.
const MOST_SWITCHES: u32 = 5;
/// A shorter wait does not repay the waker, who may have many ranks to wake.
const WORTH_A_WAKE: Duration = Duration::from_micros(40);
/// After so many yields to a single rank, the core's ranks are taken to get their work one at a time.
const SINGLE_FILE: u32 = 32;

/// What a rank has seen of the others on its core.
#[derive(Default)]
pub struct Crowd {
    /// The yields to a single rank since several last wanted the core.
    single_file: u32,
}

impl Crowd {
    /// Whether a rank that has to give up the core should sleep, rather than yield. It has been `quiet` for some
    /// time, in which it has made `switches` to other ranks.
    pub fn is_out_of_turn(&mut self, demand: Demand, switches: u32, quiet: Duration) -> bool {
        match demand {
            Demand::One => self.single_file = self.single_file.saturating_add(1),
            Demand::Several => self.single_file = 0,
            _ => {}
        }
        // In single file there is an order with one switch for each wait. Otherwise sleeps would never end.
        let is_in_the_way = demand == Demand::One && self.single_file >= SINGLE_FILE && switches != 0;
        is_in_the_way || (switches >= MOST_SWITCHES && quiet >= WORTH_A_WAKE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_vain_switch_is_too_many_only_in_single_file() {
        let mut crowd = Crowd::default();
        let mut sleeps = |demand, switches| crowd.is_out_of_turn(demand, switches, WORTH_A_WAKE);
        assert!((1..SINGLE_FILE).all(|_| !sleeps(Demand::One, 1)));
        assert!(!sleeps(Demand::One, 0) && !sleeps(Demand::Unknown, 1) && sleeps(Demand::One, 1));
        assert!(!sleeps(Demand::Several, 1) && !sleeps(Demand::One, MOST_SWITCHES - 1));
        assert!(sleeps(Demand::Unknown, MOST_SWITCHES));
    }
}
