//! The command that starts the agent on a host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::SigSet;
use rankwire_bootstrap::host_name;

use super::signals;
use crate::agent;
use crate::cli::PlacementArgs;
use crate::failure::Failure;
use crate::placement::{Allocation, Host};
use crate::process::set_ignored;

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
    },
}

impl Route {
    pub fn choose(
        host: &Host,
        options: &PlacementArgs,
        allocation: Option<&Allocation>,
    ) -> Result<Self, Failure> {
        if let Some(allocation) =
            allocation.filter(|allocation| options.rsh.is_none() && allocation.holds(host))
        {
            return Ok(Self::Slurm { node: host.name.clone(), cpus: allocation.cpus_on(host) });
        }
        let own_name = host_name();
        let own_names = ["localhost", &own_name, own_name.split('.').next().unwrap_or_default()];
        let is_loopback = options.rsh.is_none() && ["127.0.0.1", "::1"].contains(&host.name.as_str());
        if host.user.is_none()
            && (is_loopback || own_names.iter().any(|own| own.eq_ignore_ascii_case(&host.name)))
        {
            return Ok(Self::Local);
        }
        let rsh = options.rsh.as_deref().unwrap_or("ssh");
        let words = if rsh.contains('/') && Path::new(rsh).is_file() {
            Some(vec![rsh.into()])
        } else {
            shlex::split(rsh)
        };
        let mut words = words
            .filter(|words| !words.is_empty())
            .ok_or_else(|| Failure::usage(format!("--rsh {rsh:?} is empty or has an unclosed quote")))?;
        words.push(host.destination());
        Ok(Self::Shell { words })
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local | Self::Parent)
    }

    pub fn command(&self, own_path: &Path, remote_path: &Path) -> Option<Command> {
        let mut command;
        match self {
            Self::Parent => return None,
            Self::Local => {
                command = Command::new(own_path);
                command.arg(agent::FLAG).process_group(0);
            }
            Self::Shell { words } => {
                let path =
                    shlex::bytes::try_quote(remote_path.as_os_str().as_bytes()).expect("a path holds no NUL");
                command = Command::new(&words[0]);
                command
                    .args(&words[1..])
                    .arg(OsStr::from_bytes(&[&path[..], b" ", agent::FLAG.as_bytes()].concat()));
                // ssh stays in the terminal's process group, to ask its questions. It must outlast a
                // Ctrl-C, which has to travel through it.
                prepare(&mut command, true);
            }
            Self::Slurm { node, cpus } => {
                command = Command::new("srun");
                command.args([
                    "--nodes=1",
                    "--ntasks=1",
                    "--ntasks-per-node=1",
                    "--overlap",
                    "--cpu-bind=none",
                ]);
                command.args(["--mpi=none", "--export=ALL", "--input=all", "--job-name=rankwire", "--quiet"]);
                command
                    .arg(format!("--nodelist={node}"))
                    .args(cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
                // Each of these would change the agent's bytes or send them elsewhere.
                for variable in
                    ["SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"]
                {
                    command.env_remove(variable);
                }
                command.env_remove("SLURM_TRES_PER_TASK").arg(remote_path).arg(agent::FLAG).process_group(0);
                prepare(&mut command, false);
            }
        }
        Some(command)
    }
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
