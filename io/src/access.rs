//! Reads and writes: where each goes, and who carries it out when.

use std::sync::Arc;

use rankwire_runtime::{Buffer, Call};

use crate::agreement::{from_first, share};
use crate::background::Pending;
use crate::conversion::Conversion;
use crate::error::{Error, ErrorKind, Result};
use crate::file::File;
use crate::lock;
use crate::mode::Direction;
use crate::task::Task;

/// Where in the view an access begins. A pointer moves on by all that was asked for, as the access starts.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// At this many etypes.
    At(u64),
    /// At this rank's own pointer.
    Individual,
    /// At the shared pointer. In a collective call, the ranks follow each other there in their order.
    Shared,
}

/// The data of a read or a write.
#[derive(Clone)]
pub struct Access {
    /// Its memory.
    pub buffer: Buffer,
    /// `None` if the file has the same bytes.
    pub conversion: Option<Arc<dyn Conversion>>,
}

impl From<Buffer> for Access {
    fn from(buffer: Buffer) -> Self {
        Self { buffer, conversion: None }
    }
}

impl Access {
    /// Its length in the file.
    fn len(&self) -> Result<u64> {
        let Some(unit) = self.conversion.as_ref().map(|it| it.unit()) else {
            return Ok(self.buffer.len as u64);
        };
        let len = (self.buffer.len / unit.memory).checked_mul(unit.file).map(|len| len as u64);
        len.ok_or_else(|| Error::new(ErrorKind::Argument, "the data would be longer than any file"))
    }

    fn calls_program(&self) -> bool {
        self.conversion.as_ref().is_some_and(|conversion| conversion.calls_program())
    }
}

impl File {
    /// Reads or writes, and gives the number of bytes of memory that were moved. A read stops at the end of the file.
    ///
    /// # Safety
    /// The buffer is readable, and for a read writable and touched by nothing else. A conversion was made for it.
    pub unsafe fn access(
        &self,
        direction: Direction,
        position: Position,
        access: Access,
        call: &Call,
    ) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { self.place(direction, position, access, call)?.alone(&self.store) }
    }

    /// As [`File::access`], on all ranks together. It fails on those whose own data was not moved.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn access_all(
        &self,
        direction: Direction,
        position: Position,
        access: Result<Access>,
        call: &Call,
    ) -> Result<usize> {
        self.together.drain();
        let task = match position {
            Position::Shared => self.place_in_order(direction, access, call),
            _ => access.and_then(|access| self.place(direction, position, access, call)),
        };
        // SAFETY: the caller's promise, and the other buffer is empty.
        unsafe {
            let task = task.inspect_err(|_| drop(self.empty_task(direction).together(&self.store, call)))?;
            task.together(&self.store, call)
        }
    }

    /// Starts a [`File::access`].
    ///
    /// # Safety
    /// The same, until it has ended.
    pub unsafe fn start(
        &self,
        direction: Direction,
        position: Position,
        access: Access,
        call: &Call,
    ) -> Result<Pending> {
        let (stays_here, store) = (access.calls_program(), Arc::clone(&self.store));
        let task = self.place(direction, position, access, call)?;
        // SAFETY: the caller's promise.
        let work = move || unsafe { task.alone(&store) };
        Ok(if stays_here { Pending::ended(work()) } else { self.alone.push(self.comm().worker(), work) })
    }

    /// Starts a [`File::access_all`], at any position but the shared one. It waits for no other rank.
    ///
    /// # Safety
    /// As for [`File::start`].
    pub unsafe fn start_all(
        &self,
        direction: Direction,
        position: Position,
        access: Result<Access>,
        call: &Call,
    ) -> Result<Pending> {
        let (worker, call) = (self.comm().worker(), *call);
        let enqueue = |task: Task| {
            let store = Arc::clone(&self.store);
            // SAFETY: the caller's promise.
            self.together.push(worker, move || unsafe { task.together(&store, &call) })
        };
        let stays_here = access.as_ref().is_ok_and(Access::calls_program);
        match access.and_then(|access| self.place(direction, position, access, &call)) {
            Ok(task) if !stays_here => Ok(enqueue(task)),
            task => {
                worker.detach(enqueue(self.empty_task(direction)).request, None);
                // SAFETY: the caller's promise.
                Ok(Pending::ended(unsafe { task?.alone(&self.store) }))
            }
        }
    }

    fn empty_task(&self, direction: Direction) -> Task {
        Task::empty(lock(&self.state).setting.clone(), direction)
    }

    /// The length of an access in the file, if it is allowed.
    fn measure(&self, task: &Task, access: &Access) -> Result<u64> {
        self.require(task.direction)?;
        let len = access.len()?;
        task.setting.view.check_len(len).map(|()| len)
    }

    fn place(&self, direction: Direction, position: Position, access: Access, call: &Call) -> Result<Task> {
        let task = self.empty_task(direction);
        let (view, len) = (&task.setting.view, self.measure(&task, &access)?);
        if !matches!(position, Position::Shared) {
            self.require_random_access()?;
        }
        let positions = match position {
            Position::At(etypes) => view.range(view.bytes(etypes)?, len)?,
            Position::Shared => view.range(self.shared_pointer.add(len, call)?, len)?,
            Position::Individual => {
                let mut state = lock(&self.state);
                view.range(state.pointer, len).inspect(|positions| state.pointer = positions.end)?
            }
        };
        Ok(Task { positions, buffer: access.buffer, conversion: access.conversion, ..task })
    }

    /// A rank whose arguments are wrong takes no room.
    fn place_in_order(&self, direction: Direction, access: Result<Access>, call: &Call) -> Result<Task> {
        let (task, comm) = (self.empty_task(direction), self.comm());
        let measured = access.and_then(|access| Ok((self.measure(&task, &access)?, access)));
        let lens = share(comm, Ok([measured.as_ref().map_or(0, |(len, _)| *len)]), call)?;
        let sum =
            |lens: &[[u64; 1]], from| lens.iter().fold(from, |sum: u64, [len]| sum.saturating_add(*len));
        let [first] = from_first(comm, || Ok([self.shared_pointer.add(sum(&lens, 0), call)?]), call)?;
        let (len, Access { buffer, conversion }) = measured?;
        let positions = task.setting.view.range(sum(&lens[..comm.rank() as usize], first), len)?;
        Ok(Task { positions, buffer, conversion, ..task })
    }
}
