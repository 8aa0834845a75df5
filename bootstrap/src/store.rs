//! The launcher's key-value store, by either protocol.

use serde::{Serialize, de::DeserializeOwned};

use crate::error::Error;
use crate::{pmi, pmix};

#[derive(Debug)]
pub(crate) enum Store {
    Pmi(pmi::Client),
    Pmix(Box<pmix::Client>),
}

impl Store {
    /// The client, if the launcher is `rankwire run`.
    pub(crate) fn ours(&self) -> Option<&pmi::Client> {
        match self {
            Self::Pmi(pmi) if pmi.is_rankwire() => Some(pmi),
            _ => None,
        }
    }

    /// The index of this rank's program in the job.
    pub(crate) fn appnum(&self) -> Result<u32, Error> {
        match self {
            Self::Pmi(pmi) => pmi.appnum(),
            Self::Pmix(pmix) => Ok(pmix.appnum()),
        }
    }

    /// How many processes the job has room for, or 0 if the launcher does not say.
    pub(crate) fn universe_size(&self) -> u32 {
        match self {
            Self::Pmi(pmi) => pmi.universe_size().unwrap_or(0),
            Self::Pmix(pmix) => pmix.universe_size(),
        }
    }

    /// All ranks can get the value after the next barrier.
    pub(crate) fn put(&self, key: &str, value: &impl Serialize) -> Result<(), Error> {
        match self {
            Self::Pmi(pmi) => pmi.put(key, value),
            Self::Pmix(pmix) => pmix.put(key, value),
        }
    }

    /// A value of the whole job, which rank 0 or the launcher has put.
    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T, Error> {
        self.get_from(0, key)
    }

    /// A value that the rank `owner` has put.
    pub(crate) fn get_from<T: DeserializeOwned>(&self, owner: u32, key: &str) -> Result<T, Error> {
        match self {
            Self::Pmi(pmi) => pmi.get(key),
            Self::Pmix(pmix) => pmix.get(owner, key),
        }
    }

    pub(crate) fn barrier(&self) -> Result<(), Error> {
        match self {
            Self::Pmi(pmi) => pmi.barrier(),
            Self::Pmix(pmix) => pmix.barrier(),
        }
    }

    pub(crate) fn finalize(&self) -> Result<(), Error> {
        match self {
            Self::Pmi(pmi) => pmi.finalize(),
            Self::Pmix(pmix) => pmix.finalize(),
        }
    }

    pub(crate) fn abort(&self, code: i32) -> Result<(), Error> {
        match self {
            Self::Pmi(pmi) => pmi.abort(code),
            Self::Pmix(pmix) => pmix.abort(code),
        }
    }
}
