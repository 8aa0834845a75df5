//! The conformance suite on each software provider.

use rankwire_ptl::conformance::{Rig, Setup};
use rankwire_ptl::{Access, PeerId, conformance_suite};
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

#[test]
#[ignore = "needs a Soft-RoCE device, and FI_UNIVERSE_SIZE=2"]
fn verbs_refuses_other_jobs_past_the_room_in_its_queues() {
    let mut rig = Rig::new(&on_soft_roce("verbs;ofi_rxm", "rdm", "rxe0"), 5);
    (1..4).for_each(|rank| rig[0].edit_peer(rank, |peer| peer.same_job = false));
    (1..3).for_each(|rank| rig.link(rank, 0));
    let third = rig[0].peer(3);
    let refusal = rig[0].module().reaches(&third).unwrap_err().to_string();
    assert!(refusal.contains("room for 2 peers; raise FI_UNIVERSE_SIZE"), "{refusal}");
    rig[3].connect(0);
    rig.until("the third is refused", |rig| !rig[3].sink.failures.is_empty());
    rig.link(4, 0);
    [1, 2, 4].into_iter().for_each(|rank| rig.exchange(0, rank));
}

/// Rewriting a function crashes the threads that are in it.
#[test]
#[ignore = "needs a Soft-RoCE device"]
fn verbs_leaves_the_code_of_the_c_library_alone() {
    let _rig = Rig::pair(&on_soft_roce("verbs", "msg", "rxe0"));
    let munmap = libc::munmap as *const libc::c_void;
    // SAFETY: the function's code is readable, and `dladdr` fills the structure with a C string.
    let (code, path, offset) = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        assert_ne!(libc::dladdr(munmap, &mut info), 0);
        let path = std::ffi::CStr::from_ptr(info.dli_fname).to_str().unwrap();
        (munmap.cast::<[u8; 16]>().read_volatile(), path, munmap.addr() - info.dli_fbase.addr())
    };
    assert_eq!(code, std::fs::read(path).unwrap()[offset..][..16], "munmap differs from that in {path}");
}

#[test]
#[ignore = "needs a Soft-RoCE device"]
fn verbs_registers_a_buffer_once_and_again_when_its_pages_have_changed() {
    const LEN: usize = 1 << 20;
    let mut rig = Rig::pair(&on_soft_roce("verbs", "msg", "rxe0"));
    let mut key_of = |start: *mut libc::c_void| {
        let (domain, mut key) = (rig[0].module().domain().unwrap(), Vec::new());
        // SAFETY: the mapping outlives the region.
        let region = unsafe { domain.register(start.cast(), LEN, Access::Read) }.unwrap();
        domain.pack_key(region, PeerId(1), &mut key);
        domain.deregister(region);
        key
    };
    let (access, private) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the second mapping replaces only the first.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), LEN, access, private | libc::MAP_POPULATE, -1, 0);
        let first = key_of(start);
        assert_eq!(key_of(start), first);
        assert_eq!(
            libc::mmap(start, LEN, access, private | libc::MAP_POPULATE | libc::MAP_FIXED, -1, 0),
            start
        );
        assert_ne!(key_of(start), first);
    }
}
