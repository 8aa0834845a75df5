//! The other end of a handshake. It knows the secret, so that inputs get past the proofs.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rankwire_connect::{
    Connector, Host, Options, PORT_RANGE, PortRange, Records, Selection, decode_addresses,
};
use rankwire_ptl::handshake::{Challenge, Hello, Role};
use rankwire_ptl::{Directory, Error, Identity, Peer, PeerId, Secret, Site, Values};

use crate::Input;

/// The directory of a job in which the rank under test has this number.
pub struct Pair(pub u32);

impl Pair {
    fn view_of(&self, rank: u32) -> Arc<Peer> {
        let identity = |rank| Identity { job: 1, rank };
        Arc::new(Peer::new(PeerId(rank), identity(rank), identity(self.0), Secret([7; 32])))
    }

    /// The other rank of the first two.
    pub fn other(&self) -> Arc<Peer> {
        self.view_of(self.0 ^ 1)
    }

    /// A host with loopback alone.
    pub fn host(&self) -> Host {
        let selection =
            Selection { component: "any", parameter: "", include: "", exclude: "", limit: 1, joined: true };
        Host::survey(&selection, PortRange::of(&Values::new("any", &[PORT_RANGE])), &self.site()).unwrap()
    }

    /// The rank's connector, and the other rank, which has dialled it on loopback.
    pub fn dialled(&self) -> (Connector, Counterpart<TcpStream>) {
        let options = Options::new(&self.site(), Duration::from_secs(30), Duration::from_secs(30));
        let options = options.following(Default::default());
        let (connector, address) = Connector::listen(&self.host(), 0, options).unwrap();
        let stream = TcpStream::connect(decode_addresses(&address).next().unwrap()).unwrap();
        // Its reset leaves no port waiting.
        socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
        stream.set_nonblocking(true).and(stream.set_nodelay(true)).unwrap();
        (connector, Counterpart::new(stream, Role::Dialler, self.0))
    }

    fn site(&self) -> Site {
        Site::new(Arc::new(Self(self.0)), 2)
    }
}

impl Directory for Pair {
    fn peer(&self, id: PeerId) -> Result<Arc<Peer>, Error> {
        Ok(self.view_of(id.0))
    }

    fn identify(&self, identity: Identity) -> Option<Arc<Peer>> {
        Some(self.other()).filter(|peer| peer.identity == identity)
    }
}

pub struct Counterpart<S> {
    stream: S,
    role: Role,
    tested: Arc<Peer>,
    hello: Hello,
    heard: Vec<u8>,
    /// What it says of itself under its proof.
    pub terms: [u8; 21],
    /// Whether it has sent a true proof.
    pub proved: bool,
}

impl<S: Read + Write> Counterpart<S> {
    /// `stream` does not block, and leads to the rank `tested`.
    pub fn new(stream: S, role: Role, tested: u32) -> Self {
        let tested = Pair(tested ^ 1).other();
        Self {
            stream,
            role,
            hello: Hello::new(&tested).unwrap(),
            tested,
            heard: Vec::new(),
            terms: [0; 21],
            proved: false,
        }
    }

    /// Says a true hello, a true proof, a record or any bytes. Returns whether the input had another step.
    pub fn speak(&mut self, input: &mut Input) -> bool {
        let bytes = match input.step(4) {
            None => return false,
            Some(0) => self.hello.as_bytes().to_vec(),
            Some(1) => self.proof(input.flag()).unwrap_or_default(),
            Some(2) => Records::default().wrap(input.chunk()),
            Some(_) => input.chunk().to_vec(),
        };
        let _ = self.stream.write(&bytes);
        true
    }

    fn proof(&mut self, offers: bool) -> Option<Vec<u8>> {
        let _ = self.stream.read_to_end(&mut self.heard);
        let theirs = Hello::parse(self.heard.first_chunk()?).ok()?;
        let challenge = Challenge::new(&self.tested, self.role, &self.hello, &theirs).ok()?;
        self.proved = true;
        let offer = if offers { Records::default().wrap(&[1, 0]) } else { Vec::new() };
        Some([&challenge.proof_of(&self.terms)[..], &self.terms, &offer].concat())
    }
}
