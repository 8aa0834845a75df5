//! Process trees, signals and limits, for the launcher and the agent alike.

use std::fs;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The live and unreaped children of a process.
pub fn children(parent: Pid) -> Vec<Pid> {
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name before the last parenthesis can hold anything.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        (fields.split_whitespace().nth(1)?.parse() == Ok(parent.as_raw())).then(|| Pid::from_raw(pid))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

/// Kills an unreaped child of this process, and its descendants.
pub fn kill_tree(root: Pid) {
    // A stopped process reaps nothing, so the ids of its children stay theirs.
    let _ = kill(root, Signal::SIGSTOP);
    children(root).into_iter().for_each(kill_tree);
    let _ = kill(root, Signal::SIGKILL);
}

pub fn signal_name(number: i32) -> String {
    Signal::try_from(number)
        .map_or_else(|_| format!("signal {number}"), |signal| format!("signal {number} ({signal})"))
}

/// Sets a signal's action to the default one, or to none. It is safe between `fork` and `exec`.
pub fn set_ignored(signal: Signal, ignored: bool) {
    // SAFETY: neither action is a handler, so no code of ours runs in a signal's context.
    unsafe { libc::signal(signal as i32, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Raises the soft limit on descriptors to `needed`, and returns the limits as they were.
pub fn allow_descriptors(needed: usize, purpose: &str) -> Result<(libc::rlim_t, libc::rlim_t), String> {
    let failed = |errno| format!("cannot raise the limit on open files: {errno}");
    let needed = needed as libc::rlim_t;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).map_err(failed)?;
    if hard < needed {
        return Err(format!(
            "for {purpose} we need {needed} open files, and the hard limit is {hard}; raise it (`ulimit -Hn`, or nofile in \
             /etc/security/limits.conf)"
        ));
    }
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(needed), hard).map_err(failed)?;
    Ok((soft, hard))
}
