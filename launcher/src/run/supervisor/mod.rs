//! The launcher's event loop. [`agents`] handles what agents say, [`ranks`] what ranks say on their
//! control channels, [`inquiry`] what they are asked, and [`endings`] every way in which a job can end.

mod agents;
mod endings;
mod inquiry;
mod ranks;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use rankwire_bootstrap::{Identity, ToRank, frame};

use self::inquiry::{Inquiry, Purpose};
use super::line::Line;
use super::output::Credits;
use super::plan::Plan;
use super::sink::Sinks;
use super::trace::Trace;
use super::verdict::Verdict;
use super::{Event, signals};
use crate::cli::JobArgs;
use crate::failure::Failure;
use crate::process::allow_descriptors;
use crate::protocol::{BEAT, Ending, OUTPUT_WINDOW, Pairs, Stream, ToAgent};
use crate::status::{self, JobStatus};

/// Runs the job, and returns its exit code.
pub fn supervise(job: &JobArgs, plan: &Plan) -> Result<u8, Failure> {
    let failed = |error| Failure::new(format!("cannot set up the launcher: {error}"));
    allow_descriptors(3 * plan.sites.len() + 32, &format!("{} hosts", plan.sites.len()))
        .map_err(Failure::new)?;
    let (events, inbox) = channel();
    signals::watch(events.clone()).map_err(failed)?;
    let now = Instant::now();
    let mut supervisor = Supervisor {
        job,
        plan,
        identity: Identity::random().map_err(failed)?,
        sinks: Sinks::open(job.tag_output, &events).map_err(failed)?,
        events,
        agents: Vec::new(),
        ranks: (0..plan.size()).map(|_| Rank::default()).collect(),
        input_credit: None,
        unreturned_credit: HashMap::new(),
        barrier: Barrier::default(),
        verdict: Verdict::new(plan.size()),
        inquiry: Inquiry::new(plan.size()),
        trace: job.trace.as_ref().map(|path| Trace::create(path, plan)).transpose()?,
        first_ended: None,
        code: None,
        started: false,
        ending: false,
        signalled: false,
        began: now,
        next_beat: now + BEAT,
        timeout_at: job.timeout.map(|timeout| now + timeout),
        leave_at: None,
    };
    if plan.size() == 1 {
        // With nobody to mix with, unfinished lines need not be held.
        supervisor.sinks.end(0);
    }
    supervisor.offer_status();
    supervisor.open_lines(&std::env::current_exe().map_err(failed)?);
    Ok(supervisor.run(&inbox))
}

struct Agent {
    /// `None` once it has closed.
    line: Option<Line>,
    /// What its hello said.
    cores: Option<([u8; 16], Vec<usize>)>,
    silent_beats: u32,
}

#[derive(Default)]
struct Rank {
    control: frame::Decoder,
    ended: bool,
}

#[derive(Default)]
struct Barrier {
    begun: bool,
    agents_in: usize,
    pairs: Pairs,
}

struct Supervisor<'a> {
    job: &'a JobArgs,
    plan: &'a Plan,
    identity: Identity,
    events: Sender<Event>,
    sinks: Sinks,
    /// One for each of the plan's sites.
    agents: Vec<Agent>,
    ranks: Vec<Rank>,
    input_credit: Option<Sender<()>>,
    unreturned_credit: HashMap<(u32, Stream), usize>,
    barrier: Barrier,
    verdict: Verdict,
    inquiry: Inquiry,
    trace: Option<Trace>,
    /// The first rank to go, and how, unless it went with its host. No barrier can complete after that.
    first_ended: Option<(u32, Option<Ending>)>,
    /// The exit code of the first failure.
    code: Option<u8>,
    /// Whether the agents have their assignments.
    started: bool,
    /// Whether they have been told to end the job. What fails after that is a consequence.
    ending: bool,
    signalled: bool,
    began: Instant,
    next_beat: Instant,
    timeout_at: Option<Instant>,
    /// When to give up on output that nobody reads, after a signal or a time-out.
    leave_at: Option<Instant>,
}

