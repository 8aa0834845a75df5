//! Asking the ranks what they do: to prove a deadlock, to warn, for `rankwire status`, and before an end.
//!
//! A rank speaks up when it has waited for `hang.interval`. If what the ranks have said looks like a
//! deadlock, that is the proof's first round, and the launcher asks for the second.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rankwire_bootstrap::ToRank;
use rankwire_bootstrap::explain::{Picture, Snapshot, Standing, deadlocked};

use super::Supervisor;
use crate::protocol::Stream;
use crate::run::output::Writer;
use crate::status::RankStatus;

/// Ranks stall at about the same time. Their news is gathered before it is examined: for this long,
/// or for a fifth of the wait that it tells of.
const GATHERING: Duration = Duration::from_millis(200);
/// How long ranks have to answer, and how long once the job is to end.
const ANSWER_TIME: Duration = Duration::from_secs(2);
const LAST_ANSWER_TIME: Duration = Duration::from_secs(1);

pub(super) enum Purpose {
    /// What was known before.
    Hang(Vec<Standing>),
    Status(Sender<Vec<RankStatus>>),
    /// The job ends with this signal, after the picture if one is to be shown.
    End {
        signal: Signal,
        shown: bool,
    },
}

struct Round {
    number: u64,
    purpose: Purpose,
    answers: Vec<Standing>,
    unanswered: usize,
    asked: Instant,
    deadline: Instant,
}

impl Round {
    fn take(&mut self, rank: u32, standing: &Standing) {
        let before = std::mem::replace(&mut self.answers[rank as usize], standing.clone());
        self.unanswered -= usize::from(matches!(before, Standing::Silent));
    }
}

pub(super) struct Inquiry {
    /// The last word of each rank.
    pub standings: Vec<Standing>,
    /// The ranks of the proven deadlock that ended the job, if one did.
    pub stuck: Vec<u32>,
    /// Whether the ranks use the library. Other programs never answer.
    pub is_heard: bool,
    rounds: Vec<Round>,
    last_number: u64,
    examine_at: Option<Instant>,
    /// When a rank last had something new to say.
    last_news: Instant,
    warn_at: Option<Instant>,
    warned: bool,
    missed: bool,
}

impl Inquiry {
    pub fn new(size: u32) -> Self {
        Self {
            standings: vec![Standing::Silent; size as usize],
            stuck: Vec::new(),
            is_heard: false,
            rounds: Vec::new(),
            last_number: 0,
            examine_at: None,
            last_news: Instant::now(),
            warn_at: None,
            warned: false,
            missed: false,
        }
    }

    pub fn hear(&mut self, rank: u32, number: Option<u64>, snapshot: Box<Snapshot>) {
        let known = &self.standings[rank as usize];
        if known.is_gone() {
            return;
        }
        if known.snapshot().is_none_or(|known| known.differs(&snapshot)) {
            let waited =
                snapshot.waits.first().and_then(|wait| Duration::try_from_secs_f64(wait.seconds).ok());
            self.note_news(waited.map_or(GATHERING, |waited| GATHERING.min(waited / 5)));
        } else if number.is_some_and(|number| self.rounds.iter().all(|round| round.number != number)) {
            // The round that this answer has missed may have failed for want of it.
            self.examine_at.get_or_insert(Instant::now() + GATHERING);
        }
        let standing = Standing::Seen(snapshot);
        let answered = self.rounds.iter_mut().filter(|round| Some(round.number) == number);
        answered.for_each(|round| round.take(rank, &standing));
        self.standings[rank as usize] = standing;
    }

    /// Notes that a rank has finalized or died, whichever comes first.
    pub fn lose(&mut self, rank: u32, standing: Standing) {
        if !self.standings[rank as usize].is_gone() {
            self.rounds.iter_mut().for_each(|round| round.take(rank, &standing));
            self.standings[rank as usize] = standing;
            self.note_news(GATHERING);
        }
    }

    /// Whether `rank`, which a peer has failed to reach, has finalized and is the first such rank.
    pub fn is_first_missed(&mut self, rank: u32) -> bool {
        matches!(self.standings.get(rank as usize), Some(Standing::Finalized))
            && !std::mem::replace(&mut self.missed, true)
    }

    fn note_news(&mut self, gathering: Duration) {
        (self.last_news, self.warn_at) = (Instant::now(), None);
        self.examine_at = self.examine_at.into_iter().chain([self.last_news + gathering]).min();
    }

    /// Whether the end of the job waits for answers.
    pub fn delays_end(&self) -> bool {
        self.rounds.iter().any(|round| matches!(round.purpose, Purpose::End { .. }))
    }

