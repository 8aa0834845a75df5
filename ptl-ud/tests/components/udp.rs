//! `udp` on loopback.

use rankwire_ptl::conformance::{Rig, Setup, deny_calls};
use rankwire_ptl::conformance_suite;
use rankwire_ptl_ud::Udp;

use crate::{open, stamps_each_frame};

conformance_suite!(loopback, Setup::new(Udp));
conformance_suite!(
    small_buffers,
    Setup::new(Udp).set("mtu", "1472").set("rcvbuf", "32KiB").set("sndbuf", "4KiB")
);

#[test]
fn it_opens_only_when_named() {
    assert_eq!(open(&Udp, false, &[]), Ok(Vec::new()));
    assert_eq!(open(&Udp, true, &[]), Ok(vec!["lo".to_owned()]));
}

#[test]
fn an_interface_that_is_not_there_is_named_in_the_error() {
    let error = open(&Udp, true, &[("if_include", "nowhere0")]).unwrap_err();
    assert!(error.contains("udp.if_include=nowhere0") && error.contains("lo ("), "{error}");
}

#[test]
fn frames_are_stamped_only_on_request() {
    stamps_each_frame(Setup::new(Udp));
    let mut rig = Rig::pair(&Setup::new(Udp));
    rig.exchange(0, 1);
    assert_eq!(rig[0].module().take_timestamps(), []);
}

#[test]
fn a_dead_peer_or_a_lack_of_descriptors_is_not_blamed_on_an_interface() {
    let failure = |rig: &mut Rig| {
        rig[0].connect(1);
        rig.until("the dial fails", |rig| !rig[0].sink.failures.is_empty());
        rig[0].sink.failures.pop().unwrap().1.to_string()
    };
    let case = move || {
        let mut rig = Rig::new(&Setup::new(Udp), 2);
        rig[1].close();
        let dead = failure(&mut rig);
        deny_calls(&[libc::SYS_socket], libc::EMFILE);
        [dead, failure(&mut rig)]
    };
    let errors = std::thread::spawn(case).join().unwrap();
    for (error, cause) in errors.iter().zip(["the peer has ended", "ulimit -Hn"]) {
        assert!(error.contains(cause) && !error.contains("if_include"), "{error}");
    }
}
