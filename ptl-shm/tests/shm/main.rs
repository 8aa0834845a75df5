//! The shared-memory transport, between threads and between processes.

mod all_to_all;
mod links;
mod processes;
mod regions;

use rankwire_ptl::conformance::Setup;
use rankwire_ptl::conformance_suite;
use rankwire_ptl_shm::Shm;

fn setup() -> Setup {
    Setup::new(Shm).set("eager_limit", "16KiB")
}

conformance_suite!(defaults, Setup::new(Shm).with_domain());
conformance_suite!(two_copies, crate::setup().set("single_copy", "off"));
conformance_suite!(inbox_only, crate::setup().set("rings", "0").with_domain());
conformance_suite!(
    one_ring_for_all,
    crate::setup().set("rings", "1").set("ring_after", "1").set("ring_idle", "0s")
);
conformance_suite!(
    small_rings_at_once,
    crate::setup().set("ring_after", "1").set("ring_size", "4KiB").with_domain()
);
