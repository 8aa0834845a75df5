//! A number that one rank keeps, and that others add to while it makes no call.
//!
//! It goes by active messages, so the keeper has no receive posted, which all its other messages would have to pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use rankwire_pml::{ActiveMessage, Affairs, Breach, Buffer, Failure, Handler, Port, Promised, RequestId};
use rankwire_progress::Call;
use rankwire_ptl::{PeerId, Token};

use crate::channel::Channel;
use crate::error::Error;
use crate::request::Request;
use crate::worker::Worker;

/// That of the handler.
const NUMBER: u8 = 2;

/// A header is four words: one of these, a counter's context, a question's serial number, and an amount or a value.
const ADD: u64 = 0;
const VALUE: u64 = 1;
const NO_COUNTER: u64 = 2;

/// A member's end of the counter of a channel, which has at most one. Rank 0 keeps it.
pub struct SharedCounter {
    worker: Arc<Worker>,
    keeper: PeerId,
    context: u64,
}

impl SharedCounter {
    /// It starts at `value`. The others may use it from when rank 0 has made its end until it drops that.
    pub fn new(channel: &Channel, value: u64) -> Self {
        let keeper = channel.partners().peer(0).expect("a channel has a rank 0");
        let counter =
            Self { worker: Arc::clone(channel.worker()), keeper, context: channel.context().0.into() };
        counter.set(value);
        counter
    }

    fn with<R>(&self, work: impl FnOnce(&mut Counters, &mut Port<'_>) -> R) -> R {
        self.worker.with(|pml| pml.with_handler(NUMBER, work))
    }

    /// Gives it a value, on rank 0. On the others this does nothing.
    pub fn set(&self, value: u64) {
        if self.keeper == self.worker.roster.me() {
            self.with(|counters, _| counters.values.insert(self.context, value));
        }
    }

    /// Adds to it, up to the largest value, and says what it was.
    pub fn add(&self, amount: u64, call: &Call) -> Result<u64, Error> {
        if self.keeper == self.worker.roster.me() {
            return Ok(self.with(|counters, _| counters.add(self.context, amount)).unwrap_or_default());
        }
        let (serial, promise) =
            self.with(|counters, port| counters.ask(self.keeper, self.context, amount, port));
        let ended = self.worker.finish(Request::from_id(promise), call);
        let answer = self.with(|counters, _| counters.answers.remove(&serial));
        ended.map(|_| answer.unwrap_or_default())
    }
}

impl Drop for SharedCounter {
    fn drop(&mut self) {
        self.with(|counters, _| counters.values.remove(&self.context));
    }
}

#[derive(Default)]
struct Counters {
    /// Those that we keep.
    values: BTreeMap<u64, u64>,
    last_serial: u64,
    /// Ours that wait for their keepers.
    questions: BTreeMap<u64, (PeerId, RequestId)>,
    answers: BTreeMap<u64, u64>,
}

fn send(peer: PeerId, words: [u64; 4], port: &mut Port<'_>) {
    port.send(ActiveMessage { peer, header: words.map(u64::to_le_bytes).as_flattened(), hold: false }, &[]);
}

impl Counters {
    fn add(&mut self, context: u64, amount: u64) -> Option<u64> {
        let value = self.values.get_mut(&context)?;
        Some(std::mem::replace(value, value.saturating_add(amount)))
    }

    fn ask(&mut self, keeper: PeerId, context: u64, amount: u64, port: &mut Port<'_>) -> (u64, RequestId) {
        let promise = port.promise();
        self.last_serial += 1;
        send(keeper, [ADD, context, self.last_serial, amount], port);
        match port.standing(keeper) {
            None => _ = self.questions.insert(self.last_serial, (keeper, promise)),
            failure => port.fulfil(promise, failure),
        }
        (self.last_serial, promise)
    }
}

// SAFETY: it gives no place for any payload.
unsafe impl Handler for Counters {
    fn receive(&mut self, peer: PeerId, header: &[u8], _: &[u8], port: &mut Port<'_>) -> Result<(), Breach> {
        let (&[a, b, c, d], []) = header.as_chunks() else {
            return Err("a counter's header has the wrong length");
        };
        let [kind, context, serial, number] = [a, b, c, d].map(u64::from_le_bytes);
        if kind == ADD {
            let (kind, value) = self.add(context, number).map_or((NO_COUNTER, 0), |value| (VALUE, value));
            send(peer, [kind, context, serial, value], port);
        } else if let Some(&(_, promise)) = self.questions.get(&serial).filter(|(keeper, _)| *keeper == peer)
        {
            self.questions.remove(&serial);
            self.answers.insert(serial, number);
            port.fulfil(promise, (kind != VALUE).then_some(Failure::Closed(peer)));
        }
        Ok(())
    }

    fn place(&mut self, _: PeerId, _: &[u8], _: usize, _: bool) -> Option<(Buffer, Token)> {
        None
    }

    fn ended(&mut self, _: Token, _: Result<(), Failure>, _: &mut Port<'_>) {}

    fn gone(&mut self, peer: PeerId, failure: &Failure, port: &mut Port<'_>) {
        self.questions.retain(|_, &mut (keeper, promise)| {
            if keeper == peer {
                port.fulfil(promise, Some(failure.clone()));
            }
            keeper != peer
        });
    }

    /// Most counters are never used, and their keepers should pay nothing. A first question may wait a few milliseconds.
    fn is_listening(&self) -> bool {
        false
    }

    fn report(&self, affairs: &mut Affairs) {
        let promised = || Promised { what: "shared file pointer".into(), needs: Vec::new() };
        affairs.promises.extend(self.questions.values().map(|&(_, promise)| (promise, promised())));
    }
}
