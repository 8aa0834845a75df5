//! What the launcher's threads tell its supervisor.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use nix::sys::signal::Signal;
use rankwire_bootstrap::ToRank;
use rankwire_diagnose::status::RankStatus;

use super::output::Credits;
use crate::protocol::{Report, Stream};

/// What comes from a line.
pub enum News {
    /// The other end has shown that it is one of ours.
    Greeted,
    Report(Report),
    /// The line has closed, for this reason.
    Closed(String),
}

/// Takes the news of each line, with the site at its other end.
pub type Listener = Arc<dyn Fn(usize, News) + Send + Sync>;

pub enum Event {
    Line(usize, News),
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
