//! Failures, signals and time-outs.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, raise};
use rankwire_bootstrap::{ToRank, abort_status};
use rankwire_diagnose::hang::Standing;
use rankwire_diagnose::verdict::{Ending, Finding};

use super::state::{Purpose, Supervisor, World};
use crate::failure::Failure;
use crate::process::signal_name;
use crate::protocol::{Stream, ToAgent};
use crate::run::sink::READER_PATIENCE;

/// What `timeout` returns.
const TIMED_OUT: u8 = 124;

impl Supervisor<'_> {
    pub(super) fn end_rank(&mut self, rank: u32, ending: Ending) {
        let (program, host) = (self.plan.program_of(rank), &self.plan.host_of(rank).name);
        let cause = format!("{program:?} on {host} {} before it had finished init", describe(ending).1);
        let world = self.plan.world_of(rank);
        if self.retire(rank, Some(ending)) && !self.abandon(world, &cause) {
            self.verdict.ended(rank, ending);
        }
    }

    /// Notes that a rank is gone, and returns whether that is news.
    fn retire(&mut self, rank: u32, ending: Option<Ending>) -> bool {
        self.sinks.end(rank);
        // Once the job is told to end, each rank's last word stands for the trace.
        if !self.ending || self.delays_end() {
            self.inquiry.lose(rank, Standing::Dead);
        }
        self.worlds[self.plan.world_of(rank)].first_ended.get_or_insert((rank, ending));
        self.abandon_children(rank, None);
        !std::mem::replace(&mut self.ranks[rank as usize].ended, true)
    }

    /// Acts on the failures that are certain by now. With `last`, no more news will come.
    pub(super) fn judge(&mut self, now: Instant, last: bool) {
        for finding in self.verdict.take(now, last) {
            match finding {
                Finding::Failed { rank, ending } => {
                    let (code, cause) = describe(ending);
                    if let Some(peer) = self.verdict.missed_by(rank).filter(|_| self.code.is_none()) {
                        self.blame_impostor();
                        let (peer, witness) = (self.name(peer), self.name(rank));
                        self.sinks.say(&format!("{peer} had finalized when {witness} sent to it; does it lack a receive or a collective?"));
                    }
                    let backtrace = if self.ending { String::new() } else { self.stacks.backtrace(rank) };
                    let failure = Failure::with_code(
                        code,
                        format!("{}{} {cause}{backtrace}", self.name(rank), self.origin(rank)),
                    );
                    if matches!(ending, Ending::Aborted(_)) {
                        self.fail(failure);
                    } else if self.survive(failure) {
                        self.tell_all(&ToRank::PeerLost { rank, cause: format!("it {cause}") });
                    }
                }
                Finding::Cut { witness, peer, cause } => {
                    let backtrace = self.stacks.backtrace(peer);
                    if !backtrace.is_empty() {
                        // A wrapper has outlived the program.
                        self.verdict.settle(peer);
                        if self.survive(Failure::new(format!(
                            "the program of {} crashed{backtrace}",
                            self.name(peer)
                        ))) {
                            self.tell_all(&ToRank::PeerLost { rank: peer, cause: "it crashed".into() });
                        }
                        continue;
                    }
                    let message =
                        format!("{} lost its link to {}: {cause}", self.name(witness), self.name(peer));
                    if self.survive(Failure::new(message)) {
                        let cause = format!("it lost its link to this rank: {cause}");
                        self.tell(peer, &ToRank::PeerLost { rank: witness, cause });
                    }
                }
            }
        }
        if let Some(message) = self.worlds.iter().find_map(|world| self.stuck_in_init(world)) {
            self.fail(Failure::new(message));
        }
    }

    /// Why a barrier that has begun can never complete, if so.
    fn stuck_in_init(&self, world: &World) -> Option<String> {
        let (rank, ending) =
            world.first_ended.filter(|_| world.barrier.begun && !world.is_abandoned() && !self.ending)?;
        let name = self.name(rank);
        Some(match ending {
            Some(Ending::Exited(0)) if world.joins.has_joined(rank) => {
                let who = world.joins.ahead_of(rank).map_or("a rank".into(), |again| self.name(again));
                format!("{who} called init once more than {name}, which has ended")
            }
            Some(Ending::Exited(0)) => {
                format!("{name} exited without calling init, and the other ranks wait for it there")
            }
            _ => format!("{name} is gone, and the other ranks wait for it in init"),
        })
    }

    /// A failure that ends the job, unless it is that of a spawn.
    pub(super) fn fail_world(&mut self, world: usize, failure: Failure) {
        if !self.abandon(world, &failure.message) {
            self.fail(failure);
        }
    }

    /// Takes all remaining ranks of a host out of the job.
    pub(super) fn fail_host(&mut self, site: usize, failure: Failure) {
        // What the agent said before comes first.
        self.judge(Instant::now(), false);
        let world = self.plan.sites[site].world;
        if self.abandon(world, &failure.message) {
            return;
        }
        // A job that could not start has nothing to keep going.
        if !self.worlds[world].started {
            return self.fail(failure);
        }
        let cause = failure.message.lines().next().unwrap_or_default().to_owned();
        let goes_on = self.survive(failure);
        for (rank, _) in self.plan.sites[site].ranks.clone() {
            if self.retire(rank, None) && goes_on {
                self.verdict.settle(rank);
                self.tell_all(&ToRank::PeerLost { rank, cause: cause.clone() });
            }
        }
    }

    /// Reports a failure that `--keep-going` survives, and returns whether the job goes on.
    fn survive(&mut self, failure: Failure) -> bool {
        if self.job.keep_going {
            self.report(failure);
        } else {
            self.fail(failure);
        }
        !self.ending
    }

    /// Reports a failure and ends the job.
    pub(super) fn fail(&mut self, failure: Failure) {
        self.report(failure);
        self.end(Signal::SIGTERM);
    }

    fn report(&mut self, failure: Failure) {
        if !self.ending {
            self.blame_impostor();
            self.code.get_or_insert(failure.code);
            self.sinks.say(&failure.message);
        }
    }

    /// Comes before the first failure, which a program that took a rank's place will have caused.
    pub(super) fn blame_impostor(&mut self) {
        let mut worlds = self.worlds.iter_mut().filter(|_| self.code.is_none());
        if let Some((rank, account)) = worlds.find_map(|world| world.joins.take_impostor()) {
            self.sinks.say(&format!("{} {account}", self.name(rank)));
        }
    }

    /// Ends the job, once the ranks have handed in what they traced.
    pub(super) fn end(&mut self, signal: Signal) {
        if !std::mem::replace(&mut self.ending, true) && self.trace.is_some() && !self.delays_end() {
            self.ask(Purpose::End { signal, shown: false });
        }
        if signal == Signal::SIGKILL || !self.delays_end() {
            self.signal_end(signal);
        }
    }

    pub(super) fn signal_end(&mut self, signal: Signal) {
        self.end_agents(0..self.agents.len(), signal);
    }

    pub(super) fn end_agents(&mut self, sites: Range<usize>, signal: Signal) {
        self.send_to_all(sites.clone(), &ToAgent::End(signal as i32));
        // A host that has not answered has no ranks, and may never answer.
        for site in sites.filter(|&site| self.agents[site].cores.is_none()) {
            self.tree.close(site);
        }
    }

    pub(super) fn time_out(&mut self) {
        let limit = self.job.timeout.unwrap_or_default();
        self.leave_at.get_or_insert(Instant::now() + READER_PATIENCE);
        if !self.ending {
            self.ask(Purpose::End { signal: Signal::SIGTERM, shown: true });
        }
        self.fail(Failure::with_code(TIMED_OUT, format!("the job timed out after {limit:?} (--timeout)")));
    }

    pub(super) fn lose_output(&mut self, stream: Stream, error: &io::Error) {
        if error.kind() == io::ErrorKind::BrokenPipe {
            // As for any program before a `head`.
            self.code.get_or_insert(128 + libc::SIGPIPE as u8);
            self.end(Signal::SIGTERM);
        } else if stream == Stream::Stdout {
            self.fail(Failure::new(format!("cannot write the job's output: {error}")));
        }
    }

    pub(super) fn pass_on(&mut self, signal: Signal) {
        match signal {
            Signal::SIGUSR1 | Signal::SIGUSR2 => self.broadcast(&ToAgent::Signal(signal as i32)),
            Signal::SIGTSTP => self.suspend(),
            // Tools such as `timeout` send their signal twice, so only a second Ctrl-C is impatience.
            Signal::SIGINT if self.signalled => {
                self.leave_at = Some(Instant::now());
                self.sinks.say("killing the job on a second SIGINT");
                self.end(Signal::SIGKILL);
            }
            _ => {
                self.signalled = true;
                self.leave_at.get_or_insert(Instant::now() + READER_PATIENCE);
                let number = signal as i32;
                self.report(Failure::with_code(
                    128 + number as u8,
                    format!("ending the job on {}", signal_name(number)),
                ));
                self.end(signal);
            }
        }
    }

    /// Stops the ranks and the launcher, as Ctrl-Z does to an ordinary program.
    fn suspend(&mut self) {
        self.broadcast(&ToAgent::Signal(libc::SIGSTOP));
        // The writing threads stop with this one. If the message is late, the ranks merely run on.
        std::thread::sleep(Duration::from_millis(100));
        let _ = raise(Signal::SIGSTOP);
        self.broadcast(&ToAgent::Signal(libc::SIGCONT));
    }
}

/// The job's exit code for a rank's ending, and words that follow the rank's name.
fn describe(ending: Ending) -> (u8, String) {
    match ending {
        Ending::Exited(code) => (code, format!("exited with code {code}")),
        Ending::Unfinalized => (1, "exited without calling finalize".into()),
        Ending::Killed(signal) => (128 | signal as u8, format!("was killed by {}", signal_name(signal))),
        Ending::Aborted(code) => (abort_status(code), format!("aborted the job with code {code}")),
    }
}
