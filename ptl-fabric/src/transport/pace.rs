//! What times the slow parts of a turn.

use std::time::Instant;

#[derive(Default)]
pub struct Pace {
    pub turns: u32,
    pub last_tick: Option<Instant>,
    pub quiet_since: Option<Instant>,
    /// Whether a link waits for its side channel or an event, so that each turn looks.
    pub expectant: bool,
    pub armed: bool,
}
