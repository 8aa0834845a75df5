//! The parameters of waiting.

use std::time::Duration;

use rankwire_ptl::{Kind, Parameter, Values};

/// The parameters `wait.*`.
pub const PARAMETERS: &[Parameter] = &[
    Parameter::new(
        "mode",
        Kind::Choice(&["auto", "spin", "sleep"]),
        "auto",
        "How a rank waits: auto polls briefly and then sleeps, spin never sleeps, sleep does so at once.",
    ),
    Parameter::new(
        "poll_time",
        Kind::Duration,
        "2ms",
        "How long a rank with a core of its own polls before it sleeps. One that shares a core takes a tenth.",
    ),
    Parameter::new(
        "watcher",
        Kind::Flag,
        "true",
        "Run the progress thread, which advances transfers, wakes futures and answers the launcher while the program computes.",
    ),
];

/// How an engine waits.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long to poll before sleeping, or `None` for ever.
    pub poll_time: Option<Duration>,
    /// Whether ranks outnumber the cores.
    pub oversubscribed: bool,
    /// Whether there is a progress thread.
    pub has_thread: bool,
    /// How long a wait lasts before its supervisor first hears of it, and the time between later words.
    pub looks: (Duration, Duration),
}

impl Policy {
    /// The policy that [`PARAMETERS`] ask for.
    pub fn new(values: &Values, oversubscribed: bool, looks: (Duration, Duration)) -> Self {
        let poll_time = match values.text("mode") {
            "spin" => None,
            "sleep" => Some(Duration::ZERO),
            _ => Some(values.duration("poll_time")),
        };
        Self { poll_time, oversubscribed, has_thread: values.flag("watcher"), looks }
    }
}
