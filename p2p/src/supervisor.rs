//! A worker's start and end, and its dealings with the launcher in between.

use std::io::Write;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rankwire_bootstrap::{FromRank, ToRank};
use rankwire_diagnose::hang::Label;
use rankwire_diagnose::stack::{self, Reporter};
use rankwire_pml::{Config, Failure, MAX_MODULES, Pml, Reach, RequestReport, Role};
use rankwire_progress::{Call, Engine, Look, Policy, Supervisor};
use rankwire_ptl::{Module, PeerId, Settings};

use crate::address::Address;
use crate::context::Purpose;
use crate::error::{Error, ErrorKind};
use crate::launcher::Launcher;
use crate::parameters::{Vigilance, native_min};
use crate::partitioned;
use crate::request::Request;
use crate::roster::Roster;
use crate::worker::Worker;

/// The most turns spent on a dead peer's last frames before it is given up.
const LAST_TURNS: usize = 10_000;
/// How long the launcher's verdict on a lost peer is awaited. It takes up to 3 s over a cut link.
const VERDICT_TIME: Duration = Duration::from_secs(5);
/// A request that was given up cannot be waited for, so it is looked at this often.
const SEND_POLL_TIME: Duration = Duration::from_millis(1);

impl Worker {
    /// Publishes the addresses of `modules`, waits until all ranks have, and starts the engine. That is quickest on
    /// the thread that calls this. A trace counts from `began`.
    pub fn start(
        roster: Arc<Roster>,
        settings: &Settings,
        modules: Vec<Box<dyn Module>>,
        read_collective_tag: fn(i32) -> Label,
        began: u64,
    ) -> Result<Arc<Self>, Error> {
        let (facts, pml, trace) = (roster.facts(), settings.of("pml"), settings.of("trace"));
        let (launcher, vigilance) =
            (Launcher::new(roster.membership.take_control()), Vigilance::new(settings));
        let has_referee = launcher.fd().is_some();
        let config =
            Config { me: roster.me(), job_size: facts.size, budget: pml.number("budget"), has_referee };
        let policy = Policy::new(settings.of("wait"), facts.oversubscribed, vigilance.looks());
        let engine = Engine::new(config, roster.clone(), policy)
            .map_err(|cause| Error::new(ErrorKind::System, format!("cannot set up the engine: {cause}")))?;
        let worker = Arc::new(Self {
            engine: Arc::new(engine),
            roster: Arc::clone(&roster),
            launcher,
            strict: pml.flag("strict"),
            traced: trace.flag("record"),
            native_min: native_min(settings, facts.oversubscribed),
            vigilance,
            read_collective_tag,
            settings: settings.clone(),
            segments: Default::default(),
            next_context: Default::default(),
            outside: Default::default(),
            finalized: Default::default(),
            has_losses: Default::default(),
            notes: Default::default(),
            tracer: Default::default(),
        });
        worker.with(partitioned::listen);
        let address = Address::new(&facts.host, &modules).encode();
        roster.set_job_modules(worker.add_modules(modules)?);
        roster.membership.exchange(&address)?;
        worker.engine.start(Arc::downgrade(&worker) as Weak<dyn Supervisor>).map_err(|cause| {
            let advice = "raise the limit on processes, or use --set wait.watcher=false";
            Error::new(ErrorKind::System, format!("cannot start the progress thread: {cause}; {advice}"))
        })?;
        if worker.traced {
            worker.start_trace(trace.number("max_events").div_ceil(facts.size as usize), began);
        }
        Ok(worker)
    }

    /// Adds modules, and gives a bit for each.
    pub fn add_modules(&self, modules: Vec<Box<dyn Module>>) -> Result<u64, Error> {
        let added = self.engine.with(|state| {
            modules.into_iter().try_fold(0, |set, module| {
                state.add_module(module).ok().map(|()| set | 1 << (state.pml.modules().len() - 1))
            })
        });
        added.ok_or_else(|| {
            let advice = "choose fewer transports with --ptl, or fewer interfaces with tcp.if_include";
            Error::new(ErrorKind::Setting, format!("more than {MAX_MODULES} transport modules; {advice}"))
        })
    }

    /// Makes a fatal signal show a backtrace.
    pub fn report_crashes(&self) {
        stack::report_crashes(
            self.launcher.control().map(|control| Box::new(control.crash_reporter()) as Reporter),
        );
    }

    /// Ends this rank's part in the job, once its peers have all that it sent. Whatever is tried afterwards fails.
    pub fn finalize(&self, call: &Call) -> Result<(), Error> {
        let reported = self.strict.then(|| self.report_leftovers());
        let closed = Request::from_id(self.with(|pml| pml.close(None)));
        let ended = self.wait(closed, &call.until(None)).and_then(|_| {
            reported.map(|reported| self.report_messages(reported));
            self.finalized.store(true, Relaxed);
            self.flush_trace();
            self.launcher.tell(&FromRank::Finalized);
            // Only our own launcher tells a rank that dials us late that we have finalized. Under another, the
            // progress thread says so until all have.
            let is_sound =
                self.with(|pml| pml.peers().all(|it| !matches!(it.ended, Some(Failure::Lost { .. }))));
            let lingers = self.launcher.control().is_none() && self.engine.policy().has_thread && is_sound;
            self.roster.membership.finalize(lingers)
        });
        self.shut_down();
        ended
    }

