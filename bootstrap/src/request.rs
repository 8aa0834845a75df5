//! What a rank may ask of `rankwire run`.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// What a request gives, or why it has failed.
pub type Answer = Result<Vec<u8>, String>;

/// A question on the control channel. A world is named by the job rank of its first process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Starts these programs as one new world, and gives its name in four little-endian bytes.
    Spawn(Vec<Program>),
    /// Between the rank that spawned a world and that world's first: gives what the other one says.
    Swap {
        /// The world.
        world: u32,
        /// What the other one gets.
        bytes: Vec<u8>,
    },
    /// About a published name.
    Name(NameRequest),
}

/// One program of a spawn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The executable's name or path.
    pub command: OsString,
    /// What follows that.
    pub arguments: Vec<OsString>,
    /// How many processes run it.
    pub ranks: u32,
    /// Their hosts, in the form of `--host`, if not those of the job.
    pub hosts: Option<String>,
    /// Their working directory.
    pub directory: OsString,
    /// Folders in which to look for the executable before those of `PATH`.
    pub path: Option<OsString>,
    /// Variables to set over those of the job.
    pub environment: Vec<(OsString, OsString)>,
}

/// What is to be done with the name of a service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NameRequest {
    /// Makes the service's name lead to the port's.
    Publish {
        /// The service.
        service: Vec<u8>,
        /// The port.
        port: Vec<u8>,
    },
    /// Undoes that.
    Unpublish {
        /// The service.
        service: Vec<u8>,
        /// The port.
        port: Vec<u8>,
    },
    /// Gives a service's port.
    LookUp(Vec<u8>),
}
