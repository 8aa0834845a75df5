//! What the ring found.

use std::collections::BTreeMap;
use std::fmt;

use rankwire_runtime::Instance;
use serde::{Deserialize, Serialize};

use super::laps::Timing;
use super::timestamps::Hops;

#[derive(Serialize)]
pub struct Summary {
    size: usize,
    hosts: Vec<String>,
    ranks: Vec<Member>,
    messages: Vec<Timing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamps: Option<Hops>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    rank: u32,
    host: String,
    /// Its links to the next rank.
    links: Vec<Link>,
}

#[derive(Serialize, Deserialize)]
struct Link {
    transport: String,
    resource: String,
    detail: Option<String>,
}

impl Member {
    pub fn describe(world: &Instance, next: i32) -> Self {
        let links = world.worker().links(rankwire_runtime::ptl::PeerId(next as u32)).into_iter();
        let links =
            links.map(|it| Link { transport: it.component.into(), resource: it.resource, detail: it.detail });
        Self { rank: world.facts().rank, host: world.facts().host.clone(), links: links.collect() }
    }
}

impl Summary {
    pub fn new(ranks: Vec<Member>, messages: Vec<Timing>, timestamps: Option<Hops>) -> Self {
        let mut seen = std::collections::HashSet::new();
        let hosts =
            ranks.iter().map(|member| &member.host).filter(|&host| seen.insert(host)).cloned().collect();
        Self { size: ranks.len(), hosts, ranks, messages, timestamps }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.transport, self.resource)?;
        self.detail.iter().try_for_each(|detail| write!(f, " ({detail})"))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        writeln!(f, "ring ok: {} on {}\n", count(self.size, "rank"), count(self.hosts.len(), "host"))?;
        let width = self.hosts.iter().map(String::len).fold(4, usize::max);
        writeln!(f, "{:width$}  ranks  path to the next rank", "host")?;
        for host in &self.hosts {
            let mut paths = BTreeMap::<_, usize>::new();
            for member in self.ranks.iter().filter(|member| member.host == *host) {
                *paths
                    .entry(member.links.iter().map(Link::to_string).collect::<Vec<_>>().join(" + "))
                    .or_default() += 1;
            }
            for (path, ranks) in paths {
                writeln!(f, "{host:width$}  {ranks:5}  {}", if path.is_empty() { "self" } else { &path })?;
            }
        }
        writeln!(f, "\n{:>8}  {:>16}  {:>16}", "bytes", "latency (us/hop)", "bandwidth (MB/s)")?;
        for Timing { bytes, latency_us, bandwidth_mb_s, .. } in &self.messages {
            writeln!(f, "{bytes:8}  {latency_us:16.2}  {bandwidth_mb_s:16.1}")?;
        }
        self.timestamps.iter().try_for_each(|hops| write!(f, "\n{hops}"))
    }
}
