//! The RDMA adapters that the kernel lists, and the choice among them. Reading them takes no library.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// An active port of an RDMA adapter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adapter {
    /// Such as `mlx5_0`.
    pub device: String,
    /// Its number on the device, from 1.
    pub port: u8,
    /// In Mb/s, or 0 if the kernel does not say.
    rate: u64,
    /// How many of this process's processors lie on the adapter's side of the machine.
    near: usize,
    is_infiniband: bool,
}

impl std::fmt::Display for Adapter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.device, self.port)
    }
}

/// The active ports of this host's hardware: the fastest first, and among those the nearest to this process.
pub fn active() -> Vec<Adapter> {
    active_under(Path::new("/sys/class"), &sched_getaffinity(Pid::from_raw(0)).unwrap_or_default())
}

/// Whether the kernel emulates the device on an ordinary interface. TCP is the better choice beside it.
pub fn is_software(device: &str) -> bool {
    is_emulated(&Path::new("/sys/class/infiniband").join(device), device)
}

/// Whether a `fork` can take registered pages from under an adapter, unless they are kept from the child.
///
/// Since Linux 5.12 the child gets a copy of such pages at once. Before, the parent moved at its next write.
pub fn fork_moves_pages() -> bool {
    let Ok(system) = nix::sys::utsname::uname() else { return true };
    let release = system.release().to_string_lossy();
    let numbers =
        release.split(|it: char| !it.is_ascii_digit()).map_while(|digits| digits.parse::<u32>().ok());
    numbers.lt([5, 12])
}

fn active_under(class: &Path, processors: &CpuSet) -> Vec<Adapter> {
    let near = |device: &Path| count_among(&read(&device.join("device/local_cpulist")), processors);
    let mut active = Vec::new();
    for device in names_in(&class.join("infiniband")) {
        let folder = class.join("infiniband").join(&device);
        for port in names_in(&folder.join("ports")).into_iter().filter(|_| !is_emulated(&folder, &device)) {
            let read = |name| read(&folder.join("ports").join(&port).join(name));
            let Some(port) = port.parse().ok().filter(|_| read("state").ends_with(": ACTIVE")) else {
                continue;
            };
            // As in "2.5 Gb/sec (1X SDR)".
            let gigabits = read("rate").split(' ').next().and_then(|number| number.parse::<f64>().ok());
            let (rate, is_infiniband) =
                ((gigabits.unwrap_or(0.0) * 1e3) as u64, read("link_layer") == "InfiniBand");
            active.push(Adapter { device: device.clone(), port, rate, near: near(&folder), is_infiniband });
        }
    }
    // Slingshot has a class of its own, and the state of its port is that of its Ethernet interface.
    for device in names_in(&class.join("cxi")) {
        let folder = class.join("cxi").join(&device);
        let interface = names_in(&folder.join("device/net")).pop().unwrap_or_default();
        let read = |name| read(&folder.join("device/net").join(&interface).join(name));
        if read("operstate") != "down" {
            let rate = read("speed").parse().unwrap_or(0);
            active.push(Adapter { device, port: 1, rate, near: near(&folder), is_infiniband: false });
        }
    }
    active.sort_by_key(|it| Reverse((it.rate, it.near, it.is_infiniband)));
    active
}

/// Soft-RoCE and Soft-iWARP devices can have any name, but only they name a parent interface.
fn is_emulated(folder: &Path, device: &str) -> bool {
    ["rxe", "siw"].iter().any(|driver| device.starts_with(driver)) || folder.join("parent").exists()
}

/// How many of a list such as `0-15,32-47` are in the set.
fn count_among(list: &str, set: &CpuSet) -> usize {
    let ranges = list.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse::<usize>().ok()?.min(CpuSet::count()))
    });
    ranges.flatten().filter(|&processor| set.is_set(processor) == Ok(true)).count()
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default().trim_end().to_owned()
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

    /// The ports of a made-up `/sys/class`, for a process that is bound to one processor.
    fn order(files: &[(String, &str)], processor: usize) -> Vec<String> {
        let (class, mut processors) = (tempfile::tempdir().unwrap(), CpuSet::new());
        for (path, text) in files {
            let path = class.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        processors.set(processor).unwrap();
        active_under(class.path(), &processors).iter().map(Adapter::to_string).collect()
    }

    #[test]
    fn only_active_ports_of_hardware_are_listed() {
        let files = [
            ("infiniband/mlx5_1/ports/2/state", "4: ACTIVE"),
            ("infiniband/mlx5_1/ports/1/state", "1: DOWN"),
            ("infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            ("infiniband/siw0/ports/1/state", "4: ACTIVE"),
            ("infiniband/renamed/ports/1/state", "4: ACTIVE"),
            ("infiniband/renamed/parent", "eth0"),
            ("cxi/cxi0/device/net/hsn0/operstate", "down"),
            ("cxi/cxi1/device/net/hsn1/operstate", "up"),
        ];
        assert_eq!(
            order(&files.map(|(path, text)| (path.into(), text)), 0),
            ["mlx5_0:1", "mlx5_1:2", "cxi1:1"]
        );
        assert!(order(&[], 0).is_empty());
    }

    #[test]
    fn the_fastest_port_comes_first_and_then_the_nearest() {
        let ports = [
            ("a", "25 Gb/sec (1X EDR)", "Ethernet", "0-63"),
            ("b", "200 Gb/sec (4X HDR)", "Ethernet", "0-15,32-47"),
            ("c", "200 Gb/sec (4X HDR)", "InfiniBand", "0-15,32-47"),
            ("d", "200 Gb/sec (4X HDR)", "InfiniBand", "16-31,48"),
            ("e", "2.5 Gb/sec (1X SDR)", "InfiniBand", "0-63"),
        ];
        let files = ports.map(|(device, rate, layer, near)| {
            let port = [("state", "4: ACTIVE"), ("rate", rate), ("link_layer", layer)];
            let port = port.map(|(name, text)| (format!("infiniband/{device}/ports/1/{name}"), text));
            [&port[..], &[(format!("infiniband/{device}/device/local_cpulist"), near)]].concat()
        });
        assert_eq!(order(&files.concat(), 33), ["c:1", "b:1", "d:1", "a:1", "e:1"]);
        assert_eq!(order(&files.concat(), 48), ["d:1", "c:1", "b:1", "a:1", "e:1"]);
    }
}
