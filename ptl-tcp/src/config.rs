//! The parameters.

use std::time::Duration;

use rankwire_connect::{IF_EXCLUDE, IF_INCLUDE, Options, PORT_RANGE};
use rankwire_ptl::{Error, FreeList, Kind, Parameter, Values};

use crate::frame::MAX_PAYLOAD;

pub(crate) const NAME: &str = "tcp";

const COUNT: Kind = Kind::Count(1, 1 << 20);
const BUFFER: Kind = Kind::Size(0, 1 << 30);

pub(crate) const PARAMETERS: &[Parameter] = &[
    IF_INCLUDE,
    IF_EXCLUDE,
    Parameter::new("max_modules", Kind::Count(1, 64), "8", "The most interfaces to use."),
    PORT_RANGE,
    Parameter::new(
        "eager_limit",
        Kind::Size(0, MAX_PAYLOAD as u64),
        "64KiB",
        "The longest message that is sent without asking the receiver. \
         Unless set, it is four times as long where one interface is in use, and just under 1MiB in a job on one host.",
    ),
    Parameter::new(
        "frag_size",
        Kind::Size(256, MAX_PAYLOAD as u64),
        "256KiB",
        "The pieces that longer messages are cut into, and spread over interfaces in. Unless set, they are four times as long where one interface is in use.",
    ),
    Parameter::new(
        "zero_copy",
        Kind::Flag,
        "true",
        "Hand the kernel a long message's pages instead of a copy, where one link leads to the peer.",
    ),
    Parameter::new("sndbuf", BUFFER, "0", "Each socket's send buffer. With 0, the kernel tunes it."),
    Parameter::new("rcvbuf", BUFFER, "0", "Each socket's receive buffer. With 0, the kernel tunes it."),
    Parameter::new(
        "free_list_num",
        Kind::Count(0, 1 << 20),
        "2",
        "The fragments that a module makes at first, for sending and for receiving.",
    ),
    Parameter::new("free_list_inc", COUNT, "4", "The fragments that are added when a free list is empty."),
    Parameter::new(
        "free_list_max",
        COUNT,
        "256",
        "The most fragments in a free list. A link holds at most one; when all are out, other links wait.",
    ),
    Parameter::new(
        "connect_timeout",
        Kind::Duration,
        "10s",
        "How long an address may take to answer, and a caller to prove that it belongs to the job.",
    ),
    Parameter::new(
        "dead_timeout",
        Kind::Duration,
        "30s",
        "The time within which a dead host or a cut link is noticed; 3s or more.",
    ),
];

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub zero_copy: bool,
    pub sndbuf: usize,
    pub rcvbuf: usize,
    pub connect_timeout: Duration,
    pub dead_timeout: Duration,
    /// Whether a link can move to another interface.
    pub has_detours: bool,
    free_list: [usize; 3],
}

impl Config {
    pub fn new(values: &Values) -> Result<Self, Error> {
        let at_least = |name, least| match values.duration(name) {
            time if time >= least => Ok(time),
            _ => Err(Error::new(format!(
                "bad value {:?} for tcp.{name}: expected {least:?} or more",
                values.text(name)
            ))),
        };
        Ok(Self {
            zero_copy: values.flag("zero_copy"),
            sndbuf: values.number("sndbuf"),
            rcvbuf: values.number("rcvbuf"),
            connect_timeout: at_least("connect_timeout", Duration::from_millis(10))?,
            // Keepalive counts in whole seconds, and one lost probe must not be fatal.
            dead_timeout: at_least("dead_timeout", Duration::from_secs(3))?,
            has_detours: false,
            free_list: ["free_list_num", "free_list_max", "free_list_inc"].map(|name| values.number(name)),
        })
    }

    pub fn free_list(&self) -> FreeList<Vec<u8>> {
        let [initial, max, step] = self.free_list;
        FreeList::new(initial, max, step)
    }

    /// The seconds between keepalive probes.
    pub fn probe_seconds(&self) -> u16 {
        Options::probe_seconds(self.dead_timeout)
    }

    /// The seconds between looks at whether links are silent.
    pub fn look_seconds(&self) -> u16 {
        if self.has_detours { 1 } else { self.probe_seconds() }
    }

    /// How many looks in a row find a dead link silent. It fell silent before the first of them.
    pub fn silent_looks(&self) -> u32 {
        (self.dead_timeout.as_secs() / u64::from(self.look_seconds())) as u32 - 1
    }
}
