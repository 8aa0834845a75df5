//! The command that starts the agent on a host.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::SigSet;
use rankwire_bootstrap::host_name;

use super::signals;
use crate::agent;
use crate::cli::{Launcher, PlacementArgs};
use crate::failure::Failure;
use crate::placement::{Allocation, Host};
use crate::process::set_ignored;

/// Slurm's variables that count GPUs for a step of the allocation's shape, and those that share them out.
pub const GPU_COUNTS: [&str; 5] = [
    "SLURM_GPUS",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_TRES_PER_TASK",
];
pub const GPU_BINDINGS: [&str; 2] = ["SLURM_GPU_BIND", "SLURM_TRES_BIND"];

pub enum Route {
    Local,
    /// No agent, but the lone process that has started the launcher.
    Parent,
    /// Through ssh or `--rsh`. The host is the last word.
    Shell {
        words: Vec<String>,
    },
    Slurm {
        node: String,
        cpus: Option<u32>,
        /// Whether the agent is to share out the node's GPUs, and how many it must ask for.
        gpus: Option<Option<u32>>,
    },
}

impl Route {
    pub fn choose(
        host: &Host,
        options: &PlacementArgs,
        allocation: Option<&Allocation>,
    ) -> Result<Self, Failure> {
        if options.launcher == Some(Launcher::Fork) {
            return Ok(Self::Local);
        }
        if let Some(slurm) = allocation.filter(|slurm| uses_srun(options) && slurm.holds(host)) {
            let gpus = slurm.gpus.get(&host.name).map(|gpus| gpus.count);
            return Ok(Self::Slurm { node: host.name.clone(), cpus: slurm.cpus_on(host), gpus });
        }
        let own_name = host_name();
        let own_names = ["localhost", &own_name, own_name.split('.').next().unwrap_or_default()];
        let is_loopback = options.rsh.is_none() && ["127.0.0.1", "::1"].contains(&host.name.as_str());
        if host.user.is_none()
            && host.port.is_none()
            && (is_loopback || own_names.iter().any(|own| own.eq_ignore_ascii_case(&host.name)))
        {
            return Ok(Self::Local);
        }
        let rsh = options.rsh.as_deref().unwrap_or(if options.launcher == Some(Launcher::Rsh) {
            "rsh"
        } else {
            "ssh"
        });
        let words = if rsh.contains('/') && Path::new(rsh).is_file() {
            Some(vec![rsh.into()])
        } else {
            shlex::split(rsh)
        };
        let mut words = words
            .filter(|words| !words.is_empty())
            .ok_or_else(|| Failure::usage(format!("--rsh {rsh:?} is empty or has an unclosed quote")))?;
        words.extend(host.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        words.push(host.destination());
        Ok(Self::Shell { words })
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local | Self::Parent)
    }

    pub fn command(&self, own_path: &Path, remote_path: &Path) -> Option<Command> {
        self.command_with(agent::FLAG, own_path, remote_path)
    }

    /// The command that runs `rankwire FLAG` on the host.
    pub fn command_with(&self, flag: &str, own_path: &Path, remote_path: &Path) -> Option<Command> {
        let mut command;
        match self {
            Self::Parent => return None,
            Self::Local => {
                command = Command::new(own_path);
                command.arg(flag).process_group(0);
            }
            Self::Shell { words } => {
                let path =
                    shlex::bytes::try_quote(remote_path.as_os_str().as_bytes()).expect("a path holds no NUL");
                command = Command::new(&words[0]);
                command
                    .args(&words[1..])
                    .arg(OsStr::from_bytes(&[&path[..], b" ", flag.as_bytes()].concat()));
                // ssh stays in the terminal's process group, to ask its questions. It must outlast a
                // Ctrl-C, which has to travel through it.
                prepare(&mut command, true);
            }
            Self::Slurm { node, cpus, gpus } => {
                command = srun();
                command.args([
                    "--overlap",
                    "--nodes=1",
                    "--ntasks=1",
                    "--ntasks-per-node=1",
                    "--cpu-bind=none",
                    "--input=all",
                ]);
                command
                    .arg(format!("--nodelist={node}"))
                    .args(cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
                if let Some(count) = gpus {
                    command.arg("--gpu-bind=none").args(count.map(|count| format!("--gpus={count}")));
                }
                for (name, _) in withheld() {
                    command.env_remove(name);
                }
                command.arg(remote_path).arg(flag).process_group(0);
                prepare(&mut command, false);
            }
        }
        Some(command)
    }
}

/// Whether the nodes of an allocation are reached through Slurm.
pub fn uses_srun(options: &PlacementArgs) -> bool {
    options.launcher.map_or(options.rsh.is_none(), |launcher| launcher == Launcher::Slurm)
}

/// A step whose output comes back as it was written.
pub fn srun() -> Command {
    let mut command = Command::new("srun");
    command.args(["--mpi=none", "--export=ALL", "--job-name=rankwire", "--quiet"]);
    for variable in ["SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"] {
        command.env_remove(variable);
    }
    command
}

/// The variables that do not fit the agent's step of one task. They travel to the ranks as data.
pub fn withheld() -> Vec<(OsString, OsString)> {
    let names =
        GPU_COUNTS.into_iter().chain(GPU_BINDINGS).chain(["SLURM_CPUS_PER_GPU", "SLURM_NTASKS_PER_TRES"]);
    names.filter_map(|name| Some((name.into(), std::env::var_os(name)?))).collect()
}

/// Undoes the launcher's blocking of signals in the child, which may ignore them instead.
fn prepare(command: &mut Command, ignore: bool) {
    let prepare = move || {
        signals::HANDLED.into_iter().for_each(|signal| set_ignored(signal, ignore));
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: the closure only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}
