//! The ranks of one host: starting them, answering them, and reporting their ends.

use mio::Registry;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use rankwire_bootstrap::pmi::{Line, MAX_LINE};
use rankwire_diagnose::verdict::Ending;

use super::input::Input;
use super::pmi::{Action, Server};
use super::rank::{Channel, Rank};
use super::spawn::Spawner;
use super::uplink::Uplink;
use crate::failure::Failure;
use crate::protocol::{Assignment, FromAgent, Pairs, Stream, batches};

pub struct Ranks {
    /// Those that have started, in order.
    ranks: Vec<Rank>,
    assigned: Vec<(u32, usize)>,
    spawner: Spawner,
    server: Server,
    in_barrier: usize,
    alive: usize,
    pub input: Input,
}

impl Ranks {
    pub fn new(assignment: Assignment, uplink: &mut Uplink) -> Result<Self, Failure> {
        let (spawner, server) = (Spawner::new(&assignment)?, Server::new(&assignment));
        if !spawner.seats.shared.is_empty() {
            uplink.send(FromAgent::SharedCpus(spawner.seats.shared.iter().copied().collect()));
        }
        for (local, &(rank, _)) in assignment.ranks.iter().enumerate() {
            if assignment.hardware.report_bindings {
                let cpus = spawner.seats.masks.get(local).cloned().unwrap_or_default();
                uplink.send(FromAgent::Bound { rank, cpus });
            }
        }
        let (ranks, input) = (Vec::new(), Input::default());
        Ok(Self { ranks, assigned: assignment.ranks, spawner, server, in_barrier: 0, alive: 0, input })
    }

    pub fn all_started(&self) -> bool {
        self.ranks.len() == self.assigned.len()
    }

    pub fn any_alive(&self) -> bool {
        self.alive > 0
    }

    pub fn iter(&mut self) -> impl Iterator<Item = &mut Rank> {
        self.ranks.iter_mut()
    }

    pub fn start_next(&mut self, registry: &Registry) -> Result<(), Failure> {
        let local = self.ranks.len();
        let (number, program) = self.assigned[local];
        let failed = |error| Failure::new(format!("cannot watch rank {number}: {error}"));
        let mut spawned = self.spawner.spawn(number, local, program)?;
        if let Some(pipe) = spawned.child.stdin.take() {
            self.input.connect(pipe, registry).map_err(failed)?;
        }
        self.ranks.push(Rank::new(number, local, program, spawned, registry).map_err(failed)?);
        self.alive += 1;
        Ok(())
    }

    pub fn signal(&self, signal: Signal) {
        self.ranks.iter().for_each(|rank| rank.signal(signal));
    }

    pub fn credit(&mut self, number: u32, stream: Stream, bytes: usize, uplink: &mut Uplink) {
        if let Ok(local) = self.ranks.binary_search_by_key(&number, |rank| rank.number) {
            self.ranks[local].forward_output(stream, bytes, uplink);
        }
    }

    pub fn tell(&mut self, number: Option<u32>, frame: &[u8]) {
        let addressed =
            |rank: &&mut Rank| rank.pid.is_some() && number.is_none_or(|number| number == rank.number);
        self.iter().filter(addressed).for_each(|rank| rank.control.send(frame));
    }

    pub fn publish(&mut self, pairs: Pairs) {
        self.server.publish(pairs);
    }

    pub fn release_barrier(&mut self) {
        self.in_barrier = 0;
        for rank in &mut self.ranks {
            rank.in_barrier = false;
            rank.pmi.send(b"cmd=barrier_out rc=0\n");
        }
    }

    pub fn serve(&mut self, local: usize, channel: Channel, uplink: &mut Uplink) -> Result<(), Failure> {
        let Some(rank) = self.ranks.get_mut(local) else { return Ok(()) };
        match channel {
            Channel::Output(stream) => rank.forward_output(stream, 0, uplink),
            Channel::Control => {
                rank.control.flush();
                rank.forward_control(uplink);
            }
            Channel::Pmi => return self.serve_pmi(local, uplink),
        }
        Ok(())
    }

    fn serve_pmi(&mut self, local: usize, uplink: &mut Uplink) -> Result<(), Failure> {
        let rank = &mut self.ranks[local];
        for request in rank.requests() {
            // Every other client of PMI-1 asks this first, and ours never does.
            if Line(&request).get("cmd") == Some("get_maxes") {
                uplink.send(FromAgent::ForeignLibrary(rank.number));
            }
            if rank.pmi.unsent() > MAX_LINE {
                rank.pmi.flush();
            }
            let sane = request.len() <= MAX_LINE && rank.pmi.unsent() <= MAX_LINE;
            match if sane { self.server.handle(&mut rank.session, Line(&request)) } else { Action::Refuse } {
                Action::Reply(reply) => rank.pmi.queue(reply.as_bytes()),
                Action::Abort(code) => rank.report(Ending::Aborted(code), uplink),
                Action::Barrier if !rank.in_barrier => {
                    rank.in_barrier = true;
                    self.in_barrier += 1;
                    if self.in_barrier == 1 {
                        uplink.send(FromAgent::BarrierBegun);
                    }
                    if self.in_barrier == self.assigned.len() {
                        batches(&self.server.take_fresh())
                            .for_each(|pairs| uplink.send(FromAgent::Pairs(pairs)));
                        uplink.send(FromAgent::BarrierIn);
                    }
                }
                Action::Barrier | Action::Refuse => {
                    let (number, start) = (rank.number, request.chars().take(60).collect::<String>());
                    return Err(Failure::new(format!(
                        "rank {number} sent {start:?} on PMI_FD, which is not PMI-1"
                    )));
                }
            }
        }
        rank.pmi.flush();
        Ok(())
    }

    /// Takes note of a dead child, which may be a rank or an adopted orphan.
    pub fn reaped(&mut self, pid: Pid, status: i32, uplink: &mut Uplink) -> Result<(), Failure> {
        let Some(local) = self.ranks.iter().position(|rank| rank.pid == Some(pid)) else { return Ok(()) };
        self.input.report(uplink);
        let last_requests = self.serve_pmi(local, uplink);
        let rank = &mut self.ranks[local];
        rank.pid = None;
        self.alive -= 1;
        last_requests?;
        let ending = match libc::WEXITSTATUS(status) {
            _ if libc::WIFSIGNALED(status) => Ending::Killed(libc::WTERMSIG(status)),
            0 if rank.session.active => Ending::Unfinalized,
            code => Ending::Exited(code as u8),
        };
        rank.report(ending, uplink);
        Ok(())
    }
}
