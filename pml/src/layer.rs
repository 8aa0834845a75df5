//! The layer itself: its modules, and the ledger that they report to.

use std::sync::Arc;

use rankwire_ptl::{Directory, Module};

use crate::ledger::{Config, Ledger};
use crate::port;

/// The most modules that one [`Pml`] drives.
pub const MAX_MODULES: usize = u64::BITS as usize;

/// One rank's messaging state, and the modules that carry its frames.
pub struct Pml {
    // Modules come first, so that they are dropped before the buffers that they may have on loan.
    pub(crate) modules: Vec<Box<dyn Module>>,
    pub(crate) directory: Arc<dyn Directory>,
    /// Apart from the modules, so that it can be their sink.
    pub(crate) ledger: Ledger,
    /// Counts flushes: a peer's burst of sends is those since the last one.
    pub(crate) epoch: u64,
    /// Where an eager message with a layout is packed.
    pub(crate) packed: Vec<u8>,
    /// A module may be holding frames back.
    pub(crate) held: bool,
    /// A module or the backlog has work that needs further turns.
    pub(crate) pending: bool,
}

impl Pml {
    /// A layer with no module yet.
    pub fn new(config: Config, directory: Arc<dyn Directory>) -> Self {
        let ledger = Ledger::new(config);
        Self {
            modules: Vec::new(),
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
        let (component, resource) = (module.profile().component, &module.profile().resource);
        let is_plain = resource.is_empty() || resource == component;
        self.ledger.labels.push(if is_plain {
            component.to_owned()
        } else {
            format!("{component} on {resource}")
        });
        self.ledger.longest_whole = self.ledger.longest_whole.min(port::longest_whole(module.profile()));
        self.ledger.budget.set_aside(module.profile().replay_budget);
        self.modules.push(module);
        Ok(())
    }

    /// The modules, in the order they were added.
    pub fn modules(&self) -> &[Box<dyn Module>] {
        &self.modules
    }

    /// The modules, for their memory domains and timestamps. Their links are this layer's alone.
    pub fn modules_mut(&mut self) -> &mut [Box<dyn Module>] {
        &mut self.modules
    }

    /// Drops every module. What is still on its way fails, and so does all that is tried later.
    pub fn shut_down(&mut self) {
        self.modules.clear();
        self.ledger.labels.clear();
        self.ledger.abandon();
        self.serve();
        // Valgrind takes a hash table that is left at exit for possibly lost.
        self.ledger.messages.by_sender.shrink_to_fit();
        self.pending = false;
    }
}
