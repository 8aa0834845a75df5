//! What the launcher asks before it can plan some jobs: Slurm about GPUs, and hosts about their CPUs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::channel;
use std::time::Duration;

use nix::unistd::Pid;

use super::route::{self, GPU_BINDINGS, GPU_COUNTS};
use super::threads::spawn_thread;
use crate::failure::printable;
use crate::placement::{Gpus, Machine};
use crate::process::kill_tree;

/// The argument that makes the command describe its host.
pub const MACHINE_FLAG: &str = "--machine";

/// Tells an answer from a login banner or a prolog's output.
const MARK: &str = "rankwire-answer ";

pub fn describe_machine() -> ExitCode {
    let machine = serde_json::to_string(&Machine::own(true)).expect("it holds only numbers");
    writeln!(std::io::stdout(), "\n{MARK}{machine}").map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// `command` is one that ends in [`MACHINE_FLAG`].
pub fn machine(command: Command, timeout: Duration) -> Result<Machine, String> {
    let answer = ask(command, timeout)?.pop().unwrap_or_default();
    serde_json::from_str(&answer).map_err(|_| "it gave no description; see --agent-path".into())
}

/// The GPUs of each node and of its tasks, if the allocation has any that a step of one task would not get.
///
/// Slurm has many rules for that, so it is asked, by a step of the allocation's own shape.
pub fn gpus(timeout: Duration) -> Result<HashMap<String, Gpus>, String> {
    let is_set =
        |name: &&str| std::env::var(name).is_ok_and(|value| !name.contains("TRES") || value.contains("gpu"));
    let is_counted = GPU_COUNTS.iter().any(is_set);
    if !is_counted && !GPU_BINDINGS.iter().any(is_set) {
        return Ok(HashMap::new());
    }
    let script = format!("echo {MARK}$SLURMD_NODENAME $SLURM_LOCALID $SLURM_GPUS_ON_NODE $SLURM_STEP_GPUS");
    let step = |option| {
        let mut command = route::srun();
        command.args([option, "--input=none", "/bin/sh", "-c", &script]);
        ask(command, timeout)
    };
    // Slurm 22.05 miscounts `--gpus` for an overlapping step of several nodes, so that is only for a busy allocation.
    let lines = step("--immediate=3").or_else(|_| step("--overlap"));
    let mut nodes = HashMap::<String, (u32, BTreeMap<u32, String>)>::new();
    for line in lines.map_err(|cause| format!("cannot ask srun for the tasks' GPUs: {cause}"))? {
        if let [node, task, count, gpus] = line.split(' ').collect::<Vec<_>>()[..]
            && let (Ok(task), Ok(count)) = (task.parse(), count.parse())
        {
            let (most, tasks) = nodes.entry(node.into()).or_default();
            *most = (*most).max(count);
            tasks.insert(task, gpus.into());
        }
    }
    let gpus = |(node, (count, tasks)): (String, (u32, BTreeMap<u32, String>))| {
        // Where a cgroup confines each task, it may count only its own.
        let all: BTreeSet<_> = tasks.values().flat_map(|gpus| gpus.split(',')).collect();
        let count = is_counted.then_some(count.max(all.len() as u32));
        (node, Gpus { count, of_tasks: tasks.into_values().collect() })
    };
    Ok(nodes.into_iter().map(gpus).collect())
}

/// Runs a command, and gives its marked lines.
fn ask(mut command: Command, timeout: Duration) -> Result<Vec<String>, String> {
    let name = command.get_program().to_owned();
    let failed = |error| format!("cannot run {name:?}: {error}");
    let child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
    let (pid, (sender, outcome)) = (Pid::from_raw(child.id() as i32), channel());
    spawn_thread("probe", move || _ = sender.send(child.wait_with_output())).map_err(failed)?;
    let Ok(output) = outcome.recv_timeout(timeout) else {
        kill_tree(pid);
        return Err(format!("no answer in {timeout:?}; see --connect-timeout"));
    };
    let output = output.map_err(failed)?;
    if !output.status.success() {
        let words: Vec<_> = String::from_utf8_lossy(&output.stderr).lines().map(printable).collect();
        return Err(format!("{name:?} ended with {}: {}", output.status, words.join("; ")));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.lines().filter_map(|line| line.strip_prefix(MARK)).map(Into::into).collect())
}
