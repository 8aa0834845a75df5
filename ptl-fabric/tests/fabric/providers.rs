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

fn on_soft_roce(provider: &str, endpoint: &str, domain: &str) -> Setup {
    on(provider, endpoint).set("domain", domain).set("lanes", "16").across_hosts()
}

conformance_suite!(
    #[ignore = "needs a Soft-RoCE device"]
    verbs_msg,
    on_soft_roce("verbs", "msg", "rxe0")
);
conformance_suite!(
    #[ignore = "needs a Soft-RoCE device"]
    verbs_rxm,
    on_soft_roce("verbs;ofi_rxm", "rdm", "rxe0")
);
