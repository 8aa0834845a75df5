//! Asking the ranks what they do: to prove a deadlock, to warn, for `rankwire status`, and before an end.
//!
//! A rank speaks up when it has waited for `hang.interval`. If what the ranks have said looks like a
//! deadlock, that is the proof's first round, and the launcher asks for the second.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::proof::{Standing, deadlocked};
use super::snapshot::Snapshot;

/// Ranks stall at about the same time. Their news is gathered before it is examined: for this long,
/// or for a fifth of the wait that it tells of.
const GATHERING: Duration = Duration::from_millis(200);
/// How long ranks have to answer when a hang is suspected.
const ANSWER_TIME: Duration = Duration::from_secs(2);

/// What to send to every rank.
pub struct Question {
    /// What the answers are to carry.
    pub round: u64,
}

/// What the launcher has to do next.
pub enum Step<T> {
    /// Ask the ranks, as a hang is suspected.
    Ask(Question),
    /// The round that it began for this purpose is over, with these answers.
    Answered(T, Vec<Standing>),
    /// [`Inquiry::stuck`] is proven by these answers.
    Deadlock(Vec<Standing>),
    /// Every rank has waited for this many seconds, with no proof.
    LongWait(f64, Vec<Standing>),
}

enum Purpose<T> {
    /// What was known before.
    Hang(Vec<Standing>),
    Given(T),
}

struct Round<T> {
    number: u64,
    purpose: Purpose<T>,
    answers: Vec<Standing>,
    unanswered: usize,
    asked: Instant,
    deadline: Instant,
}

impl<T> Round<T> {
    fn take(&mut self, rank: u32, standing: &Standing) {
        // A rank that was spawned meanwhile was not asked.
        let Some(answer) = self.answers.get_mut(rank as usize) else { return };
        let before = std::mem::replace(answer, standing.clone());
        self.unanswered -= usize::from(matches!(before, Standing::Silent));
    }
}

/// What the ranks have said, and the rounds that are open. `T` is the purpose of the launcher's own rounds.
pub struct Inquiry<T> {
    /// The last word of each rank.
    pub standings: Vec<Standing>,
    /// The ranks of the proven deadlock that ended the job, if one did.
    pub stuck: Vec<u32>,
    /// Whether the ranks use the library. Other programs never answer.
    pub is_heard: bool,
    rounds: Vec<Round<T>>,
    last_number: u64,
    examine_at: Option<Instant>,
    /// When a rank last had something new to say.
    last_news: Instant,
    warn_at: Option<Instant>,
    warned: bool,
}

impl<T> Inquiry<T> {
    /// For a job of `size` ranks.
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
        }
    }

    /// Takes the answer to the round `number`, or what a rank says unasked.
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

    /// Notes that the job now has `size` ranks.
    pub fn grow(&mut self, size: u32) {
        self.standings.resize(size as usize, Standing::Silent);
    }

    /// Notes that all ranks of a world are in init. Under a wrapper, that may follow the end of an earlier program.
    pub fn begin(&mut self, world: Range<u32>) {
        self.is_heard = true;
        self.standings[world.start as usize..world.end as usize].fill(Standing::Silent);
    }

    /// Notes that a rank has finalized or died, whichever comes first.
    pub fn lose(&mut self, rank: u32, standing: Standing) {
        if !self.standings[rank as usize].is_gone() {
            self.rounds.iter_mut().for_each(|round| round.take(rank, &standing));
            self.standings[rank as usize] = standing;
            self.note_news(GATHERING);
        }
    }

    fn note_news(&mut self, gathering: Duration) {
        (self.last_news, self.warn_at) = (Instant::now(), None);
        self.examine_at = self.examine_at.into_iter().chain([self.last_news + gathering]).min();
    }

    /// Begins a round in which ranks have `time` to answer, if they use the library.
    pub fn ask(&mut self, purpose: T, time: Duration) -> Option<Question> {
        let question = self.open(Purpose::Given(purpose), if self.is_heard { time } else { Duration::ZERO });
        self.is_heard.then_some(question)
    }

    fn open(&mut self, purpose: Purpose<T>, time: Duration) -> Question {
        self.last_number += 1;
        let keep_gone = |known: &Standing| if known.is_gone() { known.clone() } else { Standing::Silent };
        let answers: Vec<_> = self.standings.iter().map(keep_gone).collect();
        let unanswered = answers.iter().filter(|answer| !answer.is_gone()).count();
        let (number, asked) = (self.last_number, Instant::now());
        self.rounds.push(Round { number, purpose, answers, unanswered, asked, deadline: asked + time });
        Question { round: number }
    }

    /// The purposes of the launcher's open rounds.
    pub fn purposes(&self) -> impl Iterator<Item = &T> {
        self.rounds.iter().filter_map(|round| match &round.purpose {
            Purpose::Given(purpose) => Some(purpose),
            Purpose::Hang(_) => None,
        })
    }

    /// Call it until it gives `None`. In a job that is `ending`, no hang is looked for.
    pub fn step(&mut self, now: Instant, ending: bool) -> Option<Step<T>> {
        let is_over = |round: &Round<T>| round.unanswered == 0 || now >= round.deadline;
        while let Some(index) = self.rounds.iter().position(is_over) {
            let Round { purpose, answers, asked, .. } = self.rounds.remove(index);
            match purpose {
                Purpose::Given(purpose) => return Some(Step::Answered(purpose, answers)),
                Purpose::Hang(_) if ending => {}
                Purpose::Hang(earlier) => {
                    self.stuck = deadlocked(&earlier, &answers);
                    if !self.stuck.is_empty() {
                        return Some(Step::Deadlock(answers));
                    }
                    if self.warning_time().is_some_and(|at| at <= asked) {
                        (self.warned, self.warn_at) = (true, None);
                        return Some(Step::LongWait(self.last_news.elapsed().as_secs_f64(), answers));
                    }
                }
            }
        }
        if self.suspects() {
            return None;
        }
        let mut suspects = self.warn_at.take_if(|at| now >= *at).is_some();
        if self.examine_at.take_if(|at| now >= *at).is_some() {
            self.warn_at = self.warning_time();
            suspects |= !deadlocked(&self.standings, &self.standings).is_empty();
        }
        (suspects && !ending)
            .then(|| Step::Ask(self.open(Purpose::Hang(self.standings.clone()), ANSWER_TIME)))
    }

    fn suspects(&self) -> bool {
        self.rounds.iter().any(|round| matches!(round.purpose, Purpose::Hang(_)))
    }

    /// When [`Inquiry::step`] may have more to give, without any news.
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
