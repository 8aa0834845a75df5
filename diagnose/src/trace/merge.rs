//! Gathers the ranks' calls for `--trace`, pairs their messages, and aligns the hosts' clocks.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::time::Instant;

use super::chrome;
use super::event::{Batch, Event, Message, Side};
use super::timeline::{End, Flow, Slice, Timeline, Track, pair};
use crate::hang::Standing;
use crate::text::counted;

/// How often the offsets are corrected at most. Clocks that drift apart never satisfy all messages.
const MOST_PASSES: usize = 16;

/// A trace that is being gathered.
pub struct Trace {
    file: File,
    began: Instant,
    timeline: Timeline,
    /// For each host, what to add to its clock to get the time since `began`. It is too much by the
    /// quickest delivery of a batch.
    offsets: Vec<Option<i64>>,
}

impl Trace {
    /// Creates the file, as a trace with no ranks.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut file = File::create(path)?;
        if file.metadata()?.is_file() {
            file.write_all(b"{\"traceEvents\":[]}\n")?;
            file.rewind()?;
        }
        Ok(Self { file, began: Instant::now(), timeline: Timeline::default(), offsets: Vec::new() })
    }

    /// Adds the next rank.
    pub fn add_rank(&mut self, host: &str) {
        let Timeline { hosts, host_of, tracks, .. } = &mut self.timeline;
        host_of.push(hosts.iter().rposition(|known| known == host).unwrap_or_else(|| {
            hosts.push(host.into());
            self.offsets.push(None);
            hosts.len() - 1
        }));
        tracks.push(Track::default());
    }

    fn elapsed(&self) -> i64 {
        self.began.elapsed().as_nanos() as i64
    }

    /// Takes what a rank has sent.
    pub fn add(&mut self, rank: u32, batch: Batch) {
        let host = self.timeline.host_of[rank as usize];
        let offset = self.elapsed().saturating_sub_unsigned(batch.clock);
        self.offsets[host] = Some(self.offsets[host].map_or(offset, |known| known.min(offset)));
        self.timeline.tracks[rank as usize].dropped = batch.dropped;
        for event in batch.events {
            let origin = self.timeline.intern((event.name.clone(), event.location.clone()));
            let track = &mut self.timeline.tracks[rank as usize];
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
    pub fn write(mut self, standings: &[Standing], stuck: &[u32]) -> io::Result<Option<String>> {
        self.add_unfinished(standings, stuck);
        self.timeline.tracks.iter_mut().for_each(Track::sort_ends);
        let flows = pair(&self.timeline.tracks);
        let mut offsets: Vec<i64> = self.offsets.iter().map(|offset| offset.unwrap_or(0)).collect();
        let host_of = &self.timeline.host_of;
        let lags = flows.iter().map(|Flow { from, to }| {
            ((host_of[from.0 as usize], host_of[to.0 as usize]), to.1.time.wrapping_sub(from.1.time) as i64)
        });
        respect_causes(&mut offsets, lags);
        let mut out = BufWriter::new(&self.file);
        chrome::write(&mut out, &self.timeline, &offsets, &flows)?;
        out.flush()?;
        Ok(Some(self.timeline.dropped()).filter(|&dropped| dropped != 0).map(|dropped| {
            format!(
                "the trace lacks the last {}; to keep more, raise trace.max_events",
                counted(dropped, "call")
            )
        }))
    }

    /// Adds the calls in which ranks were last seen waiting, and that never returned.
    fn add_unfinished(&mut self, standings: &[Standing], stuck: &[u32]) {
        for (rank, standing) in (0..).zip(standings) {
            let Some((snapshot, offset)) =
                standing.snapshot().zip(self.offsets[self.timeline.host_of[rank as usize]])
            else {
                continue;
            };
            for wait in &snapshot.waits {
                let place = wait.location.as_ref().and_then(|place| place.rsplit_once(':'));
                let place = place.and_then(|(file, line)| Some((file.to_owned().into(), line.parse().ok()?)));
                let (origin, thread) = (self.timeline.intern((wait.call.clone().into(), place)), wait.thread);
                let end = self.elapsed().saturating_sub(offset) as u64;
                let track = &mut self.timeline.tracks[rank as usize];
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

/// Corrects the offsets so that no message arrives before it left. A lag is the time from a send
/// on one host to its receive on another, each by its own clock.
fn respect_causes(offsets: &mut [i64], lags: impl Iterator<Item = ((usize, usize), i64)>) {
    let mut least = std::collections::BTreeMap::new();
    for (hosts, lag) in lags.filter(|((from, to), _)| from != to) {
        least.entry(hosts).and_modify(|least: &mut i64| *least = lag.min(*least)).or_insert(lag);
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
