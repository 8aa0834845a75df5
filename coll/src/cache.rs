//! A communicator's last schedules, so that a repeated call builds and allocates nothing.

use std::sync::Arc;

use rankwire_p2p::Error;

use crate::collective::Collective;
use crate::problem::Problem;
use crate::schedule::Schedule;
use crate::shape::{Outline, Shape};
use crate::site::Site;

const ENTRIES: usize = 16;
/// When the schedules have more steps than this together, a new one replaces them all.
const STEPS: usize = 4096;

#[derive(Default)]
pub struct Cache {
    entries: Vec<(Shape, Arc<Schedule>)>,
    /// The entry that was used last, and the one to be replaced next.
    latest: usize,
    oldest: usize,
}

impl Cache {
    #[inline(always)]
    pub fn get(
        &mut self,
        outline: Outline,
        call: &Collective<'_>,
        site: &Site,
        name: &str,
    ) -> Result<&Arc<Schedule>, Error> {
        if !self.entries.get(self.latest).is_some_and(|(shape, _)| shape.is_that_of(&outline, call)) {
            self.latest = self.find_or_build(outline, call, site, name)?;
        }
        Ok(&self.entries[self.latest].1)
    }

    #[inline(never)]
    fn find_or_build(
        &mut self,
        outline: Outline,
        call: &Collective<'_>,
        site: &Site,
        name: &str,
    ) -> Result<usize, Error> {
        if let Some(index) = self.entries.iter().position(|(shape, _)| shape.is_that_of(&outline, call)) {
            return Ok(index);
        }
        let shape = Shape::new(outline, call);
        let schedule = Arc::new(Problem::new(&shape, site, name)?.schedule());
        if self.entries.iter().map(|(_, schedule)| schedule.steps.len()).sum::<usize>() > STEPS {
            *self = Self::default();
        }
        if self.entries.len() < ENTRIES {
            self.entries.push((shape, schedule));
            return Ok(self.entries.len() - 1);
        }
        let index = self.oldest;
        (self.entries[index], self.oldest) = ((shape, schedule), (index + 1) % ENTRIES);
        Ok(index)
    }
}
