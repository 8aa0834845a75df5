//! A rank's description of itself, for reports and for `rankwire status`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use rankwire_diagnose::hang::{Doubt, Figures, Kind, Link, ModuleFigures, Queue, Snapshot, Transport, Wait};
use rankwire_pml::{Affairs, PeerReport, RequestReport, Role};
use rankwire_progress::{Record, State};
use rankwire_ptl::PeerId;

use super::naming::Naming;
use crate::worker::{Callers, Notes, Worker};

/// How many operations each list has at most.
const MOST_LISTED: usize = 16;
/// How many waiting messages are searched for those that differ.
const MOST_SEARCHED: usize = 10_000;

impl Worker {
    pub(super) fn describe(&self, state: &State, figures: bool) -> Snapshot {
        let (pml, records, notes) = (&state.pml, state.waits(), self.notes());
        let job_rank = |slot: &u32| self.job_rank(PeerId(*slot));
        let naming = Naming::new(self, pml, &notes);
        let affairs = &naming.affairs;
        let mut peers: Vec<PeerReport> = pml.peers().collect();
        peers.sort_unstable_by_key(|report| self.job_rank(report.peer));

        let waited: BTreeSet<u64> =
            records.iter().flat_map(|record| &record.requests).map(|id| id.to_bits()).collect();
        let (mut awaited, mut background, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        for request in pml.requests() {
            if waited.contains(&request.id.to_bits()) {
                awaited.push(request);
            } else if request.watched {
                background.push(request);
            } else if !request.done
                && (request.role != Role::Promise || affairs.promise(request.id).is_some())
            {
                pending.push(request);
            }
        }
        let (needs, hope) = needs(&notes, &peers, affairs, awaited.iter().chain(&background));
        // A waker is the program's code, and may do anything.
        let is_astir = awaited.len() != waited.len() || self.engine.is_waking(state) || affairs.is_moving;
        let doubts = [
            (!self.vigilance.detect).then_some(Doubt::Disabled),
            (self.outside.load(Relaxed) != 0 || needs.iter().any(|slot| job_rank(slot).is_none()))
                .then_some(Doubt::Outside),
            records.iter().any(|record| record.call.deadline.is_some()).then_some(Doubt::Deadline),
            hope.or(is_astir.then_some(Doubt::Moving)),
            (!records.is_empty() && self.has_free_thread(state, notes.callers)).then_some(Doubt::Threads),
        ];

        let list = |requests: &mut dyn Iterator<Item = RequestReport>| {
            requests.filter_map(|request| naming.request(&request)).take(MOST_LISTED).collect::<Vec<_>>()
        };
        let wait = |record: &Record| {
            let mut operations = list(&mut record.requests.iter().filter_map(|&id| pml.report(id)));
            // The steps of a task are listed with the background.
            operations.retain(|operation| operation.kind != Kind::Task);
            Wait {
                serial: record.serial,
                thread: record.thread,
                call: record.call.name.into(),
                location: record.call.location.map(|place| format!("{}:{}", place.file(), place.line())),
                seconds: record.since.elapsed().as_secs_f64(),
                operations,
            }
        };
        let mut envelopes = BTreeSet::new();
        let mut held: Vec<_> = (pml.waiting_messages().take(MOST_SEARCHED))
            .filter(|it| envelopes.insert((it.peer, it.envelope.context, it.envelope.tag)))
            .collect();
        held.sort_by_key(|message| !needs.contains(&message.peer.0));
        let link = |report: &PeerReport| {
            Some(Link {
                peer: self.job_rank(report.peer)?,
                sent: report.frames_sent,
                handled: report.frames_handled,
                busy: report.busy,
                closed: report.ended.is_some() || report.left,
            })
        };
        let away = state.away().filter(|_| records.is_empty());
        Snapshot {
            clock: rankwire_diagnose::trace::clock(),
            waits: records.iter().map(wait).collect(),
            away: away.map(|since| since.elapsed().as_secs_f64()),
            needs: needs.iter().filter_map(job_rank).collect(),
            doubt: doubts.into_iter().flatten().next(),
            background: list(&mut background.into_iter()),
            pending: list(&mut pending.into_iter()),
            held: held.iter().take(MOST_LISTED).map(|message| naming.message(message)).collect(),
            epochs: affairs.epochs.iter().take(MOST_LISTED).cloned().collect(),
            links: peers.iter().filter_map(link).collect(),
            warn_after: self.vigilance.warn_after.map(|time| time.as_secs_f64()),
            figures: figures.then(|| gather_figures(self, state, &peers)),
        }
    }

    /// Whether a thread that is not blocked here may yet call the library.
    fn has_free_thread(&self, state: &State, callers: Callers) -> bool {
        let records = state.waits();
        let owner_waits = records.iter().any(|record| record.is_owner);
        match callers {
            Callers::Shared => !owner_waits,
            // A program that has broken its promise is not taken at its word.
            Callers::Funneled if state.is_owner_alone() => !owner_waits,
            _ => thread_count() != Some(records.len() + usize::from(self.engine.policy().has_thread)),
        }
    }
}

fn thread_count() -> Option<usize> {
    let status = std::fs::read("/proc/self/status").ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix("Threads:")?.trim().parse().ok())
}

