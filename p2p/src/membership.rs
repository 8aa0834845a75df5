//! What a rank needs from whoever started it.

use rankwire_bootstrap::{Control, Facts, Job};

use crate::error::Error;

/// A rank's place in a job: one from a launcher, or one made of threads.
pub trait Membership: Send + Sync {
    /// What the rank knows of its job.
    fn facts(&self) -> &Facts;

    /// Publishes this rank's address, and waits until all ranks have.
    fn exchange(&self, address: &[u8]) -> Result<(), Error>;

    /// Fetches a rank's address.
    fn address(&self, rank: u32) -> Result<Vec<u8>, Error>;

    /// Takes the channel to `rankwire run`, if there is one.
    fn take_control(&self) -> Option<Control>;

    /// The place of the whole process, unless the rank is one of its threads.
    fn job(&self) -> Option<&Job> {
        None
    }

    /// Says that the rank has ended well. With `lingers`, it may first wait until all ranks have.
    fn finalize(&self, lingers: bool) -> Result<(), Error>;

    /// Ends the whole job.
    fn abort(&self, code: i32) -> !;

    /// Whether the rank ends with its process. If so, a world that is dropped keeps its links, so
    /// that the program's own error is printed before its peers notice anything.
    fn ends_with_process(&self) -> bool;
}

impl Membership for Job {
    fn facts(&self) -> &Facts {
        self.facts()
    }

    fn exchange(&self, address: &[u8]) -> Result<(), Error> {
        self.exchange(address).map_err(Error::from)
    }

    fn address(&self, rank: u32) -> Result<Vec<u8>, Error> {
        self.address(rank).map_err(Error::from)
    }

    fn take_control(&self) -> Option<Control> {
        self.take_control()
    }

    fn job(&self) -> Option<&Job> {
        Some(self)
    }

    fn finalize(&self, lingers: bool) -> Result<(), Error> {
        self.finalize(lingers).map_err(Error::from)
    }

    fn abort(&self, code: i32) -> ! {
        self.abort(code)
    }

    fn ends_with_process(&self) -> bool {
        self.facts().size > 1 || self.facts().first != 0
    }
}
