//! The calls on a file that move no data: its size, view, hints and pointers.

use std::sync::Arc;

use rankwire_runtime::Call;

use crate::agreement::{conclude, from_first, insist, require_same, share};
use crate::descriptor::Descriptor;
use crate::error::{Error, ErrorKind, Result};
use crate::file::{File, fingerprint};
use crate::hints::{Hint, Hints};
use crate::lock;
use crate::mode::Direction;
use crate::view::View;

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The first etype after the file's last byte.
    End,
}

impl File {
    /// Its size in bytes.
    pub fn size(&self) -> Result<u64> {
        self.store.descriptor.len(self.mode.any_direction())
    }

    /// Cuts or extends it. Collective.
    pub fn set_size(&self, size: Result<u64>, call: &Call) -> Result {
        self.resize(size, Descriptor::set_len, call)
    }

    /// Takes room on the disk for its first `size` bytes, and extends it if it is shorter. Collective.
    pub fn preallocate(&self, size: Result<u64>, call: &Call) -> Result {
        self.resize(size, Descriptor::allocate, call)
    }

    fn resize(&self, size: Result<u64>, change: fn(&Descriptor, u64) -> Result, call: &Call) -> Result {
        let (comm, allowed) =
            (self.settled(), self.require(Direction::Write).and(self.require_random_access()));
        insist(comm, allowed.and(size.clone()).map(|size| [size]), "sizes", call)?;
        from_first(comm, || change(&self.store.descriptor, size?).map(|()| []), call).map(drop)
    }

    /// Waits until all that the ranks have written is on the disk. Collective. It fails on all ranks or on none, as
    /// one may have written for another.
    pub fn sync(&self, call: &Call) -> Result {
        conclude(self.settled(), self.store.descriptor.sync(), call)
    }

    /// Whether each access happens as a whole.
    pub fn is_atomic(&self) -> bool {
        lock(&self.state).setting.is_atomic
    }

    /// Sets that. Collective.
    pub fn set_atomic(&self, is_atomic: bool, call: &Call) -> Result {
        insist(self.settled(), Ok([is_atomic.into()]), "flags", call)?;
        lock(&self.state).setting.is_atomic = is_atomic;
        Ok(())
    }

    /// Changes the hints that rank 0 gives. Collective.
    pub fn set_hints(&self, given: Result<&[Hint]>, call: &Call) -> Result {
        let (comm, ranks) = (self.settled(), self.comm().size() as u64);
        let all = share(comm, given.map(|given| self.hints().with(given, ranks).to_words()), call)?;
        lock(&self.state).setting.hints = Hints::from_words(all[0], ranks);
        Ok(())
    }

    /// This rank's view.
    pub fn view(&self) -> Arc<View> {
        Arc::clone(&lock(&self.state).setting.view)
    }

    /// The offset of the shared pointer, once all ranks have come here. Collective.
    pub fn shared_offset(&self, call: &Call) -> Result<u64> {
        let (comm, view) = (self.settled(), self.view());
        conclude(comm, Ok(()), call)?;
        let offset = || view.byte_offset(self.shared_position(call)?).map(|offset| [offset]);
        from_first(comm, offset, call).map(|[offset]| offset)
    }

    /// Sets the view and the hints, and both pointers to zero. Collective. The second argument names the file's
    /// representation, which is the same on all ranks.
    pub fn set_view(&self, arguments: Result<(View, &[u8], &[Hint])>, call: &Call) -> Result {
        let comm = self.settled();
        let all = share(comm, arguments.as_ref().map(|it| [fingerprint(it.1)]).map_err(Error::clone), call)?;
        require_same(all.iter(), "data representations", call)?;
        let (view, _, given) = arguments?;
        // No rank is using the shared pointer now, and none will before rank 0 has given its hints.
        self.shared_pointer.set(0);
        self.set_hints(Ok(given), call)?;
        let mut state = lock(&self.state);
        (state.setting.view, state.pointer) = (Arc::new(view), 0);
        Ok(())
    }

    /// This rank's own pointer, in etypes.
    pub fn position(&self) -> Result<u64> {
        self.require_random_access()?;
        let state = lock(&self.state);
        Ok(state.setting.view.etypes(state.pointer))
    }

    /// Moves this rank's own pointer.
    pub fn seek(&self, etypes: i64, whence: Whence) -> Result {
        self.require_random_access()?;
        let mut state = lock(&self.state);
        state.pointer = self.target(&state.setting.view, state.pointer, etypes, whence)?;
        Ok(())
    }

    /// The shared pointer, in etypes.
    pub fn shared_position(&self, call: &Call) -> Result<u64> {
        Ok(self.view().etypes(self.shared_pointer.add(0, call)?))
    }

    /// Moves the shared pointer. Collective.
    pub fn seek_shared(&self, arguments: Result<(i64, Whence)>, call: &Call) -> Result {
        let (comm, arguments) = (self.settled(), self.require_random_access().and(arguments));
        insist(
            comm,
            arguments.clone().map(|(etypes, whence)| [etypes as u64, whence as u64]),
            "positions",
            call,
        )?;
        let seek = || {
            let ((etypes, whence), pointer) = (arguments?, self.shared_pointer.add(0, call)?);
            self.shared_pointer.set(self.target(&self.view(), pointer, etypes, whence)?);
            Ok([])
        };
        from_first(comm, seek, call).map(drop)
    }

    fn target(&self, view: &View, pointer: u64, etypes: i64, whence: Whence) -> Result<u64> {
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => view.etypes(pointer),
            Whence::End => view.etypes(view.end(self.size()?)),
        };
        let Some(target) = origin.checked_add_signed(etypes) else {
            let message =
                format!("a move of {etypes} from position {origin} ends before the start of the view");
            return Err(Error::new(ErrorKind::Argument, message));
        };
        view.bytes(target)
    }
}
