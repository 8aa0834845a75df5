//! The point-to-point messaging layer: matching, fragmentation, acks and credits over any transport.
//!
//! A [`Pml`] has one owner at a time and no lock. It makes no system call and reads no clock of its
//! own, so the same code runs under a seeded simulator.
//!
//! A send starts in `send`, and what cannot leave at once waits in `backlog`. Frames come in through
//! `intake`, and meet receives in `receive`. Long messages go on in `rendezvous`, and their
//! fragments leave in `stream`. Short ones mostly take the shortcuts in `express`.

mod backlog;
mod buffer;
mod burst;
mod cancel;
mod catch;
mod credit;
mod ending;
mod envelope;
mod express;
mod failure;
mod frame;
mod index;
mod inspect;
mod intake;
mod ledger;
mod link;
mod list;
mod message;
mod posted;
mod progress;
mod receive;
mod remote;
mod rendezvous;
mod request;
mod send;
mod spares;
mod stream;
mod unexpected;

use std::sync::Arc;

pub use buffer::Buffer;
pub use ending::Reach;
pub use envelope::{Context, Envelope, Rank, Tag};
pub use failure::{Failure, Reason};
pub use frame::envelope_of;
pub use inspect::{Depths, PeerReport, RequestReport, WaitingMessage};
pub use message::{Found, MessageId};
pub use progress::News;
pub use rankwire_datatype::Layout;
use rankwire_ptl::{Directory, Module, PeerId};
pub use request::{Outcome, RequestId, Role, Taker};
pub use send::{Mode, SELF_EAGER_LIMIT};

/// The most modules that one [`Pml`] drives.
pub const MAX_MODULES: usize = u64::BITS as usize;

/// What a [`Pml`] is told at its start.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// This rank's own slot.
    pub me: PeerId,
    /// The job's ranks have the slots below this. Higher ones are programs that connected later.
    pub job_size: u32,
    /// The bytes of messages that may wait here for their receives.
    pub budget: usize,
}

/// One rank's messaging state, and the modules that carry its frames.
pub struct Pml {
    // Modules come first, so that they are dropped before the buffers that they may have on loan.
    modules: Vec<Box<dyn Module>>,
    /// How each module is named in a cause.
    labels: Vec<String>,
    directory: Arc<dyn Directory>,
    /// Apart from the modules, so that it can be their sink.
    ledger: ledger::Ledger,
    /// Counts flushes: a peer's burst of sends is those since the last one.
    epoch: u64,
    /// Where an eager message with a layout is packed.
    packed: Vec<u8>,
    /// A module may be holding frames back.
    held: bool,
    /// A module or the backlog has work that needs further turns.
    pending: bool,
}

impl Pml {
    /// A layer with no module yet.
    pub fn new(config: Config, directory: Arc<dyn Directory>) -> Self {
        let ledger = ledger::Ledger::new(config);
        Self {
            modules: Vec::new(),
            labels: Vec::new(),
            directory,
            ledger,
            epoch: 0,
            packed: Vec::new(),
            held: false,
            pending: false,
        }
    }

    /// Adds a module, at any time. One past [`MAX_MODULES`] is given back.
    pub fn add_module(&mut self, module: Box<dyn Module>) -> Result<(), Box<dyn Module>> {
        if self.modules.len() == MAX_MODULES {
            return Err(module);
        }
        self.labels.push(link::label(module.profile()));
        self.modules.push(module);
        Ok(())
    }

    /// The modules, in the order they were added.
    pub fn modules(&self) -> &[Box<dyn Module>] {
        &self.modules
    }

    /// The modules, for their allocators and timestamps. Their links are this layer's alone.
    pub fn modules_mut(&mut self) -> &mut [Box<dyn Module>] {
        &mut self.modules
    }

    /// Drops every module. What is still on its way fails, and so does all that is tried later.
    pub fn shut_down(&mut self) {
        self.modules.clear();
        self.labels.clear();
        self.ledger.abandon();
        self.pending = false;
    }
}
