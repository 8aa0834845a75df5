//! What `--map-by`, `--rank-by` and `--bind-to` ask for, in Open MPI's words and Hydra's.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use rankwire_bootstrap::Resource;
use serde::{Deserialize, Serialize};

use super::limits::MAX_RANKS;

const PARTS: [(&str, Resource); 8] = [
    ("socket", Resource::Package),
    ("package", Resource::Package),
    ("numa", Resource::NumaNode),
    ("l3cache", Resource::Cache(3)),
    ("l2cache", Resource::Cache(2)),
    ("l1cache", Resource::Cache(1)),
    ("core", Resource::Core),
    ("hwthread", Resource::Thread),
];

pub type CpuList = Vec<RangeInclusive<usize>>;

fn part(word: &str, others: &str) -> Result<Resource, String> {
    let found = PARTS.iter().find(|(name, _)| *name == word).map(|&(_, part)| part);
    found.ok_or_else(|| format!("{word:?} is none of {others}, {}", PARTS.map(|(name, _)| name).join(", ")))
}

fn count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("{text:?} is not a number from 1 to {MAX_RANKS}"))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    #[default]
    Slot,
    Node,
    Part(Resource),
}

/// `[ppr:N:]LEVEL[:MODIFIER]...`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MapBy {
    pub level: Level,
    /// `ppr`: the number of ranks for each node or part.
    pub per: Option<u32>,
    /// `PE`: the number of cores for each rank.
    pub width: Option<u32>,
    /// Whether ranks go round the parts of all hosts, as if those were one.
    pub span: bool,
    pub hwthreads: bool,
    /// Whether more ranks than slots are an error.
    pub strict: bool,
}

impl MapBy {
    /// The parts that ranks are dealt to. By core they just take free ones, as by slot.
    pub fn part(&self) -> Option<Resource> {
        match self.level {
            Level::Part(Resource::Core | Resource::Thread) if self.per.is_none() => None,
            Level::Part(part) => Some(part),
            Level::Slot | Level::Node => None,
        }
    }
}

impl FromStr for MapBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, mut map) = (text.to_ascii_lowercase(), Self::default());
        let mut words = text.split([':', ',']);
        let mut level = words.next().unwrap_or_default();
        if level == "ppr" {
            let (number, object) = words.next().zip(words.next()).ok_or("write it as in ppr:2:node")?;
            (map.per, level) = (Some(count(number)?), object);
        }
        map.level = match level {
            "" | "slot" if map.per.is_none() => Level::Slot,
            "node" if map.per.is_some() => Level::Slot,
            "node" => Level::Node,
            _ => Level::Part(part(level, if map.per.is_some() { "node" } else { "slot, node, ppr" })?),
        };
        map.hwthreads = map.level == Level::Part(Resource::Thread);
        for word in words {
            match (word, word.strip_prefix("pe=")) {
                (_, Some(width)) => map.width = Some(count(width)?),
                ("oversubscribe" | "nooversubscribe", _) => map.strict = word != "oversubscribe",
                ("hwtcpus" | "corecpus", _) => map.hwthreads = word == "hwtcpus",
                ("span", _) => map.span = true,
                _ => {
                    let known = "PE=N, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, HWTCPUS, CORECPUS";
                    return Err(format!("{word:?} is none of {known}"));
                }
            }
        }
        Ok(map)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RankBy {
    /// Host by host, in the order of the mapping.
    Slot,
    /// Round the hosts.
    Node,
    /// Host by host, and part by part.
    Fill,
    /// Round the parts of all hosts.
    Span,
    /// Host by host, and round its parts.
    Part,
}

impl FromStr for RankBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "slot" => Self::Slot,
            "node" => Self::Node,
            "fill" | "core" | "hwthread" => Self::Fill,
            "span" => Self::Span,
            word => part(word, "slot, node, fill, span").map(|_| Self::Part)?,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindTo {
    None,
    /// A kind of part, and for Hydra's `core:2` how many.
    Part(Resource, Option<u32>),
    /// The CPUs of each rank of a host in turn. One line of a hostfile may give them to many hosts.
    Cpus(Arc<[CpuList]>),
}

impl FromStr for BindTo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        if let Some(lists) = text.strip_prefix("user:").or_else(|| text.strip_prefix("map=")) {
            return lists.split(',').map(cpu_list).collect::<Result<_, _>>().map(Self::Cpus);
        }
        // Both modifiers ask for what is done anyway.
        let mut words =
            text.split([':', ',']).filter(|word| !["overload-allowed", "if-supported"].contains(word));
        let bind = match words.next().unwrap_or_default() {
            "none" => Self::None,
            "rr" => Self::Part(Resource::Thread, None),
            word => match part(word, "none, user:CPUS")? {
                unit @ (Resource::Core | Resource::Thread) => {
                    Self::Part(unit, words.next().map(count).transpose()?)
                }
                part => Self::Part(part, None),
            },
        };
        words.next().map_or(Ok(bind), |word| Err(format!("cannot read {word:?} in {text:?}")))
    }
}

/// Reads `0+4-7`.
fn cpu_list(text: &str) -> Result<CpuList, String> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
    };
    let list: Option<_> = text.split('+').map(range).collect();
    list.ok_or_else(|| format!("{text:?} is not a list of CPUs such as 0+4-7"))
}
