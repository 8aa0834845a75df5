//! Keeps a job's processes from outliving it.
//!
//! The agent is the child of a keeper, and both adopt orphans. Whichever of the two survives the other
//! kills every descendant, also one that left its session or ignores SIGTERM.

use std::io::Write;

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, setsid};

use super::relay::{NOTICES, alias};
use crate::process::{children, set_ignored, signal_name};

/// The signals that the keeper and the agent block, and wait for.
pub fn signals() -> SigSet {
    let named: SigSet = [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT]
        .into_iter()
        .chain(NOTICES)
        .collect();
    let mut all = *named.as_ref();
    // SAFETY: the set is a copy of an initialized one, and stays so. nix has no names for real-time signals.
    unsafe {
        NOTICES.into_iter().filter_map(alias).for_each(|number| _ = libc::sigaddset(&mut all, number));
        SigSet::from_sigset_t_unchecked(all)
    }
}

/// Forks, and returns in the agent only. The process must have one thread.
pub fn split() -> nix::Result<()> {
    // Signals for the job come through the launcher, not from its terminal. This fails in a group's leader.
    let _ = setsid();
    set_ignored(Signal::SIGCHLD, false);
    signals().thread_set_mask()?;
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
        // SAFETY: the set is initialized, and the call takes a null pointer for the details.
        let number = unsafe { libc::sigwaitinfo(signals().as_ref(), std::ptr::null_mut()) };
        if let Some(signal) = Signal::try_from(number).ok().filter(|&signal| signal != Signal::SIGCHLD) {
            // SAFETY: it takes no pointer, and the agent is our unreaped child.
            unsafe { libc::kill(agent.as_raw(), alias(signal).unwrap_or(number)) };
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
