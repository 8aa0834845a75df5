//! The component's parameters.

use rankwire_ptl::{Kind, Parameter, Site, Values, string_copies_are_fast, string_copies_are_slow};

use crate::record::{MAX_PAYLOAD, MAX_QUEUE};
use crate::stores::Stores;

/// The smallest inbox. It takes the longest frame of any peer, whatever that peer's parameters.
pub const MIN_INBOX: usize = 256 << 10;

/// With more ranks than this on a host, memory counts for more than the last bit of speed.
const MANY_RANKS: u32 = 32;
/// With up to this many, rings can be long enough for both ends of a transfer to copy without a pause.
const FEW_RANKS: u32 = 4;

pub const PARAMETERS: &[Parameter] = &[
    Parameter::new(
        "eager_limit",
        Kind::Size(0, MAX_PAYLOAD as u64),
        "16KiB",
        "The longest message that is sent without asking the receiver. \
         Unless set, it is 64KiB where up to 32 ranks outnumber the cores, \
         and where rings are quicker than single copies, as on most AMD hosts.",
    ),
    Parameter::new(
        "frag_size",
        Kind::Size(256, MAX_PAYLOAD as u64),
        "32KiB",
        "The fragments that a long message is cut into where there is no single copy. \
         Unless set, it is 64KiB where rings are quicker than single copies, as on most AMD hosts.",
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
         Unless set, it is up to 1MiB on a host with up to 4 ranks, and halved with more than 32.",
    ),
    Parameter::new(
        "ring_after",
        Kind::Count(1, 1 << 30),
        "8",
        "How many frames a sender passes through the inbox before it gets a ring.",
    ),
    Parameter::new(
        "shuttles",
        Kind::Flag,
        "false",
        "Write an answer over the message that it answers, whose lines are in this core's cache. \
         Unless set, it is on for AMD's processors up to Zen 4, with a core for each of up to 32 ranks.",
    ),
    Parameter::new(
        "bypass_caches",
        Kind::Choice(&["auto", "always", "never"]),
        "auto",
        "Write messages of 4 KiB or more into a ring straight to memory. \
         With auto, AMD's processors up to Zen 4 do so while the receiver is on another L3 cache.",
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
        "Shorter messages go through the ring, unless their sender is likely to leave, \
         or they are sent again unchanged to another cache. \
         Unless set, it is 2MiB or more where rings are quicker than single copies, as on most AMD hosts.",
    ),
    Parameter::new(
        "split_min",
        Kind::Size(0, 1 << 40),
        "16KiB",
        "The shortest single copy that the sender is asked to share. \
         Unless set, it is 4MiB where ranks outnumber the cores.",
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
    Parameter::new(
        "unfence_after",
        Kind::Count(0, 1 << 30),
        "256",
        "After this many frames with no sleep, a rank spares its senders a memory fence, and pays for \
         its next sleep with a membarrier call. 0 means never.",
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
    /// Whether a new ring's pages are faulted in at once, rather than by its first lap of frames.
    pub populate: bool,
    pub single_copy: bool,
    pub single_copy_min: usize,
    pub stores: Stores,
    pub shuttles: bool,
    pub split_min: usize,
    pub split_wake: usize,
    pub chunk_size: usize,
    pub unfence_after: usize,
}

fn cores_share_one_cache() -> bool {
    let cores = |file| std::fs::read_to_string(format!("/sys/devices/system/cpu/{file}")).ok();
    cores("cpu0/cache/index3/shared_cpu_list").is_some_and(|sharing| Some(sharing) == cores("online"))
}

impl Limits {
    pub fn new(values: &Values, site: &Site) -> Self {
        let (few, many) = (site.local_size <= FEW_RANKS, site.local_size > MANY_RANKS);
        let unless_set = |name, value: Option<usize>| {
            value.filter(|_| !values.is_set(name)).unwrap_or(values.number(name))
        };
        // Two ranks that both run are quicker through a ring where their own copies are fast. So they are
        // where the kernel's are slow, unless the ring's lines have to move between last-level caches.
        let roomy = !site.crowded && !many;
        let trusts_rings = roomy && string_copies_are_fast();
        let prefers_rings = trusts_rings || (roomy && string_copies_are_slow() && cores_share_one_cache());
        // Fast copies keep a ring full, and then it has to fit an L2 cache with room to spare.
        let long_ring = if trusts_rings { 512 << 10 } else { 1 << 20 };
        let ring_size = if many { Some(128 << 10) } else { few.then_some(long_ring) };
        // On a shared core, asking the receiver costs several switches, and a helper may lose the core.
        let eager_limit = (prefers_rings || (site.crowded && !many)).then_some(MAX_PAYLOAD);
        // Among many ranks, single copies let several read from one sender at once.
        let single_copy_min = if few { usize::MAX } else { 2 << 20 };
        Self {
            eager_limit: unless_set("eager_limit", eager_limit),
            frag_size: unless_set("frag_size", prefers_rings.then_some(MAX_PAYLOAD)),
            inbox_size: values.number("inbox_size").next_power_of_two(),
            rings: values.number("rings"),
            ring_size: unless_set("ring_size", ring_size),
            ring_after: values.number("ring_after"),
            populate: roomy,
            single_copy: values.flag("single_copy"),
            single_copy_min: unless_set("single_copy_min", prefers_rings.then_some(single_copy_min)),
            stores: match values.text("bypass_caches") {
                "always" => Stores::BYPASSING,
                "auto" if !many && string_copies_are_slow() => Stores::ADAPTIVE,
                _ => Stores::default(),
            },
            shuttles: values.flag("shuttles")
                || (roomy && string_copies_are_slow() && !values.is_set("shuttles")),
            split_min: unless_set("split_min", site.crowded.then_some(4 << 20)),
            // With no core to spare, a woken sender would only displace a rank that has work.
            split_wake: if site.crowded { usize::MAX } else { values.number("split_wake") },
            chunk_size: values.number("chunk_size"),
            unfence_after: if site.crowded { 0 } else { values.number("unfence_after") },
        }
    }
}
