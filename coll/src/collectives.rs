//! The collectives of one communicator, in their three forms.

use std::panic::resume_unwind;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rankwire_p2p::{Call, Channel, Error, Group, Placement, Request, Threads};

use crate::cache::Cache;
use crate::collective::Collective;
use crate::errand::Errand;
use crate::kind::Kind;
use crate::parameters::Tuning;
use crate::problem::not_intra;
use crate::reduction::{AnyReduction, NO_REDUCTION, OwnedReduction};
use crate::run::{Run, Work};
use crate::schedule::Schedule;
use crate::shape::Outline;
use crate::share;
use crate::site::{Hosts, Seat, Site, Team};
use crate::tag::{self, Topic};
use crate::task::{Job, Persistent, Task, owned};
use crate::turn::Turns;

/// The collectives of one communicator. All members call them in one order, and one at a time.
///
/// Programs also start a non-blocking one before a blocking one on some ranks, and after it on others. The standard
/// forbids that, but other libraries allow it. So the two forms have a sequence and slots each, except under `--strict`.
pub struct Collectives {
    /// Spans both groups of an intercommunicator, in an order on which they agree.
    pub(crate) channel: Arc<Channel>,
    pub(crate) annex: OnceLock<Channel>,
    /// Our group's place in `channel`.
    local: Team,
    /// The other group's place, in an intercommunicator.
    remote: Option<Team>,
    /// How many have been started, but for the non-blocking ones.
    sequence: AtomicU32,
    /// Made by the first collective.
    state: Mutex<Option<Box<State>>>,
}

struct State {
    site: Site,
    cache: Cache,
    /// From which collective on a blocking one sets up slots, unless that has been tried or cannot work.
    slots_due: Option<u32>,
    /// For the blocking collectives, and for the non-blocking ones.
    lanes: [Lane; 2],
    /// How many non-blocking ones have been started.
    started: u32,
}

#[derive(Default)]
struct Lane {
    turns: Option<Arc<Turns>>,
    next_turn: u64,
    /// How many more go without the slots, because another rank had started them before it had any.
    behind: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Blocking,
    NonBlocking,
    Persistent,
}

impl State {
    /// The schedule of a call, and if that uses slots, its turn at them.
    #[inline(always)]
    #[expect(clippy::type_complexity, reason = "a struct would only repeat these")]
    fn plan(
        &mut self,
        collective: &Collective<'_>,
        reduction: &AnyReduction<'_>,
        form: Form,
        name: &str,
    ) -> Result<(&Arc<Schedule>, Option<&Arc<Turns>>, u64), Error> {
        let lane = &mut self.lanes[usize::from(form == Form::NonBlocking)];
        let outline = Outline {
            kind: collective.kind,
            root: collective.root,
            element: reduction.element,
            commutative: reduction.commutative,
            is_blocking: form == Form::Blocking,
            has_slots: lane.turns.is_some() && lane.behind == 0 && form != Form::Persistent,
            is_grid: collective.neighbors.is_grid,
        };
        if form == Form::NonBlocking {
            lane.behind = lane.behind.saturating_sub(1);
        }
        let (schedule, turn) = (self.cache.get(outline, collective, &self.site, name)?, lane.next_turn);
        lane.next_turn += u64::from(schedule.uses_slots);
        Ok((schedule, lane.turns.as_ref().filter(|_| schedule.uses_slots), turn))
    }

    #[cold]
    fn set_up_slots(&mut self, channel: &Channel, tag: i32, call: &Call) -> Result<(), Error> {
        self.slots_due = None;
        if let Some(pair) = share::set_up_slots(channel, &self.site, tag, call)? {
            let most = Errand { channel, tag, call }.largest(self.site.seat(), self.started)?;
            self.lanes = pair.map(|turns| Lane { turns: Some(turns), ..Lane::default() });
            self.lanes[1].behind = most - self.started;
        }
        Ok(())
    }
}

impl Collectives {
    /// `channel` is for collectives. It spans the `local` team, and the `remote` one if there is one.
    pub fn new(channel: Channel, local: Team, remote: Option<Team>) -> Self {
        let (annex, sequence, state) = Default::default();
        Self { channel: Arc::new(channel), annex, local, remote, sequence, state }
    }

    /// The members of both groups, by place.
    pub fn members(&self) -> &Group {
        self.channel.partners()
    }

    /// The places of our own group, and of the other one if there is one.
    #[inline]
    pub fn teams(&self) -> (Team, Option<Team>) {
        (self.local, self.remote)
    }

    /// Fails on an intercommunicator, on which `what` is not defined.
    pub fn require_intra(&self, what: &str) -> Result<(), Error> {
        self.remote.map_or(Ok(()), |_| Err(not_intra(what)))
    }

