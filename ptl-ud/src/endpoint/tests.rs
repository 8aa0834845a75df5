//! The module on a simulated medium: loopback, with seeded faults.

use rankwire_connect::{PortRange, Selection, decode_addresses};
use rankwire_ptl::conformance::{Frame, Rig, Setup};
use rankwire_ptl::{Component, Parameter, Resource, conformance_suite};

use super::*;
use crate::Udp;
use crate::medium::{IpPath, Parts};
use crate::udp::UdpSockets;

type Route = <UdpSockets as Medium>::Route;

/// `udp`, with the share of datagrams that meets each fault.
#[derive(Clone, Copy)]
struct Faults {
    loss: f32,
    /// Also the share that is refused, repeated, or held back until after the next.
    mischief: f32,
    /// If links are tried, the longest datagram that rank 0 gets through. It is told by its `mtu` of 4096.
    trial: Option<usize>,
}

impl Component for Faults {
    fn name(&self) -> &'static str {
        Udp.name()
    }

    fn about(&self) -> &'static str {
        Udp.about()
    }

    fn parameters(&self) -> &'static [Parameter] {
        Udp.parameters()
    }

    fn query(&self, values: &Values) -> Result<Vec<Resource>, Error> {
        Udp.query(values)
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        let host = Host::survey(&Selection::of(values), PortRange::of(values), site)?;
        let socket = UdpSockets::open(&host, values)?;
        let medium = Faulty { socket, faults: *self, rng: fastrand::Rng::with_seed(1), late: None, lost: 0 };
        Ok(vec![Box::new(Endpoint::open(Profile::new("udp", "faulty", 1), medium, host, values, site)?)])
    }
}

struct Faulty {
    socket: UdpSockets,
    faults: Faults,
    rng: fastrand::Rng,
    late: Option<(Route, Vec<u8>)>,
    lost: u64,
}

impl Medium for Faulty {
    type Route = Route;

    fn limits(&self) -> Limits {
        self.socket.limits()
    }

    fn address(&self) -> Vec<u8> {
        self.socket.address()
    }

    fn reaches(&self, address: &[u8]) -> Result<(), Error> {
        self.socket.reaches(address)
    }

    fn follows_link_policy(&self) -> bool {
        true
    }

    fn route(&mut self, address: &[u8], path: IpPath) -> Result<(Self::Route, u32), Error> {
        self.socket.route(address, path)
    }

    fn transmit(&mut self, route: &Self::Route, datagrams: &[Parts]) -> usize {
        let longest = self.faults.trial.filter(|_| self.limits().mtu == 4096).unwrap_or(usize::MAX);
        for (index, parts) in datagrams.iter().enumerate() {
            let [refused, repeated, late] = [(); 3].map(|()| self.rng.f32() < self.faults.mischief);
            if refused {
                return index;
            } else if self.rng.f32() < self.faults.loss || parts.concat().len() > longest {
                self.lost += 1;
            } else if late && self.late.is_none() {
                self.late = Some((route.clone(), parts.concat()));
            } else {
                self.socket.transmit(route, &[*parts; 2][..1 + usize::from(repeated)]);
                if let Some((route, datagram)) = self.late.take() {
                    self.socket.transmit(&route, &[[&datagram, &[], &[]]]);
                }
            }
        }
        datagrams.len()
    }

    fn poll(&mut self, ready: bool, report: impl FnMut(Completion)) -> Result<bool, Error> {
        self.socket.poll(ready, report)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.socket.descriptors()
    }

    fn arm(&mut self) -> bool {
        self.socket.arm()
    }

    fn needs_trial(&self) -> bool {
        self.faults.trial.is_some()
    }

    fn advice(&self) -> String {
        self.socket.advice()
    }

    fn counters(&self) -> Vec<Counter> {
        vec![Counter::new("lost", self.lost)]
    }
}

const BLACK_HOLE: Faults = Faults { loss: 1.0, mischief: 0.0, trial: None };

fn stormy(loss: f32) -> Setup {
    let setup = Setup::new(Faults { loss, mischief: 0.05, trial: Some(usize::MAX) })
        .set("frag_size", "64KiB")
        .set("window", "256KiB");
    setup.set_side(0, "mtu", "4096").set_side(1, "mtu", "9000")
}

