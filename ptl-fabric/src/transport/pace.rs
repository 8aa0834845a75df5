//! What times the slow parts of a turn.

use std::os::fd::RawFd;
use std::time::Instant;

#[derive(Default)]
pub struct Pace {
    pub turns: u32,
    pub last_tick: Option<Instant>,
    pub quiet_since: Option<Instant>,
    /// Whether a link waits for its side channel or an event, so that each turn looks.
    pub expectant: bool,
    /// During a sleep, the provider's descriptors that can end it.
    pub armed: Option<Vec<RawFd>>,
}
