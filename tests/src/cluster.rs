//! Hosts made of namespaces. They need root, util-linux and iproute2, and vanish with the test's process.

use std::fmt::Write;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Job, Outcome, Running, rankwire};

/// Hosts `h0`, `h1` and so on, each with a network stack and a host name of its own.
///
/// The launcher runs outside, with no route to them, and enters them through an `--rsh` script.
pub struct Cluster {
    hosts: Vec<Running>,
    /// The namespace that holds a bridge for each network.
    switch: Running,
    folder: TempDir,
}

impl Cluster {
    /// Hosts on one network: `eth0` of host `i` has 10.77.0.(`i` + 1)/24.
    pub fn new(count: usize) -> Self {
        let cluster = Self::unconnected(count);
        cluster.add_network("eth0", |host| format!("{}/24", Self::address(host)));
        cluster
    }

    /// The address that [`Cluster::new`] gives a host.
    pub fn address(host: usize) -> String {
        format!("10.77.0.{}", host + 1)
    }

    /// Hosts with only a loopback interface.
    pub fn unconnected(count: usize) -> Self {
        let hosts: Vec<_> = (0..count).map(|host| hold_namespaces(&format!("h{host}"))).collect();
        let switch = hold_namespaces("switch");
        hosts.iter().chain([&switch]).for_each(|holder| holder.wait_for("ready"));
        let mut script = String::from("#!/bin/sh\ncase $1 in\n");
        for (host, holder) in hosts.iter().enumerate() {
            writeln!(script, "h{host}) pid={} ;;", holder.pid()).unwrap();
        }
        // Like ssh, it starts a shell in another directory and with a bare environment.
        script += "*) echo \"no such host: $1\" >&2; exit 255 ;;\nesac\nshift\n";
        script += "exec nsenter --target $pid --net --uts --mount env -i PATH=/usr/bin:/bin sh -c \"$*\"\n";
        let cluster = Self { hosts, switch, folder: tempfile::tempdir().unwrap() };
        // A child writes it: a file that this process had open during another test's fork is busy.
        Job::new("sh")
            .args(["-c", r#"cat >"$0" && chmod +x "$0""#])
            .arg(cluster.rsh())
            .input(script)
            .succeeds();
        cluster
    }

    /// Joins all hosts to a new bridge, each through an interface `name` with `address(host)`, such as
    /// `10.1.0.2/24` or `fd00::2/64`. On the switch, the bridge is `name` and a host's port is `name`-`host`.
    pub fn add_network(&self, name: &str, address: impl Fn(usize) -> String) {
        let mut script = format!("ip link add {name} up type bridge mcast_snooping 0");
        for (host, holder) in self.hosts.iter().enumerate() {
            let pid = holder.pid();
            write!(
                script,
                "\nip link add {name}-{host} up master {name} type veth peer name {name} netns {pid}"
            )
            .unwrap();
        }
        self.sh_on_switch(&script);
        for host in 0..self.hosts.len() {
            let address = address(host);
            let flags = if address.contains(':') { "nodad" } else { "" };
            self.sh(host, &format!("ip address add {address} dev {name} {flags}; ip link set {name} up"));
        }
        // The kernel marks a link as running up to a second later.
        for host in 0..self.hosts.len() {
            self.sh(host, &format!("until ip link show {name} | grep -q 'state UP'; do sleep 0.05; done"));
        }
        self.sh_on_switch(&format!(
            "while bridge link show | grep 'master {name} ' | grep -qv forwarding; do sleep 0.05; done"
        ));
    }

    /// The script for `--rsh`.
    pub fn rsh(&self) -> PathBuf {
        self.folder.path().join("rsh")
    }

    /// A list for `--host`, with this many slots on each host.
    pub fn hosts(&self, slots: usize) -> String {
        format!("h[0-{}]:{slots}", self.hosts.len() - 1)
    }

    /// `rankwire SUBCOMMAND --rsh SCRIPT WORDS...`, as in `cluster.rankwire("run --host h0:2,h1")`.
    pub fn rankwire(&self, words: &str) -> Job {
        let (subcommand, words) = words.split_once(' ').unwrap_or((words, ""));
        rankwire(subcommand).arg("--rsh").arg(self.rsh()).args(words.split_whitespace())
    }

    /// A command on a host; add the program and its arguments.
    pub fn on(&self, host: usize) -> Job {
        enter(&self.hosts[host])
    }

    /// Runs a script on a host. Each of its commands must succeed.
    #[track_caller]
    pub fn sh(&self, host: usize, script: &str) -> Outcome {
        self.on(host).args(["sh", "-ec", script]).succeeds()
    }

    /// The same on the switch.
    #[track_caller]
    pub fn sh_on_switch(&self, script: &str) -> Outcome {
        enter(&self.switch).args(["sh", "-ec", script]).succeeds()
    }

    /// Silently drops all that passes between a host's `eth0` and the others. It needs nftables.
    pub fn partition(&self, host: usize) {
        // On the switch, because a sender notices a drop on its own output hook.
        let mut rules = String::from(
            "add table bridge cut; add chain bridge cut forward { type filter hook forward priority 0; }",
        );
        for side in ["iifname", "oifname"] {
            write!(rules, "; add rule bridge cut forward {side} eth0-{host} drop").unwrap();
        }
        enter(&self.switch).args(["nft", &rules]).succeeds();
    }
}

/// Starts a process that keeps new namespaces alive until its input closes.
fn hold_namespaces(name: &str) -> Running {
    let script =
        format!("hostname {name}; mount -t sysfs sysfs /sys; ip link set lo up; echo ready; exec cat");
    Job::new("unshare").args(["--net", "--uts", "--mount", "sh", "-ec", &script]).start()
}

fn enter(holder: &Running) -> Job {
    Job::new("nsenter").args(["--net", "--uts", "--mount", "--target", &holder.pid().to_string()])
}
