//! The launcher's event loop. [`logins`] reaches the hosts, [`agents`] handles what agents say, [`ranks`] what ranks say on their
//! control channels, [`inquiry`] what they are asked, [`spawns`] the worlds that they start, and [`endings`] every way in which a job can end.

mod agents;
mod endings;
mod inquiry;
mod logins;
mod ranks;
mod spawns;
mod state;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use rankwire_bootstrap::{Identity, Names, ToRank};
use rankwire_diagnose::hang::Inquiry;
use rankwire_diagnose::stack::Stacks;
use rankwire_diagnose::status::{self, JobStatus};
use rankwire_diagnose::trace::Trace;
use rankwire_diagnose::verdict::Verdict;

use self::state::{Purpose, Supervisor, World};
use super::event::Event;
use super::files::Files;
use super::output::{Credits, Writer};
use super::plan::Plan;
use super::sink::Sinks;
use super::tree::Tree;
use super::{parent, signals};
use crate::cli::JobArgs;
use crate::failure::Failure;
use crate::protocol::{BEAT, OUTPUT_WINDOW, Stream, ToAgent};

/// Runs the job, and returns its exit code.
pub fn supervise(job: &JobArgs, plan: Plan) -> Result<u8, Failure> {
    let failed = |error| Failure::new(format!("cannot set up the launcher: {error}"));
    let (events, inbox) = channel();
    signals::watch(events.clone()).map_err(failed)?;
    let (now, mut identity) = (Instant::now(), Identity::random().map_err(failed)?);
    identity.id = job.adopt.unwrap_or(identity.id);
    let summary =
        JobStatus { job: std::process::id(), answers: true, command: plan.command(), ..JobStatus::default() };
    let files = job.output_filename.as_deref().map(|option| Files::create(option, plan.size())).transpose();
    let news = events.clone();
    let mut supervisor = Supervisor {
        job,
        plan,
        own_path: std::env::current_exe().map_err(failed)?,
        worlds: Vec::new(),
        identity,
        sinks: Sinks::open(job.tag_output, &events).map_err(failed)?,
        events,
        agents: Vec::new(),
        tree: Tree::new(Arc::new(move |head, said| _ = news.send(Event::Line(head, said)))),
        ranks: Vec::new(),
        input: None,
        files: files.map_err(Failure::usage)?,
        unreturned_credit: HashMap::new(),
        names: Arc::new(Names::new(identity.id)),
        summary: Arc::new(summary.into()),
        verdict: Verdict::new(0),
        inquiry: Inquiry::new(0),
        stacks: Stacks::default(),
        witnesses: Vec::new(),
        mentioned_adapter: false,
        trace: job.trace.as_deref().map(create_trace).transpose()?,
        code: None,
        ending: false,
        signalled: false,
        saw_foreign_library: false,
        saw_slow_branch: false,
        saw_healing: false,
        next_beat: now + BEAT,
        timeout_at: job.timeout.map(|timeout| now + timeout),
        leave_at: None,
    };
    if supervisor.plan.size() == 1 {
        // With nobody to mix with, unfinished lines need not be held.
        supervisor.sinks.end(0);
    }
    supervisor.open_world(World { initialized: job.adopt.is_some(), ..World::default() });
    supervisor.offer_status();
    Ok(supervisor.run(&inbox))
}

fn create_trace(path: &Path) -> Result<Trace, Failure> {
    Trace::create(path).map_err(|error| Failure::usage(format!("--trace {path:?}: {error}")))
}

impl Supervisor<'_> {
    fn run(mut self, inbox: &Receiver<Event>) -> u8 {
        loop {
            let now = Instant::now();
            self.keep_time(now);
            let over = self.tree.lines() == 0;
            self.timeout_at.take_if(|_| over);
            self.judge(now, over);
            self.inquire(now);
            self.release_witnesses();
            if over {
                self.write_trace();
            }
            self.sinks.flush(now, over);
            if over
                && (self.sinks.is_drained()
                    || self.leave_at.is_some_and(|at| now >= at) && self.sinks.is_stuck(now))
            {
                let has_failed = self.code.is_some() && !self.signalled;
                if self.job.adopt.is_some() && has_failed && !self.verdict.has_finalized(0) {
                    parent::terminate();
                }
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
            Event::Line(head, news) => self.hear_line(head, news),
            Event::Input(chunk) => {
                self.input.iter_mut().for_each(|input| input.sent(chunk.len()));
                self.send(self.plan.site_of(0), &ToAgent::Input(chunk));
            }
            Event::Written(stream, credits) => {
                self.sinks.written(stream, &credits);
                self.return_credit(credits);
            }
            Event::WriteFailed(stream, error) => self.lose_output(stream, &error),
            Event::Signal(signal) => self.pass_on(signal),
            Event::Answer(rank, answer) => self.tell(rank, &answer),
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
        let events = self.events.clone();
        // A job runs as well where it cannot be looked into.
        let _ = status::serve(Arc::clone(&self.summary), self.identity.id, move || {
            let (asker, answer) = channel();
            events.send(Event::Status(asker)).ok().and_then(|()| answer.recv().ok())
        });
    }

    fn write_trace(&mut self) {
        let Some((trace, path)) = self.trace.take().zip(self.job.trace.as_ref()) else { return };
        self.stacks.locate_waits(&mut self.inquiry.standings);
        match trace.write(&self.inquiry.standings, &self.inquiry.stuck) {
            Ok(None) => {}
            Ok(Some(remark)) => self.sinks.say(&remark),
            Err(error) => {
                self.code.get_or_insert(1);
                self.sinks.say(&format!("cannot write the trace to {path:?}: {error}"));
            }
        }
    }

    fn write_output(&mut self, rank: u32, stream: Stream, bytes: &[u8]) {
        if let Some(Err(cause)) = self.files.as_mut().map(|files| files.append(rank, stream, bytes)) {
            self.files = None;
            self.fail(Failure::new(cause));
        }
        if self.files.as_ref().is_none_or(|files| files.copy) {
            self.sinks.push(Writer::Rank(rank), stream, bytes);
        } else {
            self.return_credit(vec![(rank, stream, bytes.len())]);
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
}
