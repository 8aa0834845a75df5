//! Signals to the launcher.

use std::io;
use std::sync::mpsc::Sender;

use nix::sys::signal::{SigSet, Signal};

use super::event::Event;
use super::threads::spawn_thread;
use crate::process::set_ignored;

pub const HANDLED: [Signal; 7] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGTSTP,
];

/// Turns signals into events. Call it before any other thread starts, so that all inherit the mask.
pub fn watch(events: Sender<Event>) -> io::Result<()> {
    set_ignored(Signal::SIGCHLD, false);
    let handled: SigSet =
        HANDLED.into_iter().filter(|&signal| signal != Signal::SIGHUP || !under_nohup()).collect();
    handled.thread_block()?;
    spawn_thread(
        "signals",
        move || while handled.wait().is_ok_and(|s| events.send(Event::Signal(s)).is_ok()) {},
    )
}

fn under_nohup() -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with a null new action the call only reads the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
