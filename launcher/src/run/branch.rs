//! A branch: the process that starts the agent of its own host and those of some others, and carries all that they
//! and the launcher say to each other. It decides nothing, and lasts as long as any of them.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rankwire_bootstrap::frame;

use super::event::News;
use super::line::read_frames;
use super::route::Route;
use super::threads::spawn_thread;
use super::tree::Tree;
use crate::process::{allow_descriptors, set_ignored};
use crate::protocol::{BEAT, Growth, Report, Target, ToBranch, greeting};

/// How long the launcher may take to say what to start.
const FIRST_ORDER_TIME: Duration = Duration::from_secs(30);

enum Event {
    Order(ToBranch),
    /// The line from the launcher has closed.
    Left,
    Line(usize, News),
}

struct Branch {
    tree: Tree,
    uplink: BufWriter<File>,
    /// When the hosts that have not answered are left to the launcher.
    due: Option<Instant>,
}

pub fn main() -> ExitCode {
    let _ = nix::sys::prctl::set_name(c"rw-branch");
    set_ignored(Signal::SIGCHLD, false);
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "the branch failed: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> io::Result<()> {
    let mut uplink = BufWriter::with_capacity(64 << 10, io::stdout().as_fd().try_clone_to_owned()?.into());
    writeln!(uplink, "\n{}", greeting()).and_then(|()| uplink.flush())?;
    let (events, inbox) = channel();
    let orders = events.clone();
    spawn_thread("from launcher", move || {
        let _ = read_frames(&mut io::stdin().lock(), |order| _ = orders.send(Event::Order(order)));
        let _ = orders.send(Event::Left);
    })?;
    let Ok(Event::Order(ToBranch::Grow { site, below, growth })) = inbox.recv_timeout(FIRST_ORDER_TIME)
    else {
        return Ok(());
    };
    let tree = Tree::new(Arc::new(move |head, news| _ = events.send(Event::Line(head, news))));
    let mut branch = Branch { tree, uplink, due: Instant::now().checked_add(growth.patience) };
    let outcome = branch.grow(site, &below, &growth).and_then(|()| branch.carry(&inbox));
    branch.tree.close_unanswered();
    // The agents that are left see their lines close, and give their ranks the grace period. A drop would kill them.
    std::mem::forget(branch.tree);
    outcome
}

impl Branch {
    fn grow(&mut self, site: usize, below: &[Target], growth: &Growth) -> io::Result<()> {
        let own_path = std::env::current_exe()?;
        let command = Route::Local.command(&own_path, &own_path).expect("a local agent has a command");
        self.tree.start(site, "its own agent", command).map_err(io::Error::other)?;
        let lines = growth.fan_out.min(below.len()) + 1;
        if let Err(cause) =
            allow_descriptors(3 * lines + 32, "a branch").and_then(|_| self.tree.grow(below, growth))
        {
            let left = below.iter().filter(|target| !self.tree.is_open(target.site));
            self.pass_up(left.map(|target| Report::Closed(target.site, cause.clone())).collect())?;
        }
        Ok(())
    }

    fn carry(&mut self, inbox: &Receiver<Event>) -> io::Result<()> {
        while !self.tree.is_empty() {
            let first = inbox.recv_timeout(BEAT).ok();
            for event in first.into_iter().chain(inbox.try_iter().take(256)) {
                match event {
                    Event::Order(ToBranch::Pass { site: Some(site), frame }) => self.tree.send(site, frame),
                    Event::Order(ToBranch::Pass { site: None, frame }) => self.tree.broadcast(.., frame),
                    Event::Order(ToBranch::Close(site)) => drop(self.tree.close(site)),
                    Event::Order(ToBranch::Grow { .. }) | Event::Left => return Ok(()),
                    Event::Line(head, news) => {
                        let reports = self.tree.hear(head, news);
                        self.pass_up(reports)?;
                    }
                }
            }
            if self.due.take_if(|due| Instant::now() >= *due).is_some() {
                let reports = self.tree.close_unanswered();
                self.pass_up(reports)?;
            }
            self.uplink.flush()?;
        }
        Ok(())
    }

    fn pass_up(&mut self, reports: Vec<Report>) -> io::Result<()> {
        reports.into_iter().try_for_each(|report| self.uplink.write_all(&frame::encode(&(report, b'\n'))))
    }
}
