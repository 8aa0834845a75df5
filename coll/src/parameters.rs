//! The parameters `coll.*`.

use rankwire_ptl::{Kind, Parameter, Values};

/// The ways to carry out a collective. docs/collectives.md says which collective has which.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Direct,
    Tree,
    Pipeline,
    Doubling,
    Halving,
    Blocks,
    Bruck,
    Ring,
    Pairwise,
    Hosts,
    LargeHosts,
}

impl Algorithm {
    pub const ALL: [Self; 11] = {
        use Algorithm::*;
        [Direct, Tree, Pipeline, Doubling, Halving, Blocks, Bruck, Ring, Pairwise, Hosts, LargeHosts]
    };
}

/// The names of [`Algorithm::ALL`], and then the default.
const CHOICES: &[&str] = &[
    "direct",
    "tree",
    "pipeline",
    "doubling",
    "halving",
    "blocks",
    "bruck",
    "ring",
    "pairwise",
    "hosts",
    "large_hosts",
    "auto",
];

/// The parameters `coll.*`. All ranks need the same values.
pub const PARAMETERS: &[Parameter] = &[
    Parameter::new(
        "algorithm",
        Kind::Choice(CHOICES),
        "auto",
        "Use this algorithm in every collective that has it, whatever the lengths.",
    ),
    Parameter::new(
        "segment",
        Kind::Size(64, 1 << 20),
        "512KiB",
        "How much of a long reduction is under way at a time. A long broadcast takes a quarter of it.",
    ),
    Parameter::new(
        "slots",
        Kind::Flag,
        "true",
        "Let the ranks of a host pass data through slots that they share.",
    ),
    Parameter::new(
        "slots_after",
        Kind::Count(0, 1 << 20),
        "8",
        "How many blocking collectives a communicator runs before the next sets its slots up.",
    ),
    Parameter::new(
        "slot_limit",
        Kind::Size(0, 256 << 10),
        "32KiB",
        "The most that passes through a slot at once. Longer blocks are cut to it, or go as messages. \
         Unless set, it is 128KiB on one host with at least two ranks for each core.",
    ),
];

/// Where ranks share cores, each piece may cost its readers a switch, which outweighs their overlap with the writer.
const OVERSUBSCRIBED_SLOT_LIMIT: usize = 128 << 10;

/// Their values.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub forced: Option<Algorithm>,
    pub segment: usize,
    /// `None` if there are to be no slots.
    pub slots_after: Option<u32>,
    pub slot_limit: usize,
}

impl Tuning {
    pub fn new(values: &Values, is_oversubscribed: bool) -> Self {
        let named = CHOICES.iter().zip(Algorithm::ALL).find(|(name, _)| **name == values.text("algorithm"));
        Self {
            forced: named.map(|(_, algorithm)| algorithm),
            segment: values.number("segment"),
            slots_after: values.flag("slots").then(|| values.number("slots_after") as u32),
            slot_limit: match is_oversubscribed && !values.is_set("slot_limit") {
                true => OVERSUBSCRIBED_SLOT_LIMIT,
                false => values.number("slot_limit"),
            },
        }
    }
}
