//! The component's names and parameters.

use std::time::Duration;

use rankwire_ptl::{Kind, Parameter, Site, Values};

use crate::record::{MAX_PAYLOAD, MAX_QUEUE};

pub const NAME: &str = "shm";
pub const RESOURCE: &str = "memfd";

/// The smallest inbox. It takes the longest frame of any peer, whatever that peer's parameters.
pub const MIN_INBOX: usize = 256 << 10;

/// The rings of a rank with few neighbours are longer, within the same memory. A line that is used again later has
/// left the reader's own cache by then, and is quicker to write.
const RINGS_TOGETHER: usize = 4 << 20;
const RING_SIZES: (usize, usize) = (256 << 10, 1 << 20);

pub const PARAMETERS: &[Parameter] = &[
    Parameter::new(
        "eager_limit",
        Kind::Size(0, MAX_PAYLOAD as u64),
        "64KiB",
        "The longest message that is sent without asking the receiver.",
    ),
    Parameter::new(
        "frag_size",
        Kind::Size(256, MAX_PAYLOAD as u64),
        "32KiB",
        "The fragments that a long message is cut into where there is no single copy.",
    ),
    Parameter::new(
        "inbox_size",
        Kind::Size(MIN_INBOX as u64, MAX_QUEUE as u64),
        "256KiB",
        "The queue that all senders without a ring share, rounded up to a power of two.",
    ),
    Parameter::new("rings", Kind::Count(0, 1024), "16", "How many senders get a ring of their own."),
    Parameter::new(
        "ring_size",
        Kind::Size(4096, MAX_QUEUE as u64),
        "256KiB",
        "The size of a ring, rounded up to a power of two that holds two frames. \
         Unless set, it is 1MiB on a host with up to 4 ranks, and 512KiB with up to 8.",
    ),
    Parameter::new(
        "ring_after",
        Kind::Count(1, 1 << 30),
        "8",
        "How many frames a sender passes through the inbox before it gets a ring.",
    ),
    Parameter::new(
        "ring_idle",
        Kind::Duration,
        "1s",
        "How long a sender has to be quiet before its ring goes to another that has none.",
    ),
    Parameter::new(
        "single_copy",
        Kind::Flag,
        "true",
        "Copy long messages straight from one rank's memory to the other's, where the kernel allows it.",
    ),
    Parameter::new(
        "single_copy_min",
        Kind::Size(0, 1 << 40),
        "0",
        "Shorter messages go through the ring, also above the eager limit.",
    ),
    Parameter::new(
        "split_min",
        Kind::Size(0, 1 << 40),
        "16KiB",
        "The shortest single copy that the sender is asked to share. \
         Unless set, none is shared where ranks outnumber the cores.",
    ),
    Parameter::new(
        "split_wake",
        Kind::Size(0, 1 << 40),
        "1MiB",
        "The shortest single copy for which a sleeping sender is woken.",
    ),
    Parameter::new(
        "chunk_size",
        Kind::Size(4096, 4 << 20),
        "256KiB",
        "The most that either rank takes of a shared copy at a time.",
    ),
];

/// The parameters' values, adjusted to the site.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub eager_limit: usize,
    pub frag_size: usize,
    pub inbox_size: usize,
    pub rings: usize,
    pub ring_size: usize,
    pub ring_after: usize,
    pub ring_idle: Duration,
    /// Whether the rank has a core to itself. One that has not sleeps often, and has no NUMA node of its own.
    pub has_core: bool,
    pub single_copy: bool,
    pub single_copy_min: usize,
    pub split_min: usize,
    pub split_wake: usize,
    pub chunk_size: usize,
}

/// Valgrind does not see what another process writes, and takes such bytes for uninitialised.
fn is_under_valgrind() -> bool {
    std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload_memcheck"))
}

impl Limits {
    pub fn new(values: &Values, site: &Site) -> Self {
        // With no core to spare, a sender that helped would only displace a rank that has work.
        let splits = values.is_set("split_min") || !(site.crowded || is_under_valgrind());
        let ring_size =
            1 << (RINGS_TOGETHER / site.local_size.max(1) as usize).clamp(RING_SIZES.0, RING_SIZES.1).ilog2();
        Self {
            eager_limit: values.number("eager_limit"),
            frag_size: values.number("frag_size"),
            inbox_size: values.number("inbox_size").next_power_of_two(),
            rings: values.number("rings"),
            ring_size: if values.is_set("ring_size") { values.number("ring_size") } else { ring_size },
            ring_after: values.number("ring_after"),
            ring_idle: values.duration("ring_idle"),
            has_core: !site.crowded,
            single_copy: values.flag("single_copy"),
            single_copy_min: values.number("single_copy_min"),
            split_min: if splits { values.number("split_min") } else { usize::MAX },
            split_wake: values.number("split_wake"),
            chunk_size: values.number("chunk_size"),
        }
    }
}
