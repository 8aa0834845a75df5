//! `ud` on the Soft-RoCE devices rxe0 and rxe1, as `.ci/rxe-guest` makes them.

use nix::sys::resource::{Resource, setrlimit};
use rankwire_ptl::conformance::{Frame, Rig, Setup};
use rankwire_ptl::{Component, Values, conformance_suite};
use rankwire_ptl_ud::Ud;

use crate::{open, stamps_each_frame};

fn two_devices() -> Setup {
    let setup = Setup::new(Ud).set("frag_size", "64KiB").set("window", "256KiB").set("rx_depth", "256");
    setup.set_side(0, "device", "rxe0").set_side(1, "device", "rxe1")
}

conformance_suite!(
    #[ignore = "needs two Soft-RoCE devices"]
    conformance,
    two_devices()
);

#[test]
#[ignore = "needs two Soft-RoCE devices"]
fn a_software_device_is_listed_but_used_only_when_named() {
    let found = Ud.query(&Values::new("ud", Ud.parameters())).unwrap();
    assert_eq!(found.iter().map(|port| &port.name).collect::<Vec<_>>(), ["rxe0:1", "rxe1:1"]);
    assert!(found[0].detail.starts_with("RoCE v2 over IPv4, MTU 4096, GID 1 (198.51.100.1)"), "{found:?}");
    assert_eq!((open(&Ud, false, &[]), rankwire_connect::adapter::active()), (Ok(Vec::new()), Vec::new()));
    assert_eq!(open(&Ud, true, &[]), Ok(vec!["rxe0:1".to_owned()]));
    assert_eq!(open(&Ud, false, &[("device", "rxe1")]), Ok(vec!["rxe1:1".to_owned()]));
}

#[test]
#[ignore = "needs two Soft-RoCE devices"]
fn a_wrong_device_port_or_gid_is_named_with_the_choices() {
    for (setting, expected) in [
        (("device", "mlx5_9"), "no RDMA device named \"mlx5_9\"; set ud.device to one of rxe"),
        (("port", "2"), "rxe0:2: there is no such port; ud.port goes up to 1"),
        (("pkey", "0x8012"), "the port is not in the partition 0x8012"),
        (("gid_index", "77"), "no GID 77; set ud.gid_index to one of 0 (fe80::"),
    ] {
        let error = open(&Ud, true, &[setting]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    let mut rig = Rig::new(&two_devices().set_side(1, "gid_index", "0"), 2);
    let peer = rig[0].peer(1);
    let error = rig[0].module().reaches(&peer).unwrap_err().to_string();
    assert!(error.contains("uses RoCE v2 over IPv6 and ours RoCE v2 over IPv4"), "{error}");
}

#[test]
#[ignore = "needs two Soft-RoCE devices"]
fn stamps_come_from_software_on_an_extended_queue() {
    let mut rig = stamps_each_frame(two_devices().set("traffic_class", "104").set("service_level", "3"));
    assert_eq!(rig[0].counter("extended_queues"), 1);
    assert!(rig[1].counter("inline_sends") > 0);
}

#[test]
#[ignore = "needs two Soft-RoCE devices"]
fn registered_memory_is_kept_from_a_child_of_fork() {
    let _rig = Rig::pair(&two_devices());
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    // An adapter's own mappings are kept from it too, but are shared.
    let kept = |line: &str| line.starts_with("VmFlags:") && line.contains(" dc") && !line.contains(" sh");
    assert!(maps.lines().any(kept));
}

#[test]
#[ignore = "needs two Soft-RoCE devices on a link that loses and reorders"]
fn lost_and_reordered_packets_are_made_good() {
    let mut rig = Rig::pair(&two_devices().set("tx_depth", "16"));
    let frames: Vec<_> = (0..400).map(|number| Frame::numbered(number, number * 30)).collect();
    for frame in &frames {
        rig.send(0, 1, frame, false);
    }
    rig.expect(0, 1, &frames);
    assert!(rig[0].counter("retransmissions") > 10 && rig[1].counter("out_of_order") > 10);
}

#[test]
#[ignore = "needs two Soft-RoCE devices, and a process of its own without CAP_IPC_LOCK"]
fn a_low_memlock_limit_gives_smaller_pools_or_an_error() {
    let limit = |bytes| setrlimit(Resource::RLIMIT_MEMLOCK, bytes, bytes).unwrap();
    limit(2 << 20);
    let mut rig = Rig::pair(&two_devices().set("rx_depth", "1024"));
    assert_eq!([0, 1].map(|rank| rig[rank].counter("rx_depth")), [256, 128]);
    rig.exchange(0, 1);
    drop(rig);
    limit(64 << 10);
    let error = open(&Ud, true, &[]).unwrap_err();
    assert!(error.contains("need 129 KiB") && error.contains("allows 64 KiB"), "{error}");
}
