//! The modules that serve other programs, opened when they are first needed.
//!
//! A world of one starts with no module, and those of a job on one host listen on loopback alone.
//! Nothing listens further out until a program on another host has proved the secret.

use std::sync::{Arc, Mutex, PoisonError};

use rankwire_p2p::{Error, Worker};
use rankwire_ptl::Site;

use crate::options::Setup;

pub(crate) struct Gateway {
    pub worker: Arc<Worker>,
    setup: Setup,
    site: Site,
    /// A bit for each module that serves other hosts, and the same for this host; 0 until needed.
    sets: Mutex<[u64; 2]>,
}

impl Gateway {
    /// `site` is where the job's own modules were opened.
    pub fn new(worker: &Arc<Worker>, setup: Setup, mut site: Site) -> Self {
        let own = worker.roster.job_modules();
        let sets = Mutex::new([if site.one_host { 0 } else { own }, own]);
        // A transport may take a job of one to need no module.
        site.job_size = site.job_size.max(2);
        Self { worker: Arc::clone(worker), setup, site, sets }
    }

    /// A bit for each module that serves peers on this host, or else on others.
    pub(crate) fn modules(&self, same_host: bool) -> Result<u64, Error> {
        let mut sets = self.sets.lock().unwrap_or_else(PoisonError::into_inner);
        let set = &mut sets[usize::from(same_host)];
        if *set == 0 {
            let mut site = self.site.clone();
            site.one_host = same_host;
            let modules = self.setup.open_only(&site, |name| same_host || name != "shm")?;
            *set = self.worker.add_modules(modules)?;
        }
        Ok(*set)
    }

    /// What a peer needs to dial a set of modules.
    pub(crate) fn addresses(&self, set: u64) -> Vec<(String, Vec<u8>)> {
        self.worker.with(|pml| {
            let modules = pml.modules().iter().enumerate().filter(|(index, _)| set >> index & 1 != 0);
            modules.map(|(_, module)| (module.profile().component.into(), module.address())).collect()
        })
    }
}
