//! The CPUs that a job has on one host, and the parts of the host that they share.

use std::ops::Range;
use std::path::Path;

use rankwire_bootstrap::{Resource, allowed_cpus};
use serde::{Deserialize, Serialize};

/// For each of [`Resource::ALL`], the first CPU of the one that holds this CPU. The last is the CPU itself.
type Cpu = [usize; Resource::ALL.len()];

/// CPUs that share a part are neighbours here, so a part is a range of *positions*.
#[derive(Clone, Serialize, Deserialize)]
pub struct Machine(Vec<Cpu>);

impl Machine {
    /// This process's CPUs. The caches take most of the time to read.
    pub fn own(with_caches: bool) -> Self {
        Self::read(Path::new(Resource::FOLDER), allowed_cpus(), with_caches)
    }

    /// All CPUs in a copy of the kernel's folder.
    pub fn copied(folder: &Path) -> Result<Self, String> {
        let entries = folder.read_dir().map_err(|error| format!("cannot read {folder:?}: {error}"))?;
        let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.strip_prefix("cpu")?.parse().ok();
        let machine = Self::read(folder, entries.flatten().filter_map(number).collect(), true);
        if machine.0.is_empty() { Err(format!("{folder:?} describes no CPU")) } else { Ok(machine) }
    }

    /// Where the kernel tells of no core, each CPU is one. Any other such part is the one around it.
    fn read(folder: &Path, cpus: Vec<usize>, with_caches: bool) -> Self {
        let describe = |cpu: usize| {
            let (folder, mut outer) = (folder.join(format!("cpu{cpu}")), 0);
            Resource::ALL.map(|(resource, _)| {
                outer = match resource {
                    Resource::Cache(_) if !with_caches => outer,
                    Resource::Core => resource.first_cpu(cpu, &folder).unwrap_or(cpu),
                    _ => resource.first_cpu(cpu, &folder).unwrap_or(outer),
                };
                outer
            })
        };
        let mut cpus: Vec<_> = cpus.into_iter().map(describe).collect();
        cpus.sort_unstable();
        Self(cpus)
    }

    /// The positions of all CPUs.
    pub fn all(&self) -> Range<usize> {
        0..self.0.len()
    }

    /// The kernel's number for the CPU at a position.
    pub fn cpu(&self, position: usize) -> usize {
        self.0[position][Resource::ALL.len() - 1]
    }

    /// Splits a range into parts of one kind.
    pub fn parts(&self, kind: Resource, within: Range<usize>) -> Vec<Range<usize>> {
        let level = Resource::ALL.iter().position(|&(known, _)| known == kind).unwrap_or(0);
        let mut end = within.start;
        let next = |part: &[Cpu]| {
            end += part.len();
            end - part.len()..end
        };
        self.0[within].chunk_by(|a, b| a[level] == b[level]).map(next).collect()
    }

    /// The parts of one kind, or with none the host as a whole.
    pub fn domains(&self, kind: Option<Resource>) -> Vec<Range<usize>> {
        kind.map_or_else(|| vec![self.all()], |kind| self.parts(kind, self.all()))
    }
}
