//! What a process can learn about the machine that it runs on.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::{Pid, gethostname};

/// How many bytes of a [`host_key`] name the kernel.
pub(crate) const KERNEL_KEY_LEN: usize = 16;

/// Equal for two processes on one host: 16 bytes of boot id, then 8 of network namespace.
///
/// Without `/proc`, the host's name stands in for the boot id.
pub fn host_key() -> [u8; 24] {
    let mut key = [0; 24];
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    if hex::decode_to_slice(boot_id.trim().replace('-', ""), &mut key[..KERNEL_KEY_LEN]).is_err() {
        for (index, byte) in host_name().bytes().enumerate() {
            let slot = &mut key[index % KERNEL_KEY_LEN];
            *slot = slot.wrapping_mul(31).wrapping_add(byte);
        }
    }
    let namespace = fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino());
    key[KERNEL_KEY_LEN..].copy_from_slice(&namespace.to_le_bytes());
    key
}

/// The name that the kernel has for this host.
pub fn host_name() -> String {
    gethostname().map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().into_owned())
}

/// The CPUs in the calling thread's affinity mask, in order.
pub fn allowed_cpus() -> Vec<usize> {
    match sched_getaffinity(Pid::from_raw(0)) {
        Ok(set) => (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).collect(),
        // The kernel's mask is wider than a `CpuSet`.
        Err(_) => (0..CpuSet::count()).collect(),
    }
}

/// How many cores this process can keep busy: its affinity mask, or its cgroup's quota if lower.
pub fn cores() -> u32 {
    (allowed_cpus().len() as u32).min(cpu_quota().unwrap_or(u32::MAX))
}

/// The tightest CPU quota on this process's cgroup and those above it, in whole cores.
pub(crate) fn cpu_quota() -> Option<u32> {
    quota_under(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

fn quota_under(root: &Path, memberships: &str) -> Option<u32> {
    let read = |folder: &Path, file| fs::read_to_string(folder.join(file)).ok();
    let whole_cores = |quota: &str, period: &str| {
        let cores = quota.trim().parse::<u64>().ok()?.checked_div(period.trim().parse().ok()?)?;
        u32::try_from(cores.max(1)).ok()
    };
    let quota_of = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        if controllers.is_empty() {
            let limits = groups.filter_map(|group| read(&root.join(group), "cpu.max"));
            limits
                .filter_map(|limit| {
                    limit.split_once(' ').and_then(|(quota, period)| whole_cores(quota, period))
                })
                .min()
        } else if controllers.split(',').any(|controller| controller == "cpu") {
            let folders = groups.map(|group| root.join("cpu").join(group));
            folders
                .filter_map(|f| whole_cores(&read(&f, "cpu.cfs_quota_us")?, &read(&f, "cpu.cfs_period_us")?))
                .min()
        } else {
            None
        }
    };
    memberships.lines().filter_map(quota_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_quota_of_either_cgroup_version_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("a/cpu.max", "250000 100000\n"),
            ("a/b/cpu.max", "max 100000\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/c/cpu.cfs_quota_us", "50000\n"),
            ("cpu/c/cpu.cfs_period_us", "100000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(quota_under(root.path(), "0::/a/b\n"), Some(2));
        assert_eq!(quota_under(root.path(), "3:cpu,cpuacct:/c\n2:cpuset:/\n"), Some(1));
        assert_eq!(quota_under(root.path(), "3:cpu:/\n0::/\n"), None);
    }
}
