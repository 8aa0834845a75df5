//! The signals of post and complete, and the calls that wait for them.

use std::collections::{BTreeMap, BTreeSet};

use rankwire_pml::{Affairs, Failure, Port, Promised, RequestId};
use rankwire_ptl::PeerId;

use crate::common::Common;
use crate::wire::Signal;

struct Waiter {
    signal: Signal,
    missing: BTreeSet<PeerId>,
    promise: RequestId,
    failure: Option<Failure>,
}

#[derive(Default)]
pub struct Signals {
    /// How many have come that no call has waited for yet.
    early: BTreeMap<(Signal, PeerId), u64>,
    waiters: Vec<Waiter>,
}

impl Signals {
    /// A promise that ends when each of `peers` has given the signal, or is gone.
    pub fn expect(
        &mut self,
        signal: Signal,
        peers: impl Iterator<Item = PeerId>,
        port: &mut Port<'_>,
    ) -> RequestId {
        let mut waiter = Waiter { signal, missing: BTreeSet::new(), promise: port.promise(), failure: None };
        for peer in peers {
            match (self.early.get_mut(&(signal, peer)), port.standing(peer)) {
                (Some(count @ 1..), _) => *count -= 1,
                (_, None) => _ = waiter.missing.insert(peer),
                (_, failure) => waiter.failure = failure,
            }
        }
        let promise = waiter.promise;
        self.waiters.push(waiter);
        self.settle(port);
        promise
    }

    pub fn hear(&mut self, signal: Signal, peer: PeerId, port: &mut Port<'_>) {
        if self.waiters.iter_mut().any(|waiter| waiter.signal == signal && waiter.missing.remove(&peer)) {
            self.settle(port);
        } else {
            *self.early.entry((signal, peer)).or_default() += 1;
        }
    }

    pub fn gone(&mut self, peer: PeerId, failure: &Failure, port: &mut Port<'_>) {
        for waiter in &mut self.waiters {
            if waiter.missing.remove(&peer) {
                waiter.failure = Some(failure.clone());
            }
        }
        self.settle(port);
    }

    fn settle(&mut self, port: &mut Port<'_>) {
        for waiter in self.waiters.extract_if(.., |waiter| waiter.missing.is_empty()) {
            port.fulfil(waiter.promise, waiter.failure);
        }
    }

    pub fn report(&self, common: &Common, affairs: &mut Affairs) {
        for Waiter { signal, missing, promise, .. } in &self.waiters {
            let verb = if *signal == Signal::Post { "post" } else { "complete" };
            let first = missing.first().map(|&peer| common.member(peer)).unwrap_or_default();
            let others =
                if missing.len() > 1 { format!(" and {} more", missing.len() - 1) } else { String::new() };
            let (what, needs) =
                (format!("wait for {first}{others} to {verb}"), missing.iter().copied().collect());
            affairs.promises.insert(*promise, Promised { what, needs });
        }
    }
}
