//! The module: one domain of one provider, with its links.

mod connect;
mod frames;
mod lanes;
mod link;
mod pace;
mod port;
mod progress;
mod rma;
mod side;
mod transfers;
mod trial;
mod window;

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use rankwire_connect::{Connector, Host, Options, Plan, PortRange, Selection, decode_addresses};
use rankwire_ptl::{
    Arm, Counter, Error, Header, MemoryDomain, Module, Peer, PeerId, PeerMap, Profile, Sent, Sink, Site,
    Turn, Values,
};
use serde::{Deserialize, Serialize};

use self::lanes::Lanes;
use self::link::Link;
use self::pace::Pace;
use self::port::Port;
use self::transfers::{Report, Rma};
use crate::constants::{MAX_MESSAGE, MAX_PAYLOAD, NAME};
use crate::ofi::{Domain, Endpoint, Listener, Tenancy, library};
use crate::provider::Provider;

/// What a module publishes. The name of its endpoint travels on the side channel.
#[derive(Serialize, Deserialize)]
struct Address {
    side: Vec<u8>,
    provider: String,
    connected: bool,
}

impl Address {
    fn is_local(&self) -> bool {
        decode_addresses(&self.side).all(|address| address.ip().is_loopback())
    }

    fn kind(&self) -> String {
        format!("{} with {} endpoints", self.provider, if self.connected { "msg" } else { "rdm" })
    }
}

/// Sizes that follow from the settings and the provider's limits.
struct Limits {
    /// The sends and pieces in flight, beyond the one that every link may have.
    sends: usize,
    /// The receives posted to each endpoint.
    receives: usize,
    /// With this many links, peers of other jobs are refused.
    links: Option<usize>,
    timeout: Duration,
}

#[derive(Default)]
struct Counts {
    frames_sent: u64,
    frames_injected: u64,
    frames_backlogged: u64,
    frames_received: u64,
    frames_reordered: u64,
    strays: u64,
    error_completions: u64,
    rma_bytes: u64,
}

/// The order of the fields is the order of closing: endpoints, then memory, then the domain.
pub struct Transport {
    links: PeerMap<Link>,
    port: Port,
    rma: Rma,
    lanes: Lanes,
    domain: Domain,
    _tenancy: Option<Tenancy>,
    connector: Connector,
    host: Host,
    site: Site,
    profile: Profile,
    address: Address,
    limits: Limits,
    /// The links that may have work.
    active: Vec<PeerId>,
    /// The lanes that all links' sends and pieces hold.
    sending: usize,
    /// Receive lanes that are to be posted. That waits for the next turn, so that a reply leaves first.
    unposted: Vec<usize>,
    /// Where a message is put together for injection, which takes this many bytes.
    scratch: Box<[u8]>,
    reports: VecDeque<Report>,
    pace: Pace,
    counts: Counts,
}

impl Transport {
    pub fn open(provider: Provider, values: &Values, site: &Site) -> Result<Self, Error> {
        let host = side_host(&provider, values, site)?;
        let Provider { info, name, domain, hardware } = provider;
        let (connected, peers, lanes) = (info.is_connected(), site.job_size as usize, values.number("lanes"));
        let limits = Limits {
            sends: lanes.min(info.tx().size).max(1),
            receives: (lanes / 4).min(info.rx().size).max(1),
            // Its completion queue holds the receives of twice as many, and an overflow ends all links.
            links: (name == "verbs;ofi_rxm").then_some(library::get()?.universe),
            timeout: values.duration("timeout").max(Duration::from_secs(1)),
        };
        let (connector, side) =
            Connector::listen(&host, 0, Options::new(site, limits.timeout, limits.timeout))?;
        let mut profile = Profile::new(NAME, format!("{name} on {domain}"), if hardware { 80 } else { 10 });
        (profile.eager_limit, profile.frag_size) = (values.number("eager_limit"), MAX_PAYLOAD);
        if name == "shm" && !values.is_set("eager_limit") {
            // Above its inject size the provider has a rendezvous of its own, and our two copies would be extra.
            profile.eager_limit = info.tx().inject_size.min(MAX_PAYLOAD);
        }
        let scratch = vec![0; info.tx().inject_size.min(MAX_MESSAGE)].into();
        let threshold =
            if values.is_set("rma_threshold") { values.number("rma_threshold") } else { profile.eager_limit };
        let rma = Rma::new(&info, values.flag("rma").then_some(threshold));
        let completions = limits.sends + peers + limits.receives * if connected { peers } else { 1 };
        let domain = Domain::open(info, peers, completions.clamp(1024, 16384))?;
        let port = if connected {
            Port::Listener(Listener::open(&domain)?)
        } else {
            Port::Shared(Endpoint::open(&domain, &domain.info)?)
        };
        let mut transport = Self {
            _tenancy: port.shared().filter(|_| name == "shm").map(|endpoint| Tenancy::new(endpoint, &domain)),
            address: Address { side, provider: name, connected },
            links: PeerMap::default(),
            port,
            rma,
            lanes: Lanes::default(),
            domain,
            connector,
            host,
            site: site.clone(),
            profile,
            limits,
            active: Vec::new(),
            sending: 0,
            unposted: Vec::new(),
            scratch,
            reports: VecDeque::new(),
            pace: Pace::default(),
            counts: Counts::default(),
        };
        if !connected {
            transport.stock(None)?;
        }
        Ok(transport)
    }

