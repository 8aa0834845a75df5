//! What the launcher's threads tell its supervisor.

use std::io;
use std::sync::mpsc::Sender;

use nix::sys::signal::Signal;
use rankwire_bootstrap::ToRank;
use rankwire_diagnose::status::RankStatus;

use super::output::Credits;
use crate::protocol::{FromAgent, Stream};

pub enum Event {
    /// A message from the agent on the host with this index.
    Agent(usize, FromAgent),
    /// The line to that agent has closed, for this reason.
    Closed(usize, String),
    /// A chunk of standard input; an empty one at its end.
    Input(Vec<u8>),
    /// One piece of output has been written, and with it these bytes of ranks.
    Written(Stream, Credits),
    WriteFailed(Stream, io::Error),
    Signal(Signal),
    /// A thread has found the answer that this rank waits for.
    Answer(u32, ToRank),
    /// `rankwire status` asks what the ranks are doing.
    Status(Sender<Vec<RankStatus>>),
}
