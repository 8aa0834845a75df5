//! The RDMA ports that the kernel lists, which takes no library to read.

use std::fs;
use std::path::Path;

const CLASS: &str = "/sys/class/infiniband";

/// The active RDMA ports of this host, as `mlx5_0:1`. Software devices are left out, as TCP is the
/// better choice beside them.
pub fn active_rdma_ports() -> Vec<String> {
    active_ports_under(Path::new(CLASS))
}

/// Whether the kernel emulates the device on an ordinary interface.
#[cfg(feature = "verbs")]
pub(super) fn is_software(device: &str) -> bool {
    is_software_under(Path::new(CLASS), device)
}

#[cfg(feature = "verbs")]
pub(super) fn is_roce_v2(device: &str, port: u8, gid_index: u8) -> bool {
    let kind = fs::read_to_string(format!("{CLASS}/{device}/ports/{port}/gid_attrs/types/{gid_index}"));
    kind.is_ok_and(|kind| kind.trim_end() == "RoCE v2")
}

fn active_ports_under(class: &Path) -> Vec<String> {
    let mut active = Vec::new();
    for device in names_in(class).into_iter().filter(|device| !is_software_under(class, device)) {
        let ports = class.join(&device).join("ports");
        for port in names_in(&ports) {
            let state = fs::read_to_string(ports.join(&port).join("state")).unwrap_or_default();
            if state.trim_end().ends_with(": ACTIVE") {
                active.push(format!("{device}:{port}"));
            }
        }
    }
    active
}

/// Soft-RoCE and Soft-iWARP devices can have any name, but only they name a parent interface.
fn is_software_under(class: &Path, device: &str) -> bool {
    ["rxe", "siw"].iter().any(|driver| device.starts_with(driver))
        || class.join(device).join("parent").exists()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_active_ports_of_hardware_are_listed() {
        let class = tempfile::tempdir().unwrap();
        for (device, port, state) in [
            ("mlx5_1", 2, "4: ACTIVE"),
            ("mlx5_1", 1, "1: DOWN"),
            ("mlx5_0", 1, "4: ACTIVE"),
            ("siw0", 1, "4: ACTIVE"),
            ("renamed", 1, "4: ACTIVE"),
        ] {
            let folder = class.path().join(format!("{device}/ports/{port}"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("state"), format!("{state}\n")).unwrap();
        }
        fs::write(class.path().join("renamed/parent"), "eth0\n").unwrap();
        assert_eq!(active_ports_under(class.path()), ["mlx5_0:1", "mlx5_1:2"]);
        assert!(active_ports_under(&class.path().join("absent")).is_empty());
    }
}
