//! Keeps a job's processes from outliving it.
//!
//! The agent is the child of a keeper, and both adopt orphans. Whichever of the two survives the other
//! kills every descendant, also one that left its session or ignores SIGTERM.

use std::io::Write;

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, setsid};

use crate::process::{children, set_ignored, signal_name};

/// The signals that the keeper and the agent block, and wait for.
pub fn signals() -> SigSet {
    [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT].into_iter().collect()
}

/// Forks, and returns in the agent only. The process must have one thread.
pub fn split() -> nix::Result<()> {
    // Signals for the job come through the launcher, not from its terminal. This fails in a group's leader.
    let _ = setsid();
    set_ignored(Signal::SIGCHLD, false);
    let mut blocked = signals();
    // Slurm sends these to every process of a step, and the ranks get their own.
    blocked.extend([Signal::SIGUSR1, Signal::SIGUSR2]);
    blocked.thread_set_mask()?;
    prctl::set_child_subreaper(true)?;
    let keeper = getpid();
    // SAFETY: no other thread exists, so the child inherits no held lock.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        // Under names of their own, the two survive a `killall rankwire` and clean up after it.
        let _ = prctl::set_name(c"rw-keeper");
        keep(child);
    }
    prctl::set_name(c"rw-agent")?;
    setsid()?;
    prctl::set_child_subreaper(true)?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    if getppid() != keeper { raise(Signal::SIGTERM) } else { Ok(()) }
}

fn keep(agent: Pid) -> ! {
    let status = loop {
        if let Some((_, status)) = std::iter::from_fn(reap).find(|&(pid, _)| pid == agent) {
            break status;
        }
        if let Ok(signal @ (Signal::SIGTERM | Signal::SIGHUP | Signal::SIGINT)) = signals().wait() {
            let _ = kill(agent, signal);
        }
    };
    sweep();
    if libc::WIFSIGNALED(status) {
        let _ =
            writeln!(std::io::stderr(), "the agent was killed by {}", signal_name(libc::WTERMSIG(status)));
        std::process::exit(1);
    }
    std::process::exit(libc::WEXITSTATUS(status))
}

/// Takes one dead child and its wait status, without waiting.
pub fn reap() -> Option<(Pid, i32)> {
    wait(libc::WNOHANG).filter(|(pid, _)| pid.as_raw() > 0)
}

/// Kills and reaps every descendant that this user may kill.
pub fn sweep() {
    while let Some((pid, _)) = wait(libc::WNOHANG) {
        if pid.as_raw() == 0 {
            // Each death hands us the next generation.
            let killed =
                children(getpid()).into_iter().filter(|&pid| kill(pid, Signal::SIGKILL).is_ok()).count();
            if killed == 0 {
                return;
            }
            for _ in 0..killed {
                wait(0);
            }
        }
    }
}

/// `None` when no child is left. nix's `waitpid` would lose a child that a real-time signal killed.
fn wait(flags: i32) -> Option<(Pid, i32)> {
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    let pid = unsafe { libc::waitpid(-1, &mut status, flags) };
    (pid >= 0).then_some((Pid::from_raw(pid), status))
}
