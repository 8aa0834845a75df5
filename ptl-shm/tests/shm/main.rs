//! The shared-memory transport, between threads and between processes.

mod all_to_all;
mod links;
mod processes;
mod regions;

use rankwire_ptl::conformance::Setup;
use rankwire_ptl::conformance_suite;
use rankwire_ptl_shm::Shm;

conformance_suite!(single_copy, Setup::new(Shm).with_domain());
conformance_suite!(two_copies, Setup::new(Shm).set("single_copy", "off"));
conformance_suite!(inbox_only, Setup::new(Shm).set("rings", "0").with_domain());
conformance_suite!(
    small_rings_at_once,
    Setup::new(Shm).set("ring_after", "1").set("ring_size", "4KiB").set("unfence_after", "1").with_domain()
);
