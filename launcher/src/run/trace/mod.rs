//! Gathers the ranks' calls for `--trace`, pairs their messages, and aligns the hosts' clocks.

mod chrome;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rankwire_bootstrap::explain::Standing;
use rankwire_bootstrap::trace::{Batch, Event, Message, Side};

use super::plan::Plan;
use crate::failure::Failure;

/// How often the offsets are corrected at most. Clocks that drift apart never satisfy all messages.
const MOST_PASSES: usize = 16;

/// A function, and where it was called.
type Origin = (Cow<'static, str>, Option<(Cow<'static, str>, u32)>);

/// One call. Its times are on its rank's clock.
struct Slice {
    origin: u32,
    thread: u32,
    start: u64,
    end: u64,
    /// The job ended first.
    unfinished: bool,
}

/// A message's end, and the index of the slice in which it lies.
struct End {
    message: Message,
    slice: u32,
    time: u64,
}

#[derive(Default)]
struct Track {
    slices: Vec<Slice>,
    ends: Vec<End>,
    last: Event,
    dropped: u64,
}

/// A message from a rank to a rank.
struct Flow<'a> {
    from: (u32, &'a End),
    to: (u32, &'a End),
}

pub struct Trace {
    path: PathBuf,
    file: File,
    began: Instant,
    origins: HashMap<Origin, u32>,
    tracks: Vec<Track>,
    /// For each site, what to add to its clock to get the time since `began`. It is too much by the
    /// quickest delivery of a batch.
    offsets: Vec<Option<i64>>,
}

impl Trace {
    /// Creates the file, as a trace with no events.
    pub fn create(path: &Path, plan: &Plan) -> Result<Self, Failure> {
        let create = || -> io::Result<File> {
            let mut file = File::create(path)?;
            if file.metadata()?.is_file() {
                file.write_all(b"{\"traceEvents\":[]}\n")?;
                file.rewind()?;
            }
            Ok(file)
        };
        Ok(Self {
            path: path.into(),
            file: create().map_err(|error| Failure::usage(format!("--trace {path:?}: {error}")))?,
            began: Instant::now(),
            origins: HashMap::new(),
            tracks: (0..plan.size()).map(|_| Track::default()).collect(),
            offsets: vec![None; plan.sites.len()],
        })
    }

    fn elapsed(&self) -> i64 {
        self.began.elapsed().as_nanos() as i64
    }

    fn intern(&mut self, origin: Origin) -> u32 {
        let next = self.origins.len() as u32;
        *self.origins.entry(origin).or_insert(next)
    }

    pub fn add(&mut self, rank: u32, site: usize, batch: Batch) {
        let offset = self.elapsed().saturating_sub_unsigned(batch.clock);
        self.offsets[site] = Some(self.offsets[site].map_or(offset, |known| known.min(offset)));
        self.tracks[rank as usize].dropped = batch.dropped;
        for event in batch.events {
            let origin = self.intern((event.name.clone(), event.location.clone()));
            let track = &mut self.tracks[rank as usize];
            let Event { thread, start, end, .. } = event;
            match track.slices.last_mut().filter(|_| track.last.is_continued_by(&event)) {
                Some(slice) => slice.end = end,
                None => track.slices.push(Slice { origin, thread, start, end, unfinished: false }),
            }
            let slice = track.slices.len() as u32 - 1;
            let time = |message: Message| if message.side == Side::Sent { start } else { end };
            track.ends.extend(event.message.map(|message| End { message, slice, time: time(message) }));
            track.last = event;
        }
    }

    /// Writes the file, and returns what the user should know of it.
    pub fn write(
        mut self,
        plan: &Plan,
        standings: &[Standing],
        stuck: &[u32],
    ) -> Result<Option<String>, Failure> {
        self.add_unfinished(plan, standings, stuck);
        self.tracks.iter_mut().for_each(Track::sort_ends);
        let flows = pair(&self.tracks);
        let mut offsets: Vec<i64> = self.offsets.iter().map(|offset| offset.unwrap_or(0)).collect();
        let lags = flows.iter().map(|Flow { from, to }| {
            ((plan.site_of(from.0), plan.site_of(to.0)), to.1.time.wrapping_sub(from.1.time) as i64)
        });
        respect_causes(&mut offsets, lags);
        let mut out = BufWriter::new(&self.file);
        chrome::write(&mut out, &self, plan, &offsets, &flows)
            .and_then(|()| out.flush())
            .map_err(|error| Failure::new(format!("cannot write the trace to {:?}: {error}", self.path)))?;
        Ok(Some(self.dropped()).filter(|&dropped| dropped != 0).map(|dropped| {
            format!("the trace lacks the last {dropped} calls; to keep more, raise trace.max_events")
        }))
    }

    fn dropped(&self) -> u64 {
        self.tracks.iter().fold(0, |sum, track| sum.saturating_add(track.dropped))
    }

    /// Adds the calls in which ranks were last seen waiting, and that never returned.
    fn add_unfinished(&mut self, plan: &Plan, standings: &[Standing], stuck: &[u32]) {
        for (rank, standing) in (0..).zip(standings) {
            let Some((snapshot, offset)) = standing.snapshot().zip(self.offsets[plan.site_of(rank)]) else {
                continue;
            };
            for wait in &snapshot.waits {
                let place = wait.location.as_ref().and_then(|place| place.rsplit_once(':'));
                let place = place.and_then(|(file, line)| Some((file.to_owned().into(), line.parse().ok()?)));
                let (origin, thread) = (self.intern((wait.call.clone().into(), place)), wait.thread);
                let end = self.elapsed().saturating_sub(offset) as u64;
                let track = &mut self.tracks[rank as usize];
                let last_end =
                    track.slices.iter().rfind(|slice| slice.thread == thread).map_or(0, |slice| slice.end);
                if last_end <= snapshot.clock {
                    let start = snapshot.clock.saturating_sub((wait.seconds * 1e9) as u64).max(last_end);
                    track.slices.push(Slice { origin, thread, start, end, unfinished: true });
                } else if stuck.contains(&rank) {
                    // The call returned only because we ended the peer that it waited for.
                    let ended_later =
                        |slice: &&mut Slice| slice.thread == thread && slice.end > snapshot.clock;
                    if let Some(slice) = track.slices.iter_mut().find(ended_later) {
                        slice.unfinished = true;
                    }
                }
            }
        }
    }
}

impl Track {
    /// Puts the ends in the order in which they match, without the sends that were cancelled.
    fn sort_ends(&mut self) {
        self.ends.sort_by_key(|end| end.message.order);
        self.ends.dedup_by(|later, earlier| {
            let is_cancelled = later.message.order == earlier.message.order;
            if is_cancelled {
                earlier.message.side = Side::Cancelled;
            }
            is_cancelled
        });
        self.ends.retain(|end| end.message.side != Side::Cancelled);
    }
}

/// Of the messages with one envelope, the n-th that was sent meets the n-th receive that got one.
fn pair(tracks: &[Track]) -> Vec<Flow<'_>> {
    let ends = |side: Side| {
        let all = (0..).zip(tracks).flat_map(|(rank, track)| track.ends.iter().map(move |end| (rank, end)));
        let mut ends: Vec<(u32, &End)> = all.filter(|(_, end)| end.message.side == side).collect();
        ends.sort_by_key(envelope);
        ends
    };
    let mut receives = ends(Side::Received).into_iter().peekable();
    let meet = |from| {
        while receives.next_if(|to| envelope(to) < envelope(&from)).is_some() {}
        receives.next_if(|to| envelope(to) == envelope(&from)).map(|to| Flow { from, to })
    };
    ends(Side::Sent).into_iter().filter_map(meet).collect()
}

