//! Barrier and broadcast.

use rankwire_p2p::{Call, Error};

use crate::collectives::{Collectives, Role};
use crate::lengths::HEADING;
use crate::plan::Seat;
use crate::reduction::NO_REDUCTION;
use crate::run::Run;
use crate::tag::Kind;

impl Collectives {
    /// Returns when every rank has called it.
    pub fn barrier(&self, call: &Call) -> Result<(), Error> {
        let mut run = self.run(Kind::Barrier, call);
        if self.has_hub {
            run.through_hub(self.seat_among_all(), &mut [], &NO_REDUCTION)?;
        } else {
            self.seat_among_all().barrier(&mut run.moving(&mut []))?;
        }
        run.finish()
    }

    /// Gives every rank the root's `data`.
    pub fn broadcast(&self, data: &mut [u8], root: i32, call: &Call) -> Result<(), Error> {
        let mut run = self.run(Kind::Broadcast, call);
        match self.role(root)? {
            Role::Within(root) => run.broadcast(self.seat(), root, data)?,
            Role::Root(remote) => run.send(remote.first, (&*data).into())?,
            Role::Across(root) => {
                if self.rank() == 0 {
                    run.receive(root, (&mut *data).into())?;
                }
                run.broadcast(self.seat(), 0, data)?;
            }
            Role::Idle => {}
        }
        run.finish()
    }
}

impl Run<'_> {
    pub(crate) fn broadcast(&mut self, seat: Seat, root: usize, data: &mut [u8]) -> Result<(), Error> {
        let len = data.len();
        if seat.is_large_broadcast(len)
            && !self.agree(len, |run, heading| {
                seat.tree(root).descend(|_| 0..HEADING, &mut run.moving(heading))
            })?
        {
            return Ok(());
        }
        seat.broadcast(root, len, &mut self.moving(data))
    }
}