/// The peers that could end one of `requests`, and a reason why one may end without them.
fn needs<'a>(
    notes: &Notes,
    peers: &[PeerReport],
    affairs: &Affairs,
    requests: impl Iterator<Item = &'a RequestReport>,
) -> (BTreeSet<u32>, Option<Doubt>) {
    let (mut needs, mut wildcards, mut doubt) = (BTreeSet::new(), BTreeSet::new(), None);
    let (mut has_task, mut has_step) = (false, false);
    for request in requests {
        has_step |= request.watched && request.role != Role::Promise;
        match (request.role, request.peer) {
            _ if request.done => doubt = Some(Doubt::Moving),
            (Role::Promise, _) => match affairs.promise(request.id) {
                Some(promised) if promised.needs.is_empty() => doubt = Some(Doubt::Moving),
                Some(promised) => needs.extend(promised.needs.iter().map(|peer| peer.0)),
                None => has_task = true,
            },
            (Role::Close, subject) => {
                let is_open =
                    |it: &&PeerReport| it.ended.is_none() && subject.is_none_or(|peer| peer == it.peer);
                let mut open = peers.iter().filter(is_open).map(|report| report.peer.0).peekable();
                doubt = doubt.or(open.peek().is_none().then_some(Doubt::Moving));
                needs.extend(open);
            }
            _ if !request.unmatched => doubt = Some(Doubt::Moving),
            (_, Some(peer)) => _ = needs.insert(peer.0),
            (_, None) => _ = wildcards.insert(request.envelope.context),
        }
    }
    for context in wildcards {
        match notes.channels.get(&context) {
            Some(group) => needs.extend(group.peers().map(|peer| peer.0)),
            None => doubt = Some(Doubt::Freed),
        }
    }
    (needs, doubt.or((has_task && !has_step).then_some(Doubt::Moving)))
}

fn gather_figures(worker: &Worker, state: &State, peers: &[PeerReport]) -> Figures {
    let (modules, depths) = (state.pml.modules(), state.pml.depths());
    let mut ways = BTreeMap::<_, Vec<u32>>::new();
    for report in peers {
        let rank = worker.job_rank(report.peer).unwrap_or(worker.roster.facts().first + report.peer.0);
        for (index, module) in report.modules.iter().filter_map(|&index| Some((index, modules.get(index)?))) {
            ways.entry((index, module.describe(report.peer))).or_default().push(rank);
        }
    }
    let queue = |depth: usize, peak: usize| Queue { depth: depth as u64, peak: peak as u64 };
    Figures {
        pid: std::process::id(),
        posted: queue(depths.posted, depths.posted_peak),
        unexpected: queue(depths.unexpected, depths.unexpected_peak),
        transports: (ways.into_iter())
            .map(|((module, detail), peers)| Transport { module, detail, peers: peers.into_iter().collect() })
            .collect(),
        modules: (modules.iter())
            .map(|module| ModuleFigures {
                transport: module.profile().component.into(),
                resource: module.profile().resource.clone(),
                counters: module
                    .counters()
                    .into_iter()
                    .map(|counter| (counter.name, counter.value))
                    .collect(),
            })
            .collect(),
    }
}
