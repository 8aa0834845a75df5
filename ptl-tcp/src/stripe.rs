//! Which of a peer's links may take the next fragment of bulk data.
//!
//! Fragments are offered to each link in turn. A slow link that took one whenever it had room would
//! make every message wait for it. So each link estimates when it would deliver the fragment, and
//! declines if another would be much sooner. The link that would be soonest never declines.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rankwire_ptl::PeerId;

use crate::socket::Delivery;

/// The bytes that a link delivers for each estimate of its rate.
const SAMPLE: u64 = 128 << 10;
/// How many times longer than the best link a link may take. Estimates are rough.
const SLACK: f64 = 1.5;
/// A link that keeps declining is tried again once the others have carried this many times what
/// they would while it carries a fragment. Its rate may have changed, or been misjudged.
const RETRIAL: f64 = 64.0;

/// What is known of one link.
struct Lane {
    module: u16,
    /// Bytes per second, once a sample has been delivered.
    rate: Option<f64>,
    /// When the current sample began, and the bytes delivered by then.
    mark: (Instant, u64),
    /// The bytes that were undelivered when the link was last offered a fragment, and when that was.
    backlog: (Instant, usize),
    /// The bytes that other links took since this one took any.
    missed: usize,
}

impl Lane {
    fn observe(&mut self, delivery: Delivery, now: Instant) {
        self.backlog = (now, delivery.backlog);
        let delivered = delivery.delivered.saturating_sub(self.mark.1);
        if delivered >= SAMPLE {
            // Idle time lowers our own figure, and a delayed acknowledgement the kernel's.
            let ours = delivered as f64 / (now - self.mark.0).as_secs_f64().max(1e-6);
            self.rate = Some(ours.max(delivery.rate as f64).max(self.rate.unwrap_or(0.0) / 2.0));
            self.mark = (now, delivery.delivered);
        }
    }

    /// The seconds until `len` more bytes would be delivered.
    fn finish(&self, len: usize, now: Instant) -> Option<f64> {
        let (rate, (seen, backlog)) = (self.rate?, self.backlog);
        Some((backlog as f64 / rate - (now - seen).as_secs_f64()).max(0.0) + len as f64 / rate)
    }
}

/// One module's view of the links of all modules of its process.
#[derive(Clone, Default)]
pub(crate) struct Striper {
    module: u16,
    peers: Arc<Mutex<BTreeMap<PeerId, Vec<Lane>>>>,
}

impl Striper {
    /// The view of another module.
    pub fn for_module(&self, module: u16) -> Self {
        Self { module, ..self.clone() }
    }

    pub fn join(&self, peer: PeerId, now: Instant) {
        let lane = Lane { module: self.module, rate: None, mark: (now, 0), backlog: (now, 0), missed: 0 };
        self.lock().entry(peer).or_default().push(lane);
    }

    pub fn leave(&self, peer: PeerId) {
        let mut peers = self.lock();
        let Some(lanes) = peers.get_mut(&peer) else { return };
        lanes.retain(|lane| lane.module != self.module);
        if lanes.is_empty() {
            peers.remove(&peer);
        }
    }

    /// Whether our link should leave `len` bytes to the peer's other links, if it has any.
    pub fn declines(
        &self,
        peer: PeerId,
        len: usize,
        measure: impl FnOnce() -> Option<(Delivery, Instant)>,
    ) -> bool {
        let mut peers = self.lock();
        let Some(lanes) = peers.get_mut(&peer).filter(|lanes| lanes.len() > 1) else { return false };
        let Some(ours) = lanes.iter().position(|lane| lane.module == self.module) else { return false };
        let Some((delivery, now)) = measure() else { return false };
        lanes[ours].observe(delivery, now);
        let lane = &lanes[ours];
        let Some((rate, finish)) = lane.rate.zip(lane.finish(len, now)) else {
            return delivery.backlog as u64 >= SAMPLE;
        };
        let fastest = lanes.iter().filter_map(|lane| lane.rate).fold(rate, f64::max);
        let retrial = lane.missed as f64 > RETRIAL * len.max(SAMPLE as usize) as f64 * fastest / rate;
        !retrial && lanes.iter().filter_map(|lane| lane.finish(len, now)).any(|other| other * SLACK < finish)
    }

    /// Notes that our link took `len` bytes.
    pub fn took(&self, peer: PeerId, len: usize) {
        for lane in self.lock().get_mut(&peer).into_iter().flatten() {
            if lane.module == self.module {
                (lane.backlog.1, lane.missed) = (lane.backlog.1.saturating_add(len), 0);
            } else {
                lane.missed = lane.missed.saturating_add(len);
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<PeerId, Vec<Lane>>> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const FRAGMENT: usize = 256 << 10;
    const TICK: Duration = Duration::from_micros(100);

    /// Sends messages of `fragments`, one after another, over links that deliver `rates` bytes in a
    /// tick and hold two fragments. Gives the bytes per tick, over all but the first two messages.
    fn throughput(rates: &[usize], fragments: usize) -> f64 {
        const TOTAL: usize = 4096;
        let (first, peer, start) = (Striper::default(), PeerId(0), Instant::now());
        let link = |&rate: &usize| Delivery { delivered: 0, backlog: 0, rate: rate as u64 * 10_000 };
        let mut links: Vec<_> = rates.iter().map(link).collect();
        let stripers: Vec<_> = (0..rates.len() as u16).map(|module| first.for_module(module)).collect();
        stripers.iter().for_each(|striper| striper.join(peer, start));
        let (mut ticks, mut warm, mut next) = (0, 0, 0);
        for message in 0..2 + TOTAL / fragments {
            warm = if message == 2 { ticks } else { warm };
            let mut left = fragments;
            while left > 0 || links.iter().any(|link| link.backlog > 0) {
                for at in (next..rates.len()).chain(0..next) {
                    let (striper, link) = (&stripers[at], &mut links[at]);
                    let measure = || Some((*link, start + TICK * ticks));
                    if left > 0 && !striper.declines(peer, FRAGMENT, measure) && link.backlog <= FRAGMENT {
                        striper.took(peer, FRAGMENT);
                        (link.backlog, left, next) = (link.backlog + FRAGMENT, left - 1, at + 1);
                    }
                    let carried = link.backlog.min(rates[at]);
                    (link.backlog, link.delivered) =
                        (link.backlog - carried, link.delivered + carried as u64);
                }
                ticks += 1;
            }
        }
        (TOTAL * FRAGMENT) as f64 / f64::from(ticks - warm)
    }

    #[test]
    fn links_of_like_speed_add_up() {
        assert!(throughput(&[10_000, 10_000], 4) > 19_000.0);
        assert!(throughput(&[10_000, 5_000], 256) > 14_000.0);
    }

    #[test]
    fn a_slow_link_does_not_hold_back_a_fast_one() {
        for (slow, fragments) in [(100, 4), (100, 64), (1_000, 1), (1_000, 4), (2_500, 4), (2_500, 64)] {
            let together = throughput(&[slow, 10_000], fragments);
            assert!(together > 9_000.0, "{together} with {slow} and {fragments} fragments");
        }
    }
}
