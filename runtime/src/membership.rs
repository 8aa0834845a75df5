//! What a rank needs from whoever started it.

use rankwire_bootstrap::{Control, Facts, Job};

use crate::{Error, ErrorKind};

/// A rank's place in a job: one from a launcher, or one made of threads.
pub trait Membership: Send + Sync {
    /// What the rank knows of its job.
    fn facts(&self) -> &Facts;

    /// Publishes this rank's card, and waits until all ranks have.
    fn exchange(&self, card: &[u8]) -> Result<(), Error>;

    /// Fetches a rank's card.
    fn card(&self, rank: u32) -> Result<Vec<u8>, Error>;

    /// Takes the channel to `rankwire run`, if there is one.
    fn take_control(&self) -> Option<Control>;

    /// Says that the rank has ended well.
    fn finalize(&self) -> Result<(), Error>;

    /// Ends the whole job.
    fn abort(&self, code: i32) -> !;

    /// Whether the rank ends with its process. If so, a world that is dropped keeps its links, so
    /// that the program's own error is printed before its peers notice anything.
    fn ends_with_process(&self) -> bool;
}

pub(crate) fn launcher_error(cause: rankwire_bootstrap::Error) -> Error {
    Error::new(ErrorKind::Launcher, cause.to_string())
}

impl Membership for Job {
    fn facts(&self) -> &Facts {
        self.facts()
    }

    fn exchange(&self, card: &[u8]) -> Result<(), Error> {
        self.exchange(card).map_err(launcher_error)
    }

    fn card(&self, rank: u32) -> Result<Vec<u8>, Error> {
        self.card(rank).map_err(launcher_error)
    }

    fn take_control(&self) -> Option<Control> {
        self.take_control()
    }

    fn finalize(&self) -> Result<(), Error> {
        self.finalize().map_err(launcher_error)
    }

    fn abort(&self, code: i32) -> ! {
        self.abort(code)
    }

    fn ends_with_process(&self) -> bool {
        self.facts().size > 1
    }
}
