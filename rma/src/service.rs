//! The handler of all windows' messages, which keeps their state inside the engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_pml::{Affairs, Breach, Buffer, Failure, Handler, Port};
use rankwire_ptl::{PeerId, Token};
use slab::Slab;

use crate::common::Common;
use crate::epoch::Mode;
use crate::exposure::Denial;
use crate::origin::{Origin, Purpose};
use crate::signals::Signals;
use crate::target::{Asker, Target};
use crate::wire::{self, Body, Header, Refusal, Side};

/// The number of the handler.
pub const NUMBER: u8 = 1;
/// How many locks of one window a report lists.
const MOST_LISTED: usize = 4;

/// One window.
pub struct State {
    pub origin: Origin,
    pub target: Target,
    pub signals: Signals,
}

/// The handler of all windows.
#[derive(Default)]
pub struct Service {
    pub(crate) windows: BTreeMap<u32, State>,
    /// Long puts that have no place, and whose bytes are being dropped. Their tokens name no window.
    rejected: Slab<(Asker, Refusal)>,
}

/// No communicator has this context.
const NO_WINDOW: u32 = u32::MAX;

impl Service {
    pub(crate) fn add(&mut self, common: &Arc<Common>) {
        let (origin, target) = (Origin::new(common.clone()), Target::new(common.clone()));
        self.windows.insert(common.id, State { origin, target, signals: Signals::default() });
    }
}

// SAFETY: a put lands in exposed memory, which is not withdrawn or detached before its errand has ended. An answer
// lands in the buffer of an entry, which counts the loan.
unsafe impl Handler for Service {
    fn receive(
        &mut self,
        peer: PeerId,
        header: &[u8],
        bytes: &[u8],
        port: &mut Port<'_>,
    ) -> Result<(), Breach> {
        let Header { window, ticket, body } = Header::parse(header)?;
        let asker = Asker { peer, window, ticket };
        let served = match (self.windows.get_mut(&window), body) {
            // A window is freed with no wait for the answers that nobody needs.
            (None, Body::Answer | Body::Refusal(_)) => Ok(()),
            (None, _) => Err(Denial::Refused(Refusal::NoWindow)),
            (Some(state), Body::Answer) => return state.origin.on_answer(peer, ticket, bytes, port),
            (Some(state), Body::Refusal(refusal)) => {
                return state.origin.on_refusal(peer, ticket, refusal, port);
            }
            (Some(state), Body::Signal(signal)) => state.target.rank_of(peer).map(|_| {
                state.signals.hear(signal, peer, port);
                asker.answer(&[], port);
            }),
            (Some(state), _) => state.target.serve(asker, body, bytes, port),
        };
        match served {
            Ok(()) => {}
            Err(Denial::Refused(refusal)) => asker.refuse(refusal, port),
            Err(Denial::Breach(breach)) => return Err(breach),
        }
        Ok(())
    }

    fn place(&mut self, peer: PeerId, header: &[u8], len: usize, is_whole: bool) -> Option<(Buffer, Token)> {
        let Header { window, ticket, body } = Header::parse(header).ok()?;
        let (asker, state) = (Asker { peer, window, ticket }, self.windows.get_mut(&window));
        match body {
            Body::Put(place) if place.table == 0 => {
                let gone = Err(Denial::Refused(Refusal::NoWindow));
                match state.map_or(gone, |state| state.target.place(asker, place, len)) {
                    Ok(placed) => Some(placed),
                    Err(Denial::Refused(refusal)) if !is_whole => {
                        let index = self.rejected.insert((asker, refusal));
                        Some((Buffer::EMPTY, wire::token(NO_WINDOW, Side::Target, index)))
                    }
                    Err(_) => None,
                }
            }
            Body::Answer => {
                let origin = &mut state?.origin;
                let (ticket, pending) = origin.answered(peer, ticket).ok()?;
                let suits = matches!(pending.purpose, Purpose::Access) && pending.buffer.len == len;
                if !suits || (is_whole && pending.buffer.layout.is_some()) {
                    return None;
                }
                (pending.awaits_answer, pending.loans) = (false, pending.loans + 1);
                Some((pending.buffer.clone(), origin.token(ticket)))
            }
            _ => None,
        }
    }

    fn ended(&mut self, token: Token, outcome: Result<(), Failure>, port: &mut Port<'_>) {
        let (window, side, index) = wire::read_token(token);
        match (self.windows.get_mut(&window), side) {
            (Some(state), Side::Origin) => state.origin.ended(index, outcome, port),
            (Some(state), Side::Target) => state.target.ended(index, outcome, port),
            (None, _) => {
                assert_eq!(window, NO_WINDOW, "a window outlives its loans");
                let (asker, refusal) = self.rejected.remove(index);
                asker.refuse(refusal, port);
            }
        }
    }

    fn gone(&mut self, peer: PeerId, failure: &Failure, port: &mut Port<'_>) {
        for State { origin, target, signals } in self.windows.values_mut() {
            if let (Failure::Lost { .. }, Some(rank)) = (failure, origin.common.group.rank_of(peer)) {
                origin.common.is_troubled.store(true, Relaxed);
                origin.lost.insert(rank, failure.clone());
                target.lose(rank, port);
            }
            origin.gone(peer, failure, port);
            signals.gone(peer, failure, port);
        }
    }

    fn is_listening(&self) -> bool {
        !self.windows.is_empty()
    }

    fn report(&self, affairs: &mut Affairs) {
        for State { origin, signals, .. } in self.windows.values() {
            let (common, title) = (&origin.common, origin.common.title());
            origin.report(affairs);
            signals.report(common, affairs);
            let locks = common.epoch.locks().filter_map(|(rank, right)| Some((rank, right.lock()?)));
            match common.epoch.mode() {
                Mode::Idle => affairs.epochs.extend(
                    locks
                        .take(MOST_LISTED)
                        .map(|(rank, kind)| format!("holds {kind} on rank {rank} of {title}")),
                ),
                Mode::Started => affairs.epochs.push(format!("has started an epoch on {title}")),
                Mode::LockedAll | Mode::UncheckedAll => {
                    affairs.epochs.push(format!("has locked all of {title}"))
                }
                Mode::Fenced => {}
            }
        }
    }
}
