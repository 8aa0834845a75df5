//! The parameters that belong to no transport.

use std::time::Duration;

use rankwire_ptl::{Kind, LinkPolicy, Parameter, Settings};

const PML: &[Parameter] = &[
    Parameter::new(
        "budget",
        Kind::Size(0, 1 << 40),
        "24MiB",
        "The memory that a rank gives to messages that arrive before their receives. Past it, senders wait. \
         Between hosts, a quarter of it is for copies that tcp may have to send again.",
    ),
    Parameter::new(
        "strict",
        Kind::Flag,
        "false",
        "Make every standard send synchronous, and report what is left over at finalize. --strict sets this.",
    ),
];

const RMA: &[Parameter] = &[Parameter::new(
    "native_min",
    Kind::Size(0, 1 << 40),
    "64KiB",
    "Shorter puts and gets go as messages, also where the transport can reach the target's memory by itself. \
     Unless set, none does so where ranks outnumber the cores.",
)];

const HANG: &[Parameter] = &[
    Parameter::new("detect", Kind::Flag, "true", "End the job with a report when a deadlock is proven."),
    Parameter::new(
        "interval",
        Kind::Duration,
        "1s",
        "How long a rank waits before it checks for a deadlock, and between checks.",
    ),
    Parameter::new(
        "warn_after",
        Kind::Duration,
        "20s",
        "Warn once when every rank has waited this long and nothing has moved. 0 turns the warning off.",
    ),
    Parameter::new(
        "print_after",
        Kind::Duration,
        "0s",
        "Make a rank print what it waits for once a wait has lasted this long, under any launcher. 0 is never.",
    ),
];

const TRACE: &[Parameter] = &[
    Parameter::new(
        "record",
        Kind::Flag,
        "false",
        "Send a record of each call to the launcher. --trace sets this.",
    ),
    Parameter::new(
        "max_events",
        Kind::Count(1, 1 << 32),
        "1000000",
        "The most calls in a trace. Each rank has an equal share, and counts the calls after it as dropped.",
    ),
    Parameter::new(
        "crashes",
        Kind::Flag,
        "true",
        "Show a backtrace when a signal such as SIGSEGV kills a rank.",
    ),
];

/// Makes them known.
pub fn declare_parameters(settings: &mut Settings) {
    settings.declare("pml", PML);
    settings.declare("link", LinkPolicy::PARAMETERS);
    settings.declare("rma", RMA);
    settings.declare("wait", rankwire_progress::PARAMETERS);
    settings.declare("hang", HANG);
    settings.declare("trace", TRACE);
}

/// The parameter `rma.native_min`. A message is quicker than a system call only while its target has a core.
pub(crate) fn native_min(settings: &Settings, oversubscribed: bool) -> usize {
    let values = settings.of("rma");
    if oversubscribed && !values.is_set("native_min") { 0 } else { values.number("native_min") }
}

/// A wait that looked at its rank more often would do little else.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

/// The parameters `hang.*`.
#[derive(Clone, Copy, Debug)]
pub struct Vigilance {
    /// Whether a proven deadlock ends the job.
    pub detect: bool,
    /// The time between checks.
    pub interval: Duration,
    /// When to warn that nothing moves.
    pub warn_after: Option<Duration>,
    pub(crate) print_after: Option<Duration>,
}

impl Vigilance {
    /// Reads them.
    pub fn new(settings: &Settings) -> Self {
        let values = settings.of("hang");
        let time = |name| Some(values.duration(name)).filter(|time| !time.is_zero());
        Self {
            detect: values.flag("detect"),
            interval: values.duration("interval").clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
            warn_after: time("warn_after"),
            print_after: time("print_after"),
        }
    }

    /// When a wait first looks at its rank, and how often after that.
    pub(crate) fn looks(&self) -> (Duration, Duration) {
        (self.print_after.map_or(self.interval, |time| time.min(self.interval)), self.interval)
    }
}
