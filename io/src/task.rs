//! An access whose place is known, and how it is carried out: alone or together, locked or not, in one stage or many.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rankwire_runtime::{Buffer, Call, Channel, Comm};

use crate::agreement::{require_same, share};
use crate::conversion::Conversion;
use crate::descriptor::Descriptor;
use crate::error::Result;
use crate::hints::Hints;
use crate::mode::Direction;
use crate::transfer::{Transfer, room};
use crate::two_phase::{self, Claim, Plan, Team, Workspace};
use crate::view::View;
use crate::{direct, lock};

/// What the tasks of a file share.
pub struct Store {
    /// The file's own.
    pub comm: Comm,
    /// For the pieces of collective transfers.
    pub channel: Channel,
    pub descriptor: Descriptor,
    pub team: Team,
    pub workspace: Mutex<Workspace>,
}

/// What the ranks set together, as an access finds it.
#[derive(Clone)]
pub struct Setting {
    pub view: Arc<View>,
    pub hints: Hints,
    pub is_atomic: bool,
}

pub struct Task {
    pub setting: Setting,
    pub direction: Direction,
    /// As [`View::range`] gave them.
    pub positions: Range<u64>,
    pub buffer: Buffer,
    pub conversion: Option<Arc<dyn Conversion>>,
}

impl Task {
    /// The part of a rank that has nothing to move.
    pub fn empty(setting: Setting, direction: Direction) -> Self {
        Self { setting, direction, positions: 0..0, buffer: Buffer::EMPTY, conversion: None }
    }

    /// Does it without the other ranks, and gives the number of bytes of memory that were moved.
    ///
    /// # Safety
    /// The buffer is readable, and for a read writable and touched by nothing else.
    pub unsafe fn alone(&self, Store { descriptor, .. }: &Store) -> Result<usize> {
        let Setting { view, hints, is_atomic } = &self.setting;
        let locks = (*is_atomic || descriptor.always_locks) && !self.positions.is_empty();
        let _lock = locks.then(|| descriptor.lock(view.span(&self.positions), self.direction)).transpose()?;
        // SAFETY: the caller's promise.
        unsafe { self.in_stages(|transfer, _| direct::run(descriptor, transfer, hints.window())) }
    }

    /// Does it with all ranks, whatever fails here or there.
    ///
    /// # Safety
    /// As for [`Task::alone`].
    pub unsafe fn together(&self, store: &Store, call: &Call) -> Result<usize> {
        if self.setting.is_atomic || store.comm.size() == 1 {
            // SAFETY: the caller's promise.
            return unsafe { self.alone(store) };
        }
        let mut is_expected = true;
        // SAFETY: the caller's promise.
        let moved = unsafe {
            self.in_stages(|transfer, has_more| self.stage(store, transfer, has_more, &mut is_expected, call))
        };
        // SAFETY: the buffer is empty.
        let nothing = unsafe { Transfer::new(self.direction, &self.setting.view, 0, Buffer::EMPTY) };
        let mut served = Ok(0);
        while is_expected {
            served = served.and(self.stage(store, &nothing, false, &mut is_expected, call));
        }
        moved.and_then(|moved| served.map(|_| moved))
    }

    /// One collective transfer. `is_expected` learns whether any rank goes on to another.
    fn stage(
        &self,
        Store { comm, channel, descriptor, team, workspace }: &Store,
        transfer: &Transfer,
        has_more: bool,
        is_expected: &mut bool,
        call: &Call,
    ) -> Result<usize> {
        *is_expected = false;
        let [start, end, run, ascends] = Claim::of(transfer).to_words();
        let all = share(comm, Ok([self.direction as u64, has_more.into(), start, end, run, ascends]), call)?;
        require_same(all.iter().map(|[direction, ..]| direction), "directions, a read and a write,", call)?;
        *is_expected = all.iter().any(|[_, has_more, ..]| *has_more != 0);
        let claims: Vec<_> = all.into_iter().map(|[_, _, claim @ ..]| Claim::from_words(claim)).collect();
        if let Some(plan) = Plan::new(team, &self.setting.hints, &claims) {
            return two_phase::run((comm, channel, descriptor), &plan, transfer, &mut lock(workspace), call);
        }
        let _lock = descriptor.lock_if_cached(start..end, self.direction)?;
        direct::run(descriptor, transfer, self.setting.hints.window())
    }

    /// Passes the data to `run` as it is, or converted a window at a time, and says whether more may follow.
    unsafe fn in_stages(&self, mut run: impl FnMut(&Transfer, bool) -> Result<usize>) -> Result<usize> {
        let Self { setting, direction, positions, buffer, .. } = self;
        let Some(conversion) = &self.conversion else {
            // SAFETY: the caller's promise.
            return run(
                &unsafe { Transfer::new(*direction, &setting.view, positions.start, buffer.clone()) },
                false,
            );
        };
        let unit = conversion.unit();
        let (total, most) = (buffer.len / unit.memory, (setting.hints.window() as usize / unit.file).max(1));
        let (mut space, mut done) = (Vec::new(), 0);
        while done < total {
            let (units, start) = (most.min(total - done), positions.start + (done * unit.file) as u64);
            let bytes = room(&mut space, units * unit.file);
            // SAFETY: the caller vouches for the buffer, which has these units. `bytes` is ours.
            let moved = unsafe {
                if *direction == Direction::Write {
                    conversion.encode(buffer, done, bytes)?;
                }
                let transfer = Transfer::new(*direction, &setting.view, start, Buffer::of_mut(bytes));
                let moved = run(&transfer, done + units < total)? / unit.file;
                if *direction == Direction::Read && moved > 0 {
                    conversion.decode(buffer, done, &mut bytes[..moved * unit.file])?;
                }
                moved
            };
            done += moved;
            if moved < units {
                break;
            }
        }
        Ok(done * unit.memory)
    }
}
