//! The limits that cgroups put on CPU time.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A limit that all processes in one cgroup share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Quota {
    /// The cgroup's inode. Unlike its path, it is the same in every container of a kernel.
    pub(crate) group: u64,
    /// In whole cores.
    pub(crate) cores: u32,
}

/// The quotas on this process's cgroup and those above it, the outermost first.
pub(crate) fn own() -> Vec<Quota> {
    under(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
}

fn under(root: &Path, memberships: &str) -> Vec<Quota> {
    let mut quotas = Vec::new();
    for (controllers, path) in memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
    {
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        if controllers.is_empty() {
            quotas.extend(groups.filter_map(|group| read(&root.join(group), &["cpu.max"])));
        } else if controllers.split(',').any(|controller| controller == "cpu") {
            let files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"];
            quotas.extend(groups.filter_map(|group| read(&root.join("cpu").join(group), &files)));
        }
    }
    quotas.reverse();
    quotas
}

/// The files hold a time and the period in which it may be used.
fn read(folder: &Path, files: &[&str]) -> Option<Quota> {
    let text: String =
        files.iter().map(|file| fs::read_to_string(folder.join(file)).ok()).collect::<Option<_>>()?;
    let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
    let cores = numbers.next()??.checked_div(numbers.next()??)?;
    Some(Quota { group: folder.metadata().ok()?.ino(), cores: u32::try_from(cores.max(1)).ok()? })
}

/// How many cores some processes can keep busy together, given each one's quotas.
pub(crate) fn capacity(mut chains: Vec<&[Quota]>) -> u32 {
    chains.sort_unstable();
    let share = |members: &[&[Quota]]| match members[0].first() {
        None => u32::MAX,
        Some(outermost) => outermost.cores.min(capacity(members.iter().map(|chain| &chain[1..]).collect())),
    };
    chains.chunk_by(|a, b| a.first() == b.first()).map(share).fold(0, u32::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quotas_of_either_cgroup_version_are_read() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("a/cpu.max", "250000 100000\n"),
            ("a/b/cpu.max", "max 100000\n"),
            ("a/b/c/cpu.max", "100000 100000\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/c/cpu.cfs_quota_us", "50000\n"),
            ("cpu/c/cpu.cfs_period_us", "100000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let cores = |text| under(root.path(), text).iter().map(|quota| quota.cores).collect::<Vec<_>>();
        assert_eq!(cores("0::/a/b/c\n"), [2, 1]);
        assert_eq!(cores("3:cpu,cpuacct:/c\n2:cpuset:/\n"), [1]);
        assert!(cores("3:cpu:/\n0::/\n").is_empty());
    }
}
