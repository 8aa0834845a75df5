//! The shared-memory transport, between threads and between processes.

mod all_to_all;
mod links;
mod processes;
mod regions;

use rankwire_ptl::conformance::Setup;
use rankwire_ptl::conformance_suite;
use rankwire_ptl_shm::Shm;

/// The same limits on every processor.
fn setup() -> Setup {
    Setup::new(Shm).set("single_copy_min", "0").set("eager_limit", "16KiB").set("shuttles", "off")
}

conformance_suite!(defaults, Setup::new(Shm));
conformance_suite!(single_copy, crate::setup().with_domain());
conformance_suite!(two_copies, crate::setup().set("single_copy", "off"));
conformance_suite!(past_caches, crate::setup().set("bypass_caches", "always").set("single_copy", "off"));
conformance_suite!(shuttles, crate::setup().set("shuttles", "on").set("ring_after", "1").with_domain());
conformance_suite!(inbox_only, crate::setup().set("rings", "0").with_domain());
conformance_suite!(
    small_rings_at_once,
    crate::setup().set("ring_after", "1").set("ring_size", "4KiB").set("unfence_after", "1").with_domain()
);
