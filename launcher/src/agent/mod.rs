//! The agent: the process that owns a job's ranks on one host, and ends them when its line to the
//! launcher closes. It has one thread, which never blocks on a rank or on the launcher.

mod binding;
mod devices;
mod input;
mod keeper;
mod library;
mod pmi;
mod port;
mod rank;
mod ranks;
mod relay;
mod spawn;
mod uplink;

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll, Token, unix::SourceFd};
use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rankwire_bootstrap::{allowed_cpus, host_key};

use crate::failure::Failure;
use crate::protocol::{BEAT, FromAgent, HOST_TIMEOUT, ToAgent};
use input::INPUT;
use ranks::Ranks;
use relay::Relay;
use uplink::Uplink;

/// The argument that makes the command an agent.
pub const FLAG: &str = "--agent";

const UPLINK: Token = Token(usize::MAX - 1);
const SIGNALS: Token = Token(usize::MAX - 2);

/// How long children of ranks, such as a `tee`, may go on writing after the last rank has exited.
const LINGER: Duration = Duration::from_secs(1);

pub fn main() -> ExitCode {
    let outcome = keeper::split().map_err(io::Error::from).and_then(|()| Agent::new()?.run());
    keeper::sweep();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "the agent failed: {error}");
            ExitCode::FAILURE
        }
    }
}

struct Agent {
    poll: Poll,
    signals: SignalFd,
    uplink: Uplink,
    ranks: Option<Ranks>,
    /// Whether the job is being ended, so that no more ranks start.
    ending: bool,
    grace: Duration,
    /// When the grace period ends, and the signal that began it.
    kill_at: Option<(Instant, Signal)>,
    relay: Relay,
    linger_until: Option<Instant>,
    swept: bool,
    next_beat: Instant,
    silent_beats: u32,
    host_timeout: u32,
    remote: bool,
    suspended: bool,
}

impl Agent {
    fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let signals =
            SignalFd::with_flags(&keeper::signals(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        poll.registry().register(&mut SourceFd(&signals.as_raw_fd()), SIGNALS, Interest::READABLE)?;
        let mut uplink = Uplink::open(poll.registry(), UPLINK)?;
        let kernel = *host_key().first_chunk().expect("a host key starts with the boot id");
        uplink.send(FromAgent::Hello { cores: (kernel, allowed_cpus()) });
        Ok(Self {
            poll,
            signals,
            uplink,
            ranks: None,
            ending: false,
            grace: Duration::ZERO,
            kill_at: None,
            relay: Relay::default(),
            linger_until: None,
            swept: false,
            next_beat: Instant::now() + BEAT,
            silent_beats: 0,
            host_timeout: HOST_TIMEOUT,
            remote: true,
            suspended: false,
        })
    }

    fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(256);
        loop {
            let starting = self.start_next_rank();
            self.keep_time(Instant::now());
            if let Some(ranks) = &mut self.ranks {
                ranks.input.flush(&mut self.uplink);
            }
            self.uplink.flush();
            if self.uplink.is_lost() {
                self.end(Signal::SIGTERM);
            }
            if !self.swept && self.is_over(Instant::now()) {
                self.sweep();
            }
            if self.swept && self.uplink.is_drained() {
                return Ok(());
            }
            let deadlines = [self.kill_at.map(|(at, _)| at), self.linger_until, self.relay.deadline()];
            let wake = deadlines.into_iter().flatten().fold(self.next_beat, Instant::min);
            let timeout =
                if starting { Duration::ZERO } else { wake.saturating_duration_since(Instant::now()) };
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            for event in &events {
                if let Err(failure) = self.dispatch(event.token()) {
                    self.fail(failure);
                }
            }
        }
    }

    /// One rank in each turn, so that a large job can be ended while it starts.
    fn start_next_rank(&mut self) -> bool {
        let Some(ranks) = self.ranks.as_mut().filter(|ranks| !self.ending && !ranks.all_started()) else {
            return false;
        };
        if let Err(failure) = ranks.start_next(self.poll.registry()) {
            self.fail(failure);
        }
        true
    }

    fn dispatch(&mut self, token: Token) -> Result<(), Failure> {
        match (token, &mut self.ranks) {
            (UPLINK, _) => self.uplink.receive().into_iter().for_each(|message| self.obey(message)),
            (SIGNALS, _) => self.take_signals(),
            (INPUT, _) | (_, None) => {}
            (token, Some(ranks)) => {
                let (local, channel) = rank::decode_token(token);
                ranks.serve(local, channel, &mut self.uplink)?;
            }
        }
        Ok(())
    }

