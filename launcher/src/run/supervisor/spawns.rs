//! Worlds that ranks spawn, from the request until they have met their parents.
//!
//! Until then, whatever goes wrong in such a world is an error for its parents, and the job goes on without it.

use nix::sys::signal::Signal;
use rankwire_bootstrap::{Answer, Program};
use rankwire_diagnose::hang::{Ranks, Standing};

use super::state::{Asker, Stage, Supervisor, World};

impl Supervisor<'_> {
    /// Plans a new world and contacts its hosts. The answer is its first rank.
    pub(super) fn spawn(&mut self, parent: u32, programs: Vec<Program>) -> Answer {
        if self.ending {
            return Err("the job is being ended".into());
        }
        let busy: Vec<u32> = (0..self.plan.size()).filter(|&rank| !self.has_left(rank)).collect();
        self.plan.add_spawned(self.job, programs, &busy).map_err(|failure| failure.message)?;
        if !self.ranks[0].ended {
            self.sinks.hold_lines(0);
        }
        self.open_world(World::spawned_by(parent));
        Ok(self.plan.worlds[self.worlds.len() - 1].ranks.start.to_le_bytes().into())
    }

    /// A rank that has finalized is about to give its slot back.
    fn has_left(&self, rank: u32) -> bool {
        self.ranks[rank as usize].ended || self.verdict.has_finalized(rank)
    }

    /// Gives the parent and the first rank of the world that starts with `first` each other's bytes.
    pub(super) fn swap(&mut self, asker: Asker, first: u32, bytes: Vec<u8>) {
        let world = (first < self.plan.size()).then(|| &mut self.worlds[self.plan.world_of(first)]);
        let world = world.filter(|world| asker.rank == first || world.parent == Some(asker.rank));
        let answer = match world.map(|world| &mut world.stage) {
            Some(Stage::Meeting { waiting }) => match waiting.take() {
                Some((other, theirs)) => {
                    self.answer(other, Ok(bytes));
                    Ok(theirs)
                }
                None => return *waiting = Some((asker, bytes)),
            },
            Some(Stage::Abandoned { cause }) => Err(cause.clone()),
            _ => Err("only the first program of a spawned process can meet its parents".into()),
        };
        self.answer(asker, answer);
    }

    /// Notes that the world that starts with `first` is linked to its parents.
    pub(super) fn met_parents(&mut self, first: u32) {
        let world = (first < self.plan.size()).then(|| &mut self.worlds[self.plan.world_of(first)]);
        if let Some(world) = world.filter(|world| !world.is_abandoned()) {
            world.stage = Stage::Running;
        }
    }

    /// Ends a world that has yet to meet its parents, and tells them why. Returns whether it is, or was, such a one.
    pub(super) fn abandon(&mut self, world: usize, cause: &str) -> bool {
        let waiting = match &mut self.worlds[world].stage {
            Stage::Running => return false,
            Stage::Abandoned { .. } => return true,
            Stage::Meeting { waiting } => waiting.take(),
        };
        self.worlds[world].stage = Stage::Abandoned { cause: cause.into() };
        if let Some((asker, _)) = waiting.filter(|(asker, _)| self.plan.world_of(asker.rank) != world) {
            self.answer(asker, Err(cause.into()));
        }
        for rank in self.plan.worlds[world].ranks.clone() {
            self.ranks[rank as usize].ended = true;
            self.verdict.settle(rank);
            self.inquiry.lose(rank, Standing::Dead);
        }
        self.end_agents(self.plan.worlds[world].sites.clone(), Signal::SIGTERM);
        true
    }

    /// Gives up the worlds that wait to meet `parent`, or only the one of them that starts with `first`.
    pub(super) fn abandon_children(&mut self, parent: u32, first: Option<u32>) {
        for world in 0..self.worlds.len() {
            let is_meant = first.is_none_or(|first| first == self.plan.worlds[world].ranks.start);
            if is_meant && self.worlds[world].parent == Some(parent) {
                self.abandon(world, "the parents have given the spawn up");
            }
        }
    }

    /// Words that follow the name of a spawned rank.
    pub(super) fn origin(&self, rank: u32) -> String {
        let world = self.plan.world_of(rank);
        let Some(parent) = self.worlds[world].parent else { return String::new() };
        format!(" (rank {} of those that rank {parent} spawned)", rank - self.plan.worlds[world].ranks.start)
    }

    /// Says where the spawned ranks that are still there came from, in indented lines that each follow a newline.
    pub(super) fn ancestry(&self) -> String {
        let line = |(world, planned): (&World, &crate::run::plan::World)| {
            let parent = world.parent.filter(|_| planned.ranks.clone().any(|rank| !self.has_left(rank)))?;
            Some(format!("\n  rank {parent} spawned {}", Ranks::from_iter(planned.ranks.clone()).named()))
        };
        self.worlds.iter().zip(&self.plan.worlds).filter_map(line).collect()
    }
}
