//! The TCP transport, tested through the contract alone.

mod data_path;
mod failures;
mod healing;
mod listening;
mod network;
mod pages;
mod pairing;
mod relay;

use rankwire_ptl::conformance::Setup;
use rankwire_ptl::conformance_suite;
use rankwire_ptl_tcp::Tcp;

conformance_suite!(defaults, Setup::new(Tcp));
conformance_suite!(small_socket_buffers, Setup::new(Tcp).set("sndbuf", "8k").set("rcvbuf", "8k"));
conformance_suite!(one_fragment, Setup::new(Tcp).set("free_list_max", "1").set("sndbuf", "64k"));
conformance_suite!(encrypted_and_healing, Setup::new(Tcp).with_links(|_, _| {}));
conformance_suite!(only_encrypted, Setup::new(Tcp).set("sndbuf", "64k").with_links(|_, it| it.heal = false));
conformance_suite!(
    only_healing_with_little_memory,
    (Setup::new(Tcp).set("free_list_max", "1").set("sndbuf", "64k"))
        .with_links(|_, it| (it.encrypt, it.replay_budget) = (false, 100_000))
);
conformance_suite!(
    unequal_limits,
    Setup::new(Tcp).set_side(1, "eager_limit", "0").set_side(1, "frag_size", "256")
);