conformance_suite!(lossy, stormy(0.1));
conformance_suite!(lossy_and_encrypted, stormy(0.05).with_links(|_, _| {}));

#[test]
fn a_third_of_the_datagrams_may_be_lost() {
    let mut rig = Rig::pair(&stormy(0.3));
    let frames: Vec<_> = (0..200).map(|number| Frame::numbered(number, number * 40)).collect();
    for frame in &frames {
        rig.send(1, 0, frame, false);
    }
    rig.expect(1, 0, &frames);
    assert!(rig[1].counter("lost") > 30 && rig[1].counter("retransmissions") > 30);
    assert_eq!(rig[1].module().describe(PeerId(0)).unwrap(), "datagrams of up to 4096 bytes");
}

#[test]
fn the_last_frames_of_an_end_that_leaves_arrive_though_every_datagram_is_lost() {
    let mut rig = Rig::pair(&Setup::new(BLACK_HOLE));
    let frames = [0, 8, 70_000].map(|len| Frame::numbered(len, len));
    for frame in &frames {
        rig.send(0, 1, frame, false);
    }
    rig[0].close();
    rig.until("the link fails", |rig| !rig[1].sink.failures.is_empty());
    rig.expect(0, 1, &frames);
}

#[test]
fn a_silent_peer_is_waited_for_until_it_runs_and_still_hears_nothing() {
    let mut rig = Rig::pair(&Setup::new(BLACK_HOLE).set("retries", "1").set("peer_timeout", "2s"));
    rig.send(0, 1, &Frame::numbered(0, 8), false);
    // Twelve time-outs take longer than `peer_timeout`.
    rig[0].until("it has tried again and again", |node| {
        node.counter("timeouts") >= 12 || !node.sink.failures.is_empty()
    });
    assert_eq!(rig[0].sink.failures, []);
    rig.until("the link fails", |rig| !rig[0].sink.failures.is_empty());
    let cause = rig[0].sink.failures[0].1.to_string();
    assert!(cause.contains("it runs, but") && cause.contains("firewall"), "{cause}");
}

#[test]
fn a_link_that_loses_all_or_only_full_datagrams_one_way_fails_its_trial() {
    for (longest, dialler) in [(0, 0), (1024, 1)] {
        let faults = Faults { loss: 0.0, mischief: 0.0, trial: Some(longest) };
        let mut rig = Rig::new(&Setup::new(faults).set("retries", "1").set_side(0, "mtu", "4096"), 2);
        rig[dialler].connect(1 - dialler);
        rig.until("the dial fails", |rig| !rig[dialler].sink.failures.is_empty());
        assert!(rig.nodes.iter().all(|node| node.sink.ups.is_empty()));
    }
}

#[test]
fn a_peer_that_dies_before_it_answers_is_not_taken_for_a_firewall() {
    let mut rig = Rig::pair(&Setup::new(Udp));
    rig.send(0, 1, &Frame::numbered(0, 8), false);
    rig[1].close();
    rig.until("the link fails", |rig| !rig[0].sink.failures.is_empty());
    assert_eq!(rig[0].sink.failures[0].1.to_string(), "it closed the link");
}

#[test]
fn datagrams_and_connections_from_outside_the_job_change_nothing() {
    let mut rig = Rig::pair(&Setup::new(Udp));
    let address: Address = postcard::from_bytes(&rig[0].module().address()).unwrap();
    let outsider = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let [datagrams, lifelines] =
        [address.medium, address.lifelines].map(|it| decode_addresses(&it).next().unwrap());
    for len in 0..100 {
        outsider.send_to(&[2; 100][..len], datagrams).unwrap();
    }
    let dial = |len| {
        let mut stream = std::net::TcpStream::connect(lifelines).unwrap();
        std::io::Write::write_all(&mut stream, &[7; 100][..len]).unwrap();
        stream
    };
    let _silent_or_babbling: Vec<_> = (0..100).map(dial).collect();
    rig.until("all are dropped", |rig| rig[0].counter("datagrams_foreign") == 100);
    rig.exchange(0, 1);
    rig[1].disconnect(0);
    rig.until("the link fails", |rig| !rig[0].sink.is_up(PeerId(1)));
    rig.link(1, 0);
    rig.exchange(0, 1);
}
