//! Hosts and processes that lack IPv4 or IPv6.

use rankwire::Endpoint;
use rankwire_tests::{Cluster, rank_program};

use crate::traffic;

/// Makes `socket(AF_INET6, ..)` fail in this thread and those that it starts, as a service manager can.
fn deny_ipv6() {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, offset as u32);
    let mut filter = [
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        step(libc::BPF_JMP | libc::BPF_JEQ, 3, libc::SYS_socket as u32),
        load(std::mem::offset_of!(libc::seccomp_data, args)),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::AF_INET6 as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EAFNOSUPPORT as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program is valid during the call.
    let outcome = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
    assert_eq!(outcome, 0);
    assert_eq!(std::net::UdpSocket::bind("[::1]:0").unwrap_err().raw_os_error(), Some(libc::EAFNOSUPPORT));
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn hosts_with_only_ipv6_work() {
    let cluster = Cluster::unconnected(2);
    cluster.add_network("eth0", |host| format!("fd00::{}/64", host + 1));
    (0..2).for_each(|host| drop(cluster.sh(host, "ip address del 127.0.0.1/8 dev lo")));
    for transport in ["tcp", "udp"] {
        for hosts in ["h0:2,h1:2", "h0:2"] {
            traffic(&cluster, &format!("--host {hosts} --ptl {transport}"), "all").succeeds();
        }
    }
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_rank_that_may_not_use_its_hosts_ipv6_takes_ipv4() {
    let program = rank_program(|| {
        if std::env::var("DENIED").unwrap().contains(&std::env::var("RANKWIRE_RANK").unwrap()) {
            deny_ipv6();
        }
        let world = rankwire::init().unwrap();
        let (other, mut theirs) = (1 - world.rank(), 0);
        world.send_recv(other, 0, &world.rank(), other, 0, &mut theirs).unwrap();
        assert_eq!(theirs, other);

        let endpoint = |address: &str| Endpoint::new(address).secret("sixteen letters!");
        let listener = world.listen(endpoint("tcp:[::]:0")).unwrap();
        let (_, port) = listener.address().rsplit_once(':').unwrap();
        let server = world.connect(endpoint(&format!("tcp:127.0.0.1:{port}"))).unwrap();
        drop((listener.accept().unwrap(), server));
        world.finalize().unwrap();
    });
    let cluster = Cluster::unconnected(2);
    cluster.add_network("eth0", |host| format!("fd00::{}/64", host + 1));
    cluster.add_network("eth1", |host| format!("10.1.0.{}/24", host + 1));
    for transport in ["tcp", "udp"] {
        for denied in ["01", "0", "1"] {
            let job = cluster.rankwire(&format!("run --host h0,h1 --ptl {transport} -x DENIED={denied}"));
            job.args(&program).succeeds();
        }
    }
}
