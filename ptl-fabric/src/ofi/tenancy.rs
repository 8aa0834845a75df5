//! Keeps endpoints of the `shm` provider open while others in this process may use them.
//!
//! Two such endpoints in one process share one mapping of each other's queues, and closing one unmaps
//! it under the other. This state is global because the provider's is.

use std::sync::{Arc, Mutex, PoisonError};

use super::domain::Domain;
use super::endpoint::Endpoint;
use super::fid::Closer;

/// How many tenancies there are, and the objects that they keep, in the order of closing.
static TENANTS: Mutex<(usize, Vec<Arc<Closer>>)> = Mutex::new((0, Vec::new()));

/// Keeps an endpoint open until every tenancy has ended. It gets no turns once its owner is gone, so
/// it touches none of the buffers that were posted to it.
pub struct Tenancy(());

impl Tenancy {
    pub fn new(endpoint: &Endpoint, domain: &Domain) -> Self {
        let (count, objects) = &mut *TENANTS.lock().unwrap_or_else(PoisonError::into_inner);
        *count += 1;
        objects.extend([&endpoint.0.1, &domain.completions.queue.fid.1].map(Arc::clone));
        objects.extend(domain.vector.iter().map(|vector| vector.1.clone()));
        objects.extend([&domain.domain.1, &domain.fabric.1].map(Arc::clone));
        Self(())
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let (count, objects) = &mut *TENANTS.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        if *count == 0 {
            objects.clear();
        }
    }
}