    fn obey(&mut self, message: ToAgent) {
        self.silent_beats = 0;
        match (message, &mut self.ranks) {
            (ToAgent::Start(assignment), None) => {
                (self.remote, self.grace) = (assignment.remote, assignment.grace);
                self.host_timeout = assignment.host_timeout;
                match Ranks::new(*assignment, &mut self.uplink) {
                    Ok(ranks) => self.ranks = Some(ranks),
                    Err(failure) => return self.fail(failure),
                }
                // Rank 0's pipe must exist before the input that may follow in this turn.
                self.start_next_rank();
            }
            (ToAgent::End(signal), _) => self.end(Signal::try_from(signal).unwrap_or(Signal::SIGKILL)),
            (ToAgent::Signal(signal), ranks) => {
                self.suspended = signal == libc::SIGSTOP;
                if let (Ok(signal), Some(ranks)) = (Signal::try_from(signal), ranks) {
                    ranks.signal(signal);
                }
            }
            (ToAgent::Input(chunk), Some(ranks)) => ranks.input.push(&chunk),
            (ToAgent::OutputCredit { rank, stream, bytes }, Some(ranks)) => {
                ranks.credit(rank, stream, bytes, &mut self.uplink);
            }
            (ToAgent::Pairs(pairs), Some(ranks)) => ranks.publish(pairs),
            (ToAgent::BarrierOut, Some(ranks)) => ranks.release_barrier(),
            (ToAgent::Control { rank, frame }, Some(ranks)) => ranks.tell(rank, &frame),
            (ToAgent::Beat | ToAgent::Start(_), _) | (_, None) => {}
        }
    }

    fn take_signals(&mut self) {
        while let Ok(Some(info)) = self.signals.read_signal() {
            let signal = info.ssi_signo as i32;
            if !self.relay.hear(signal, Instant::now()) && signal != libc::SIGCHLD && !self.ending {
                self.uplink.send(FromAgent::Signalled(signal));
                self.end(Signal::SIGTERM);
            }
        }
        while let Some((pid, status)) = keeper::reap() {
            if let Some(Err(failure)) =
                self.ranks.as_mut().map(|ranks| ranks.reaped(pid, status, &mut self.uplink))
            {
                self.fail(failure);
            }
        }
    }

    fn keep_time(&mut self, now: Instant) {
        while let Some((signal, ranks)) = self.relay.take(now).zip(self.ranks.as_ref()) {
            ranks.signal(signal);
        }
        if let Some((_, signal)) = self.kill_at.take_if(|(at, _)| now >= *at) {
            let left = self
                .ranks
                .iter_mut()
                .flat_map(Ranks::iter)
                .filter(|rank| rank.pid.is_some() || rank.has_open_output());
            let ranks: Vec<_> = left.map(|rank| rank.number).collect();
            if !ranks.is_empty() {
                self.uplink.send(FromAgent::Overdue { ranks, signal: signal as i32 });
            }
            self.end(Signal::SIGKILL);
        }
        if now >= self.next_beat {
            self.next_beat = now + BEAT;
            if !self.suspended {
                self.uplink.send(FromAgent::Beat);
                self.silent_beats += 1;
            }
            if self.remote && self.silent_beats > self.host_timeout.saturating_mul(2) {
                self.uplink.give_up();
            }
        }
    }

    fn fail(&mut self, failure: Failure) {
        if !self.ending {
            self.uplink.send(FromAgent::Failed(failure));
        }
        self.end(Signal::SIGTERM);
    }

    fn end(&mut self, signal: Signal) {
        if let Some(ranks) = self.ranks.as_ref().filter(|_| !self.ending || signal == Signal::SIGKILL) {
            self.linger_until = None;
            ranks.signal(signal);
            // A stopped rank cannot act on a signal.
            ranks.signal(Signal::SIGCONT);
            self.kill_at = (signal != Signal::SIGKILL).then(|| (Instant::now() + self.grace, signal));
        }
        (self.ending, self.suspended) = (true, false);
    }

    fn is_over(&mut self, now: Instant) -> bool {
        let Some(ranks) = &mut self.ranks else { return self.ending };
        if ranks.any_alive() || !(self.ending || ranks.all_started()) {
            return false;
        }
        if !ranks.iter().any(|rank| rank.has_open_output()) {
            return true;
        }
        // A program gets its whole grace period, even when the script around it has died at once.
        self.kill_at.is_none() && (self.ending || now >= *self.linger_until.get_or_insert(now + LINGER))
    }

    fn sweep(&mut self) {
        keeper::sweep();
        if let Some(ranks) = &mut self.ranks {
            ranks.iter().for_each(|rank| rank.drain_output(&mut self.uplink));
        }
        self.uplink.flush();
        (self.swept, self.linger_until, self.kill_at) = (true, None, None);
    }
}