    /// Runs a collective to its end.
    ///
    /// # Safety
    /// Its `send` buffers are readable. Its `recv` buffers are writable and apart from all others, and nothing else
    /// touches them. The root of a broadcast only reads its buffer.
    #[inline]
    pub unsafe fn run(
        &self,
        collective: &Collective<'_>,
        reduction: Option<&AnyReduction<'_>>,
        call: &Call,
    ) -> Result<(), Error> {
        let (_span, mut guard) = (self.channel.worker().span(call), self.lock());
        let (state, number) = (guard.get_or_insert_with(|| self.survey()), self.next_number());
        let (tag, reduction) = (tag::tag(number, collective.kind.into()), reduction.unwrap_or(&NO_REDUCTION));
        // Setting up opens links, which an uneven all-to-all promises not to.
        if state.slots_due.is_some_and(|due| number >= due) && collective.kind != Kind::Alltoallv {
            state.set_up_slots(&self.channel, tag::preface(tag), call)?;
        }
        let (schedule, turns, turn) = state.plan(collective, reduction, Form::Blocking, call.name)?;
        let Collective { send, recv, .. } = *collective;
        let turns = turns.map(|turns| &**turns);
        let work = Work { schedule, channel: &self.channel, turns, send, recv, reduction, name: call.name };
        let mut panic = None;
        // SAFETY: the caller's promise. The schedule was made for these buffers, and the turn is new.
        let outcome = unsafe { Run::new(&work, tag, turn).block(&work, call, &mut panic) };
        panic.map_or(outcome, |payload| resume_unwind(payload))
    }

    /// Starts a collective. Its reduction runs only on `threads`, and a panic there fails the request.
    ///
    /// # Safety
    /// As for [`Collectives::run`], until the request is done.
    pub unsafe fn start(
        &self,
        collective: &Collective<'_>,
        reduction: Option<OwnedReduction>,
        threads: Threads,
        name: &'static str,
    ) -> Result<Request, Error> {
        let (job, tag, turn) = self.job(collective, reduction, threads, name, Form::NonBlocking)?;
        // SAFETY: the caller's promise. The schedule was made for these buffers, and the turn is new.
        Ok(unsafe { Task::new(job, tag, turn) }.start(&self.channel))
    }

    /// Prepares a collective for any number of starts. This counts as a collective itself, but waits for nobody.
    pub fn prepare(
        &self,
        collective: &Collective<'_>,
        reduction: Option<OwnedReduction>,
        threads: Threads,
        name: &'static str,
    ) -> Result<Persistent, Error> {
        let (job, tag, _) = self.job(collective, reduction, threads, name, Form::Persistent)?;
        Ok(Persistent { job: Arc::new(job), tag: tag | tag::PERSISTENT })
    }

    #[inline(always)]
    fn job(
        &self,
        collective: &Collective<'_>,
        reduction: Option<OwnedReduction>,
        threads: Threads,
        name: &'static str,
        form: Form,
    ) -> Result<(Job, i32, u64), Error> {
        let mut guard = self.lock();
        let (state, topic) = (guard.get_or_insert_with(|| self.survey()), collective.kind.into());
        let tag = if form == Form::NonBlocking && !state.site.is_strict {
            state.started = state.started.wrapping_add(1);
            tag::tag(state.started.wrapping_sub(1), topic) | tag::NON_BLOCKING
        } else {
            self.next_tag(topic)
        };
        let operation = reduction.as_deref().map_or(&NO_REDUCTION as &AnyReduction, |reduction| reduction);
        let (schedule, turns, turn) = state.plan(collective, operation, form, name)?;
        let (schedule, channel, turns) = (Arc::clone(schedule), Arc::clone(&self.channel), turns.cloned());
        let (send, recv) = (owned(collective.send), owned(collective.recv));
        Ok((Job { schedule, channel, turns, send, recv, reduction, name, threads }, tag, turn))
    }

    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, Option<Box<State>>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn survey(&self) -> Box<State> {
        let (worker, members) = (self.channel.worker(), self.members());
        let facts = worker.roster.facts();
        let is_of_one_job = self.remote.is_none() && members.lies_below(facts.size);
        let placement = || match *members == Group::world(facts.size) {
            true => facts.placement.clone(),
            false => Placement::of(members.peers().filter_map(|peer| worker.roster.host_number(peer))),
        };
        let rank = self.channel.rank() as usize - self.local.first;
        let hosts = is_of_one_job.then(|| Hosts::new(placement(), rank));
        let is_oversubscribed = is_of_one_job && facts.one_host && facts.size >= 2 * facts.cores;
        let tuning = Tuning::new(worker.settings.of("coll"), is_oversubscribed);
        let site = Site {
            local: self.local,
            rank,
            remote: self.remote,
            hosts: hosts.map(Arc::new),
            is_oversubscribed,
            is_strict: worker.is_strict(),
            tuning,
        };
        let slots_due = tuning.slots_after.filter(|_| share::suits_slots(&site));
        Box::new(State { site, cache: Cache::default(), slots_due, lanes: Default::default(), started: 0 })
    }

    #[inline(always)]
    fn next_number(&self) -> u32 {
        // Collectives start one at a time, so this needs no atomic addition.
        let number = self.sequence.load(Relaxed);
        self.sequence.store(number.wrapping_add(1), Relaxed);
        number
    }

    #[inline(always)]
    pub(crate) fn next_tag(&self, topic: Topic) -> i32 {
        tag::tag(self.next_number(), topic)
    }

    /// Our seat among the members of both groups.
    pub(crate) fn seat_among_all(&self) -> Seat<'static> {
        Seat::new(Team { first: 0, size: self.members().size() as usize }, self.channel.rank() as usize)
    }
}
