//! The conformance suite on each software provider.

use rankwire_ptl::conformance::Setup;
use rankwire_ptl::conformance_suite;
use rankwire_ptl_fabric::Fabric;

pub fn on(provider: &str, endpoint: &str) -> Setup {
    Setup::new(Fabric).set("provider", provider).set("endpoint", endpoint).with_domain()
}

conformance_suite!(
    #[ignore = "needs libfabric"]
    tcp_rdm,
    on("tcp", "rdm")
);
conformance_suite!(
    #[ignore = "needs libfabric"]
    tcp_msg,
    on("tcp", "msg")
);
conformance_suite!(
    #[ignore = "needs libfabric"]
    shm,
    on("shm", "rdm")
);
conformance_suite!(
    #[ignore = "needs libfabric"]
    udp_rxd,
    on("udp;ofi_rxd", "rdm")
);
