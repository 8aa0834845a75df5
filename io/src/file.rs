//! An open file: its beginning, its end, and what it remembers in between.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rankwire_runtime::{Call, Comm, SharedCounter};

use crate::agreement::{conclude, from_first, require_same, share};
use crate::background::Queue;
use crate::descriptor::{Descriptor, delete};
use crate::error::{Error, ErrorKind, Result};
use crate::hints::{Hint, Hints, permissions};
use crate::lock;
use crate::mode::{Direction, Mode};
use crate::task::{Setting, Store};
use crate::two_phase::{self, Team};

/// A file that the ranks of a communicator have opened together.
///
/// All ranks make its *collective* calls in one order, and one at a time. Any thread may make the others at any time.
/// A collective call takes this rank's arguments as a `Result`, so that a rank whose own are wrong still takes part.
pub struct File {
    pub(crate) store: Arc<Store>,
    pub(crate) mode: Mode,
    pub(crate) state: Mutex<State>,
    /// A position in the view.
    pub(crate) shared_pointer: SharedCounter,
    /// Non-blocking accesses. Those that need no other rank do not wait behind those that do.
    pub(crate) alone: Arc<Queue>,
    pub(crate) together: Arc<Queue>,
    /// What rank 0 deletes at the end, whatever its working directory is by then.
    doomed: Option<PathBuf>,
}

pub struct State {
    pub setting: Setting,
    /// This rank's own pointer, as a position in the view.
    pub pointer: u64,
}

/// A number that is the same on all ranks that have the same `value`.
pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl File {
    /// Opens a file on all ranks, or on none. `given` has the hints.
    pub fn open(comm: &Comm, arguments: Result<(&Path, Mode, &[Hint])>, call: &Call) -> Result<Self> {
        comm.collectives().require_intra(call.name)?;
        let comm = comm.dup(call)?;
        let channel = two_phase::channel(&comm, call)?;
        let (facts, ranks) = (comm.worker().roster.facts(), comm.size() as u64);
        let ours = arguments.clone().and_then(|(_, mode, _)| mode.checked());
        let all = share(&comm, ours.map(|mode| [mode, fingerprint(&facts.host), facts.cores.into()]), call)?;
        require_same(all.iter().map(|[mode, ..]| mode), "modes", call)?;
        let team = Team::new(all.into_iter().map(|[_, host, cores]| (host, cores)));
        let (path, mode, given) = arguments?;

        // Only rank 0 creates it. So a path that is not the same file on all hosts fails, and does not split the data.
        let (mut first, mut doomed) = (None, None);
        let open_first = || {
            if mode.delete_on_close {
                doomed = Some(std::path::absolute(path).map_err(|cause| Error::system("open", path, cause))?);
            }
            let descriptor = first.insert(Descriptor::open(path, mode, Some(permissions(given)))?);
            let pointer = if mode.append { descriptor.len(mode.any_direction())? } else { 0 };
            let hints = Hints::new(descriptor.block_size, team.default_aggregators).with(given, ranks);
            let [a, b, c, d, e] = hints.to_words();
            Ok([pointer, a, b, c, d, e])
        };
        let [pointer, hints @ ..] = from_first(&comm, open_first, call)?;
        let descriptor = first.map_or_else(|| Descriptor::open(path, mode, None), Ok);
        let shared_pointer = SharedCounter::new(&comm, pointer);
        conclude(&comm, descriptor.as_ref().map(drop).map_err(Error::clone), call)?;

        let setting =
            Setting { view: Arc::default(), hints: Hints::from_words(hints, ranks), is_atomic: false };
        Ok(Self {
            shared_pointer,
            store: Arc::new(Store {
                comm,
                channel,
                descriptor: descriptor?,
                team,
                workspace: Mutex::default(),
            }),
            mode,
            state: Mutex::new(State { setting, pointer }),
            alone: Arc::default(),
            together: Arc::default(),
            doomed,
        })
    }

    /// Ends all accesses and syncs. Collective, and the last call. It fails on all ranks if any may have lost data.
    pub fn close(&self, call: &Call) -> Result {
        let (comm, descriptor) = (self.settled(), &self.store.descriptor);
        let syncs = self.hints().sync_on_close && !self.mode.delete_on_close;
        let synced = if syncs { descriptor.sync() } else { Ok(()) };
        let mut closed = conclude(comm, synced.and(descriptor.close()), call);
        if self.mode.delete_on_close {
            closed = closed.and(conclude(comm, self.doomed.as_deref().map_or(Ok(()), delete), call));
        }
        closed
    }

    /// The communicator, for a collective call that comes after all accesses that were started.
    pub(crate) fn settled(&self) -> &Comm {
        self.alone.drain();
        self.together.drain();
        &self.store.comm
    }

    /// The ranks that have it open. This is the file's own communicator, and only to be asked questions.
    pub fn comm(&self) -> &Comm {
        &self.store.comm
    }

    /// The path that this rank gave.
    pub fn path(&self) -> &Path {
        &self.store.descriptor.path
    }

    /// The hints in use.
    pub fn hints(&self) -> Hints {
        lock(&self.state).setting.hints
    }

    /// Fails unless the mode allows this direction.
    pub(crate) fn require(&self, direction: Direction) -> Result {
        match direction {
            Direction::Read if !self.mode.read => Err(self.refusal(ErrorKind::WriteOnly, "only for writing")),
            Direction::Write if !self.mode.write => {
                Err(self.refusal(ErrorKind::ReadOnly, "only for reading"))
            }
            _ => Ok(()),
        }
    }

    /// Fails for a sequential file.
    pub(crate) fn require_random_access(&self) -> Result {
        let refusal =
            || self.refusal(ErrorKind::Sequential, "as sequential, so it has only the shared pointer");
        if self.mode.sequential { Err(refusal()) } else { Ok(()) }
    }

    fn refusal(&self, kind: ErrorKind, how: &str) -> Error {
        Error::new(kind, format!("{} was opened {how}", self.path().display()))
    }
}