    /// The provider's queues are sized for the job, so peers of other jobs get what room is left.
    fn check_room(&self, peer: &Peer) -> Result<(), Error> {
        let Some(most) = self.limits.links.filter(|_| !peer.same_job) else { return Ok(()) };
        if self.links.iter().filter(|(id, _)| *id != peer.id).count() < most {
            return Ok(());
        }
        let cause = Error::new(format!("the provider has room for {most} peers; raise FI_UNIVERSE_SIZE"));
        self.site.mention_fallback(&self.profile, &cause);
        Err(cause)
    }

    /// Where to dial `peer`.
    fn locate(&self, peer: &Peer) -> Result<Plan, Error> {
        self.port.check().map_err(Error::clone)?;
        self.check_room(peer)?;
        let theirs = peer.addresses_of(NAME).next().ok_or_else(|| Error::new("it has no fabric module"))?;
        let theirs: Address =
            postcard::from_bytes(theirs).map_err(|_| Error::new("its fabric address is malformed"))?;
        let (ours, kind) = (self.address.kind(), theirs.kind());
        if kind != ours {
            return Err(Error::new(format!(
                "it uses {kind:?} and this rank {ours:?}; set fabric.provider and fabric.endpoint alike on both"
            )));
        }
        if !peer.same_host && [&theirs, &self.address].into_iter().any(Address::is_local) {
            return Err(Error::new(format!(
                "{} does not reach from one host to the other; choose another fabric.provider or fabric.domain",
                self.profile.resource
            )));
        }
        self.host.plan(0, [&theirs.side[..]], peer.same_host)
    }
}

/// Where side channels listen: on the domain's interface if it has one, and otherwise on all. It is loopback alone
/// if the provider reaches no further.
fn side_host(provider: &Provider, values: &Values, site: &Site) -> Result<Host, Error> {
    let mut site = site.clone();
    site.one_host |= provider.is_local();
    let include = match (values.text("interface"), provider.info.ip()) {
        _ if site.one_host => String::new(),
        ("", Some(ip)) if ip.is_ipv4() && !ip.is_unspecified() => ip.to_string(),
        (name, _) => name.to_owned(),
    };
    let selection = Selection {
        component: NAME,
        parameter: "interface",
        include: &include,
        exclude: "",
        limit: usize::MAX,
        joined: true,
    };
    Host::survey(&selection, PortRange::of(values), &site)
}

// SAFETY: frames are copied, so the only loans are those of transfers, for which see `rma`.
unsafe impl Module for Transport {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn address(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.address).expect("an address can be encoded")
    }

    fn reaches(&self, peer: &Peer) -> Result<(), Error> {
        self.locate(peer).map(drop)
    }

    fn connect(&mut self, peer: &Arc<Peer>) {
        match self.links.get_mut(peer.id) {
            Some(link) => link.wanted = true,
            None => self.connector.connect(peer, self.locate(peer)),
        }
    }

    fn disconnect(&mut self, peer: PeerId) {
        self.connector.disconnect(peer);
        self.remove(peer, &Error::new("the link was closed"));
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8], _hold: bool) -> Sent {
        self.send_frame(peer, header, payload)
    }

    fn poll(&mut self, sink: &mut dyn Sink, ready: bool) -> Turn {
        self.turn(sink, ready)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.connector.reactor.descriptor()
    }

    fn arm(&mut self) -> Arm {
        self.prepare_sleep()
    }

    fn disarm(&mut self) {
        self.end_sleep();
    }

    fn domain(&mut self) -> Option<&mut dyn MemoryDomain> {
        if self.rma.is_enabled() { Some(self) } else { None }
    }

    fn describe(&self, peer: PeerId) -> Option<String> {
        let endpoint = if self.address.connected { "msg" } else { "rdm" };
        self.links.get(peer).map(|_| format!("{endpoint}, {}", self.rma.describe()))
    }

    fn counters(&self) -> Vec<Counter> {
        let counts = &self.counts;
        let figures = [
            ("frames_sent", counts.frames_sent),
            ("frames_injected", counts.frames_injected),
            ("frames_backlogged", counts.frames_backlogged),
            ("frames_received", counts.frames_received),
            ("frames_reordered", counts.frames_reordered),
            ("stray_messages", counts.strays),
            ("error_completions", counts.error_completions),
            ("rma_bytes", counts.rma_bytes),
        ];
        let counters = figures.into_iter().map(|(name, value)| Counter::new(name, value));
        counters.chain([Counter::level("lanes_allocated", self.lanes.count() as u64)]).collect()
    }
}