    fn suspects(&self) -> bool {
        self.rounds.iter().any(|round| matches!(round.purpose, Purpose::Hang(_)))
    }

    pub fn deadline(&self) -> Option<Instant> {
        let own = [self.examine_at, self.warn_at].into_iter().flatten().filter(|_| !self.suspects());
        own.chain(self.rounds.iter().map(|round| round.deadline)).min()
    }

    /// When to warn, if every rank that is left was waiting at its last word.
    fn warning_time(&self) -> Option<Instant> {
        let mut patience = None::<f64>;
        for standing in self.standings.iter().filter(|standing| !standing.is_gone()) {
            let snapshot =
                standing.snapshot().filter(|snapshot| !snapshot.waits.is_empty() && !self.warned)?;
            patience = Some(snapshot.warn_after?.max(patience.unwrap_or(0.0)));
        }
        self.last_news.checked_add(Duration::try_from_secs_f64(patience?).ok()?)
    }
}

impl Supervisor<'_> {
    pub(super) fn ask(&mut self, purpose: Purpose) {
        let inquiry = &mut self.inquiry;
        inquiry.last_number += 1;
        let (number, figures) = (inquiry.last_number, matches!(purpose, Purpose::Status(_)));
        let keep_gone = |known: &Standing| if known.is_gone() { known.clone() } else { Standing::Silent };
        let answers: Vec<_> = inquiry.standings.iter().map(keep_gone).collect();
        let unanswered = answers.iter().filter(|answer| !answer.is_gone()).count();
        let time = match purpose {
            _ if !inquiry.is_heard => Duration::ZERO,
            Purpose::End { .. } => LAST_ANSWER_TIME,
            _ => ANSWER_TIME,
        };
        let asked = Instant::now();
        inquiry.rounds.push(Round { number, purpose, answers, unanswered, asked, deadline: asked + time });
        if !time.is_zero() {
            self.tell_all(&ToRank::Describe { round: number, figures });
        }
    }

    /// Concludes the rounds that are over, and starts one if a hang is suspected.
    pub(super) fn inquire(&mut self, now: Instant) {
        let is_over = |round: &Round| round.unanswered == 0 || now >= round.deadline;
        while let Some(index) = self.inquiry.rounds.iter().position(is_over) {
            let round = self.inquiry.rounds.remove(index);
            self.conclude(round.purpose, &round.answers, round.asked);
        }
        let inquiry = &mut self.inquiry;
        if inquiry.suspects() {
            return;
        }
        let mut suspects = inquiry.warn_at.take_if(|at| now >= *at).is_some();
        if inquiry.examine_at.take_if(|at| now >= *at).is_some() {
            inquiry.warn_at = inquiry.warning_time();
            suspects |= !deadlocked(&inquiry.standings, &inquiry.standings).is_empty();
        }
        if suspects && !self.ending {
            self.ask(Purpose::Hang(self.inquiry.standings.clone()));
        }
    }

    fn conclude(&mut self, purpose: Purpose, answers: &[Standing], asked: Instant) {
        let plan = self.plan;
        let hosts: Vec<&str> = (0..plan.size()).map(|rank| plan.host_of(rank).name.as_str()).collect();
        let picture = Picture { standings: answers, hosts: &hosts };
        match purpose {
            Purpose::Hang(_) if self.ending => {}
            Purpose::Hang(earlier) => {
                let stuck = deadlocked(&earlier, answers);
                if !stuck.is_empty() {
                    let report = picture.deadlock(&stuck) + "\n";
                    self.sinks.push(Writer::Launcher, Stream::Stderr, report.as_bytes());
                    self.code.get_or_insert(1);
                    self.inquiry.stuck.extend(stuck.iter().copied());
                    return self.end(Signal::SIGTERM);
                }
                let inquiry = &mut self.inquiry;
                if inquiry.warning_time().is_some_and(|at| at <= asked) {
                    (inquiry.warned, inquiry.warn_at) = (true, None);
                    self.sinks.say(&picture.long_wait("warning", inquiry.last_news.elapsed().as_secs_f64()));
                }
            }
            Purpose::Status(asker) => {
                let status = |(rank, (standing, host)): (u32, (&Standing, &&str))| {
                    RankStatus::new(rank, host, standing, self.inquiry.is_heard)
                };
                let _ = asker.send((0..).zip(answers.iter().zip(&hosts)).map(status).collect());
            }
            Purpose::End { signal, shown } => {
                if shown && self.inquiry.is_heard {
                    self.sinks.say(&picture.overview("this is what the ranks were doing:"));
                } else if shown && self.barrier.begun {
                    self.sinks.say("some ranks were waiting in init for others that had not called it");
                }
                self.signal_end(signal);
            }
        }
    }
}
