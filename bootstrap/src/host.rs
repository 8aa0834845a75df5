//! What a process can learn about the machine that it runs on.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::{Pid, gethostname};

use crate::quota;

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
    quota::own().iter().map(|quota| quota.cores).fold(allowed_cpus().len() as u32, u32::min)
}