impl Supervisor<'_> {
    fn run(mut self, inbox: &Receiver<Event>) -> u8 {
        loop {
            let now = Instant::now();
            self.keep_time(now);
            let over = self.agents.iter().all(|agent| agent.line.is_none());
            self.timeout_at.take_if(|_| over);
            self.judge(now, over);
            self.inquire(now);
            if over {
                self.write_trace();
            }
            self.sinks.flush(now, over);
            if over
                && (self.sinks.is_drained()
                    || self.leave_at.is_some_and(|at| now >= at) && self.sinks.is_stuck(now))
            {
                return self.code.unwrap_or(0);
            }
            let deadlines =
                [self.timeout_at, self.sinks.deadline(now), self.verdict.deadline(), self.inquiry.deadline()];
            let wake = deadlines.into_iter().flatten().fold(self.next_beat, Instant::min);
            let first = inbox.recv_timeout(wake.saturating_duration_since(now)).ok();
            first.into_iter().chain(inbox.try_iter().take(256)).for_each(|event| self.handle(event));
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Agent(site, message) => self.hear_agent(site, message),
            Event::Closed(site, reason) => self.lose_agent(site, &reason),
            Event::Input(chunk) => self.send(self.plan.site_of(0), &ToAgent::Input(chunk)),
            Event::Written(stream, credits) => {
                self.sinks.written(stream, &credits);
                self.return_credit(credits);
            }
            Event::WriteFailed(stream, error) => self.lose_output(stream, &error),
            Event::Signal(signal) => self.pass_on(signal),
            Event::Status(asker) => self.ask(Purpose::Status(asker)),
        }
    }

    fn keep_time(&mut self, now: Instant) {
        if self.timeout_at.take_if(|at| now >= *at).is_some() {
            self.time_out();
        }
        if now >= self.next_beat {
            self.next_beat = now + BEAT;
            self.beat(now);
            if self.trace.is_some() && self.inquiry.is_heard {
                self.tell_all(&ToRank::FlushTrace);
            }
        }
    }

    fn offer_status(&self) {
        let job = JobStatus {
            job: std::process::id(),
            answers: true,
            command: self.plan.command(),
            size: self.plan.size(),
            hosts: self.plan.sites.iter().map(|site| site.name.clone()).collect(),
            ..JobStatus::default()
        };
        let events = self.events.clone();
        // A job runs as well where it cannot be looked into.
        let _ = status::serve(job, self.identity.id, move || {
            let (asker, answer) = channel();
            events.send(Event::Status(asker)).ok().and_then(|()| answer.recv().ok())
        });
    }

    fn write_trace(&mut self) {
        match self
            .trace
            .take()
            .map(|trace| trace.write(self.plan, &self.inquiry.standings, &self.inquiry.stuck))
        {
            None | Some(Ok(None)) => {}
            Some(Ok(Some(remark))) => self.sinks.say(&remark),
            Some(Err(failure)) => {
                self.code.get_or_insert(failure.code);
                self.sinks.say(&failure.message);
            }
        }
    }

    /// Credit goes back in large steps. Even beside a held line, enough of the window is left to write on.
    fn return_credit(&mut self, credits: Credits) {
        for (rank, stream, len) in credits {
            let unreturned = self.unreturned_credit.entry((rank, stream)).or_default();
            *unreturned += len;
            if *unreturned >= OUTPUT_WINDOW / 4 {
                let bytes = std::mem::take(unreturned);
                self.send(self.plan.site_of(rank), &ToAgent::OutputCredit { rank, stream, bytes });
            }
        }
    }

    fn send(&self, site: usize, message: &ToAgent) {
        if let Some(line) = &self.agents[site].line {
            line.send(message);
        }
    }

    /// Sends to each agent that has said hello. Before that, a login script might read the bytes.
    fn broadcast(&self, message: &ToAgent) {
        let frame: Arc<[u8]> = frame::encode(message).into();
        let greeted = self.agents.iter().filter(|agent| agent.cores.is_some());
        greeted.filter_map(|agent| agent.line.as_ref()).for_each(|line| line.send_frame(frame.clone()));
    }
}
