//! Asking the ranks what they do, and acting on their answers.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rankwire_bootstrap::ToRank;
use rankwire_diagnose::hang::{Picture, Question, Standing, Step};
use rankwire_diagnose::status::RankStatus;

use super::state::{Purpose, Supervisor};
use crate::protocol::Stream;
use crate::run::output::Writer;

/// How long ranks have to answer `rankwire status`, and how long once the job is to end.
const STATUS_TIME: Duration = Duration::from_secs(2);
const LAST_ANSWER_TIME: Duration = Duration::from_secs(1);

impl Supervisor<'_> {
    pub(super) fn ask(&mut self, purpose: Purpose) {
        let figures = matches!(purpose, Purpose::Status(_));
        let time = if figures { STATUS_TIME } else { LAST_ANSWER_TIME };
        if let Some(Question { round }) = self.inquiry.ask(purpose, time) {
            self.tell_all(&ToRank::Describe { round, figures });
        }
    }

    /// Whether the end of the job waits for answers.
    pub(super) fn delays_end(&self) -> bool {
        self.inquiry.purposes().any(|purpose| matches!(purpose, Purpose::End { .. }))
    }

    pub(super) fn inquire(&mut self, now: Instant) {
        while let Some(step) = self.inquiry.step(now, self.ending) {
            match step {
                Step::Ask(Question { round }) => self.tell_all(&ToRank::Describe { round, figures: false }),
                Step::Deadlock(answers) => {
                    let stuck = self.inquiry.stuck.clone();
                    let report = self.draw(answers, |picture| picture.deadlock(&stuck)) + "\n";
                    self.blame_impostor();
                    self.sinks.push(Writer::Launcher, Stream::Stderr, report.as_bytes());
                    self.code.get_or_insert(1);
                    self.end(Signal::SIGTERM);
                }
                Step::LongWait(seconds, answers) => {
                    let warning = self.draw(answers, |picture| picture.long_wait("warning", seconds));
                    self.sinks.say(&warning);
                }
                Step::Answered(Purpose::Status(asker), mut answers) => {
                    self.stacks.locate_waits(&mut answers);
                    let status = |(rank, standing)| {
                        let site = self.plan.host_of(rank);
                        RankStatus::new(rank, &site.name, standing, self.worlds[site.world].initialized)
                    };
                    let _ = asker.send((0..).zip(&answers).map(status).collect());
                }
                Step::Answered(Purpose::End { signal, shown }, answers) => {
                    if shown && self.inquiry.is_heard {
                        let heading = "this is what the ranks were doing:";
                        let overview = self.draw(answers, |picture| picture.overview(heading));
                        self.sinks.say(&overview);
                    } else if shown && self.worlds[0].barrier.begun {
                        self.sinks.say("some ranks were waiting in init for others that had not called it");
                    }
                    self.signal_end(signal);
                }
            }
        }
    }

    fn draw(&mut self, mut answers: Vec<Standing>, report: impl FnOnce(Picture) -> String) -> String {
        self.stacks.locate_waits(&mut answers);
        let hosts: Vec<_> = (0..self.plan.size()).map(|rank| self.plan.host_of(rank).name.as_str()).collect();
        report(Picture { standings: &answers, hosts: &hosts }) + &self.ancestry()
    }
}
