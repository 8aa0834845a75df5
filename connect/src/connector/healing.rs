//! Further connections for the links that heal.

use std::time::{Duration, Instant};

use mio::Interest;
use rankwire_ptl::{Counter, PeerId};

use super::{Connector, Event};
use crate::bond::{Bond, GRACE, Need, PATIENCE, TICK};
use crate::dial::Dial;
use crate::failure::Failure;
use crate::greeting::{Greeting, Stage, Word};
use crate::reactor::Source;

impl Connector {
    /// Dials until the peer's link has another connection, which comes as [`Event::Again`]. After
    /// [`Need::Broken`], [`Event::Lost`] may come instead. It says whether the link heals at all.
    pub fn mend(&mut self, peer: PeerId, need: Need) -> bool {
        let Some(bond) = self.bonds.get_mut(&peer) else { return false };
        let was_failing = bond.need >= Some(Need::Silent);
        if bond.worsen(need, Instant::now()) && !(was_failing && self.is_answered(peer)) {
            self.redial(peer);
        }
        true
    }

    /// As [`Need::Broken`], for a connection that had been silent for a while when it ended. That time counts.
    pub fn mend_after(&mut self, peer: PeerId, silence: Duration) -> bool {
        self.bonds
            .get_mut(&peer)
            .into_iter()
            .for_each(|bond| (bond.broken_for, bond.timed_out) = (silence, !silence.is_zero()));
        self.mend(peer, Need::Broken)
    }

    /// Takes back a [`Need::Silent`].
    pub fn heard(&mut self, peer: PeerId) {
        if let Some(bond) = self.bonds.get_mut(&peer).filter(|bond| bond.need == Some(Need::Silent)) {
            bond.rest();
            self.cancel_dial(peer);
        }
    }

    /// Whether the peer's kernel has answered a dial that is under way, so that its host lives.
    pub fn is_answered(&self, peer: PeerId) -> bool {
        let is_past_connect = |greeting: &Greeting| !matches!(greeting.stage, Stage::Connecting(_));
        self.pending.any(|it| it.is_with(peer) && it.route.is_some() && is_past_connect(it))
    }

    /// Whether the peer's link could take another way than its own.
    pub fn has_detour(&self, peer: PeerId) -> bool {
        self.bonds.get(&peer).is_some_and(|bond| {
            bond.has_other_routes() || !self.siblings.detours(peer, self.options.module).is_empty()
        })
    }

    /// How often a link got a new connection after its last had failed, and how many now use another rail.
    pub fn counters(&self) -> [Counter; 2] {
        let away = self.bonds.values().filter(|bond| bond.need == Some(Need::Away)).count();
        [Counter::new("links_healed", self.healed), Counter::level("links_detoured", away as u64)]
    }

    /// Remembers a link that heals, given its first connection.
    pub(super) fn bind(&mut self, greeting: &Greeting) {
        let (Some(peer), Some(remote)) = (&greeting.peer, greeting.remote) else { return };
        let local = greeting.socket.local_addr().ok().and_then(|local| Some(local.as_socket()?.ip()));
        let bond =
            Bond::new(peer.clone(), greeting.name, (local, remote), &greeting.listening, &self.addresses);
        self.siblings.add(peer.id, self.options.module, bond.name, bond.home.clone());
        self.bonds.insert(peer.id, bond);
    }

    pub(super) fn unbind(&mut self, peer: PeerId) {
        if self.bonds.remove(&peer).is_some() {
            self.siblings.remove(peer, self.options.module);
            self.cancel_dial(peer);
        }
    }

    fn redial(&mut self, peer: PeerId) {
        self.cancel_dial(peer);
        let (Some(bond), now) = (self.bonds.get_mut(&peer), Instant::now()) else { return };
        let (claim, plan) = bond.next_dial(self.siblings.detours(peer, self.options.module));
        (bond.dialled, bond.refused) = (now, None);
        self.dials.insert(peer, Dial::new(bond.peer.clone(), plan, Some(claim), now));
        self.start_due(peer);
        self.reactor.wake_at(if self.dials[&peer].has_failed() { now } else { now + TICK });
    }