/// The sender, the receiver, the context and the tag.
fn envelope(&(rank, end): &(u32, &End)) -> (u32, u32, u32, i32) {
    let Message { side, peer, context, tag, .. } = end.message;
    if side == Side::Sent { (rank, peer, context, tag) } else { (peer, rank, context, tag) }
}

/// Corrects the offsets so that no message arrives before it left. A lag is the time from a send
/// on one site to its receive on another, each by its own clock.
fn respect_causes(offsets: &mut [i64], lags: impl Iterator<Item = ((usize, usize), i64)>) {
    let mut least = std::collections::BTreeMap::new();
    for (sites, lag) in lags.filter(|((from, to), _)| from != to) {
        least.entry(sites).and_modify(|least: &mut i64| *least = lag.min(*least)).or_insert(lag);
    }
    // Where messages went both ways, the quickest are taken to have spent at least a quarter of their round trip.
    let margin =
        |from, to, lag: i64| least.get(&(to, from)).map_or(1000, |back| lag.saturating_add(*back).max(0) / 4);
    for _ in 0..MOST_PASSES {
        for (&(from, to), &lag) in &least {
            offsets[to] =
                offsets[to].max(offsets[from].saturating_sub(lag).saturating_add(margin(from, to, lag)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_wrong_clocks_is_put_in_order() {
        let lags = [((1, 2), -700), ((0, 1), -5000), ((1, 0), 5080), ((0, 1), 9000)];
        let mut offsets = [0; 3];
        respect_causes(&mut offsets, lags.into_iter());
        assert!(lags.iter().all(|&((from, to), lag)| lag + offsets[to] - offsets[from] > 0), "{offsets:?}");
    }
}
