//! The parts of a host that its CPUs share, as the kernel tells them.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::host::allowed_cpus;

/// A kind of resource that CPUs share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    /// A socket.
    Package,
    /// A NUMA node.
    NumaNode,
    /// A cache of this level that holds data.
    Cache(u8),
    /// A core.
    Core,
    /// A hardware thread.
    Thread,
}

/// Where a process stands among the resources of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// It runs only within the one whose first CPU this is.
    Within(usize),
    /// It may run in several.
    Across,
    /// The kernel tells of none.
    Unknown,
}

impl Resource {
    /// Where the kernel describes its CPUs.
    pub const FOLDER: &str = "/sys/devices/system/cpu";

    /// Each kind with hwloc's name for it, from the largest to the smallest.
    pub const ALL: [(Self, &str); 7] = [
        (Self::Package, "Package"),
        (Self::NumaNode, "NUMANode"),
        (Self::Cache(3), "L3Cache"),
        (Self::Cache(2), "L2Cache"),
        (Self::Cache(1), "L1Cache"),
        (Self::Core, "Core"),
        (Self::Thread, "PU"),
    ];

    /// Where the calling thread's affinity mask puts it.
    pub fn place(self) -> Place {
        self.place_of(&allowed_cpus(), Path::new(Self::FOLDER))
    }

    fn place_of(self, cpus: &[usize], folder: &Path) -> Place {
        let mut firsts = cpus.iter().map(|&cpu| self.first_cpu(cpu, &folder.join(format!("cpu{cpu}"))));
        match firsts.next().flatten() {
            Some(first) if firsts.all(|other| other == Some(first)) => Place::Within(first),
            Some(_) => Place::Across,
            None => Place::Unknown,
        }
    }

    /// The first of the CPUs that share such a resource with `cpu`, which `folder` describes.
    pub fn first_cpu(self, cpu: usize, folder: &Path) -> Option<usize> {
        let list = match self {
            Self::Package => folder.join("topology/core_siblings_list"),
            Self::NumaNode => entries(folder, "node").next()?.join("cpulist"),
            Self::Cache(level) => {
                let is_wanted = |cache: &PathBuf| {
                    read(&cache.join("level")) == Some(level.to_string())
                        && read(&cache.join("type")).is_some_and(|kind| kind != "Instruction")
                };
                entries(&folder.join("cache"), "index").find(is_wanted)?.join("shared_cpu_list")
            }
            Self::Core => folder.join("topology/thread_siblings_list"),
            Self::Thread => return Some(cpu),
        };
        read(&list)?.split([',', '-']).next()?.parse().ok()
    }
}

fn read(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().into())
}

fn entries(folder: &Path, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::Place::{Across, Unknown, Within};
    use super::*;

    /// Two packages of two NUMA nodes, each with one core of two threads, and no third cache. CPU 4 is CPU 0's twin.
    fn machine() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let (core, package) =
                (format!("{},{}", cpu % 4, cpu % 4 + 4), ["0-1,4-5", "2-3,6-7"][cpu % 4 / 2]);
            let node = format!("node{}/cpulist", cpu % 4);
            let mut files = vec![
                ("topology/core_siblings_list".to_owned(), package),
                ("topology/thread_siblings_list".to_owned(), &core),
                (node, &core),
            ];
            let caches = [("1", "Instruction", "0-7"), ("1", "Data", &core), ("2", "Unified", package)];
            for (index, (level, kind, cpus)) in caches.into_iter().enumerate() {
                let facts = [("level", level), ("type", kind), ("shared_cpu_list", cpus)];
                files.extend(facts.map(|(name, text)| (format!("cache/index{index}/{name}"), text)));
            }
            for (name, text) in files {
                let file = root.path().join(format!("cpu{cpu}/{name}"));
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, format!("{text}\n")).unwrap();
            }
        }
        root
    }

    #[test]
    fn a_process_is_within_what_holds_all_of_its_cpus() {
        let root = machine();
        let places = |cpus: &[usize]| Resource::ALL.map(|(resource, _)| resource.place_of(cpus, root.path()));
        assert_eq!(places(&[7]), [Within(2), Within(3), Unknown, Within(2), Within(3), Within(3), Within(7)]);
        assert_eq!(places(&[1, 5]), [Within(0), Within(1), Unknown, Within(0), Within(1), Within(1), Across]);
        assert_eq!(places(&[2, 3]), [Within(2), Across, Unknown, Within(2), Across, Across, Across]);
        assert_eq!(places(&[1, 2]), [Across, Across, Unknown, Across, Across, Across, Across]);
    }
}