    /// Waits until no send that the program has given up reads its buffer any more.
    pub fn finish_detached_sends(&self) {
        let is_under_way = |it: &RequestReport| {
            it.detached && !it.done && matches!(it.role, Role::Send | Role::SynchronousSend)
        };
        while self.with(|pml| pml.requests().iter().any(is_under_way)) {
            self.advance();
            std::thread::sleep(SEND_POLL_TIME);
        }
    }

    /// Stops the engine, and drops its links.
    pub fn shut_down(&self) {
        self.engine.shut_down();
    }

    /// Whether a peer was lost, and the launcher is ending the job for a cause that it has printed.
    pub fn is_failure_explained(&self) -> bool {
        self.launcher.ends_job.load(Relaxed)
    }

    /// Keeps the loss of a peer from the program until the launcher has printed its cause. If that ends the job,
    /// the signal comes first. Returns whether the peer had finalized. The caller is outside the engine.
    #[cold]
    pub(crate) fn await_verdict(&self, peer: PeerId) -> bool {
        let launcher = &self.launcher;
        let Some(rank) = (!self.is_forked()).then(|| self.job_rank(peer)).flatten() else { return false };
        let is_open = || launcher.fd().is_some() && !launcher.judged().contains_key(&rank);
        if is_open() {
            rankwire_bootstrap::flush_stdout();
            launcher.tell(&FromRank::AwaitsVerdict { rank });
        }
        let end = Instant::now() + VERDICT_TIME;
        while is_open() && Instant::now() < end {
            launcher.wait_briefly();
            self.hear();
        }
        *launcher.judged().entry(rank).or_default()
    }
}

impl Supervisor for Worker {
    fn launcher(&self) -> Option<RawFd> {
        self.launcher.fd()
    }

    fn hear(&self) {
        while let Some(message) = self.launcher.hear() {
            match message {
                ToRank::PeerLost { rank, cause } => self.with(|pml| {
                    if let Some(peer) = self.peer_of(rank) {
                        (0..LAST_TURNS).take_while(|_| pml.progress(u64::MAX, None)).count();
                        pml.lose(peer, rankwire_ptl::Error::new(cause));
                    }
                }),
                ToRank::Answers { ticket, answer } => self.launcher.deliver(ticket, answer),
                ToRank::Describe { round, figures } => self.answer(round, figures),
                ToRank::FlushTrace => self.flush_trace(),
                ToRank::Verdict { rank, ends_job, finalized } => {
                    self.launcher.ends_job.fetch_or(ends_job, Relaxed);
                    self.launcher.judged().insert(rank, finalized);
                }
            }
        }
    }

    fn has_finalized(&self, peer: PeerId, cause: &rankwire_ptl::Error) -> bool {
        let rank = self.roster.facts().first + peer.0;
        self.launcher.tell(&FromRank::LostPeer { rank, cause: cause.to_string() });
        self.await_verdict(peer)
    }

    /// Fails the receives that do not name the peer but may have been meant for it.
    fn lost(&self, pml: &mut Pml, peer: PeerId, cause: rankwire_ptl::Error) {
        // The launcher hears first, so that it blames the peer and not us.
        if let Some(rank) = self.job_rank(peer).filter(|rank| !self.launcher.judged().contains_key(rank)) {
            self.launcher.tell(&FromRank::LostPeer { rank, cause: cause.to_string() });
        }
        self.has_losses.store(true, Relaxed);
        let failure = Failure::Lost { peer, cause };
        for (&context, group) in
            self.notes().channels.iter().filter(|(_, group)| group.rank_of(peer).is_some())
        {
            let lives = |member| member != self.roster.me() && pml.standing(member).is_none();
            let reach = match Purpose::of(context) {
                Purpose::Collectives => Reach::Everything,
                Purpose::Messages if group.peers().any(lives) => Reach::NextWildcard,
                Purpose::Messages => Reach::Wildcards,
            };
            pml.alarm(context, reach, failure.clone());
        }
    }

    /// `rankwire run` prints the first such notice of the job.
    fn healed(&self, peer: PeerId) {
        let notice = format!(
            "a connection between {} and {} failed, and its link went on over a new one with nothing lost; \
             `rankwire status` counts these as links_healed",
            self.roster.facts().name(),
            self.roster.name(peer)
        );
        if self.launcher.fd().is_some() {
            self.launcher.tell(&FromRank::Healed { notice });
        } else {
            // Unlike `eprintln`, this does not panic on a closed stream.
            let _ = writeln!(std::io::stderr(), "rankwire: {notice}");
        }
    }

    fn look(&self, look: Look) {
        self.speak_up(look);
    }
}