    /// Gives a link up, if its dial shows that the peer has ended. A firewall may refuse one route of several,
    /// so the others have a moment to answer.
    pub(super) fn judge(&mut self, peer: PeerId) {
        let is_answered = self.is_answered(peer);
        let (Some(bond), Some(dial)) = (self.bonds.get_mut(&peer), self.dials.get(&peer)) else { return };
        let is_refusal = |failure: &Failure| matches!(failure, Failure::NobodyListens | Failure::Stranger);
        let is_refused = if bond.timed_out {
            dial.has_failed() && dial.failures().all(is_refusal)
        } else {
            dial.failures().any(is_refusal)
        };
        let is_forgotten = dial.failures().any(|it| *it == Failure::Forgotten);
        let is_waiting = is_refused && dial.next_due().is_none() && !is_answered;
        bond.refused = is_waiting.then(|| bond.refused.unwrap_or_else(Instant::now));
        let is_over = dial.has_failed() || bond.refused.is_some_and(|since| since.elapsed() >= GRACE);
        if bond.need == Some(Need::Broken) && (is_forgotten || (is_refused && is_over)) {
            self.give_up(peer, None);
        }
    }

    fn give_up(&mut self, peer: PeerId, waited: Option<Duration>) {
        self.unbind(peer);
        self.events.push_back(Event::Lost(peer, waited));
    }

    /// Looks after each link that needs a connection.
    pub(super) fn tend(&mut self, now: Instant) {
        let needy: Vec<_> =
            self.bonds.iter().filter(|(_, it)| it.need.is_some()).map(|(&id, _)| id).collect();
        for peer in needy {
            self.reactor.wake_at(now + TICK);
            let is_answered = self.is_answered(peer);
            let Some(bond) = self.bonds.get_mut(&peer) else { continue };
            bond.age(now);
            let has_failed = self.dials.get(&peer).is_none_or(Dial::has_failed);
            let pause = if has_failed && bond.need >= Some(Need::Silent) { TICK } else { PATIENCE };
            if is_answered {
            } else if bond.broken_for >= self.options.dead_timeout {
                self.give_up(peer, Some(self.options.dead_timeout));
            } else if now.saturating_duration_since(bond.dialled) >= pause {
                self.redial(peer);
            }
        }
    }

    /// Tells a dialler whether the link that it claims is known here.
    pub(super) fn answer_claim(&mut self, key: usize, peer: PeerId) -> Result<(), Failure> {
        let greeting = &mut self.pending.greetings[key];
        if greeting.claim().and_then(|claim| self.siblings.owner(peer, claim.link)).is_none() {
            greeting.say(Word::Forgotten, &self.options)?;
            return Err(Failure::Forgotten);
        }
        greeting.stage = Stage::Proved;
        greeting.say(Word::Known, &self.options)
    }

    /// Gives an agreed connection to the link that it claims, unless that has a later one.
    pub(super) fn resume(&mut self, greeting: Greeting) {
        let (Some(claim), Some(peer)) = (greeting.claim(), greeting.peer.as_ref().map(|it| it.id)) else {
            return;
        };
        let Some(bond) = self.bonds.get_mut(&peer).filter(|bond| bond.name == claim.link) else {
            if let Some(module) = self.siblings.owner(peer, claim.link)
                && self.reactor.deregister(&greeting.socket).is_ok()
            {
                self.siblings.pass(module, greeting);
            }
            return;
        };
        if claim.order > bond.order {
            bond.renew(claim.order, greeting.route);
            if bond.need.is_some() {
                self.reactor.wake_at(Instant::now() + TICK);
            }
            self.cancel_dial(peer);
            self.healed += u64::from(claim.heals);
            self.events.extend(self.finish(greeting, false).map(|it| Event::Again(it, claim.heals)));
        }
    }

    /// Takes the connections that other modules have accepted for our links.
    pub(super) fn collect_mail(&mut self) {
        for greeting in self.siblings.collect(self.options.module) {
            // If epoll has no room, the dialler tries again.
            if self.reactor.register(&greeting.socket, Source::Device, Interest::READABLE).is_ok() {
                self.resume(greeting);
            }
        }
    }
}
