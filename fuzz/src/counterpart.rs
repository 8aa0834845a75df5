//! The other end of a handshake. It knows the secret, so that inputs get past the proofs.

use std::io::{Read, Write};
use std::sync::Arc;

use rankwire_ptl::handshake::{Challenge, Hello, Role};
use rankwire_ptl::{Directory, Error, Identity, Peer, PeerId, Secret};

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
    /// Whether it has sent a true proof.
    pub proved: bool,
}

impl<S: Read + Write> Counterpart<S> {
    /// `stream` does not block, and leads to the rank `tested`.
    pub fn new(stream: S, role: Role, tested: u32) -> Self {
        Self::towards(stream, role, Pair(tested ^ 1).other())
    }

    /// The same, towards a peer that is in no job.
    pub fn towards(stream: S, role: Role, tested: Arc<Peer>) -> Self {
        Self { stream, role, hello: Hello::new(&tested).unwrap(), tested, heard: Vec::new(), proved: false }
    }

    /// Says a true hello, a true proof or any bytes. Returns whether the input had another step.
    pub fn speak(&mut self, input: &mut Input) -> bool {
        let bytes = match input.step(3) {
            None => return false,
            Some(0) => self.hello.as_bytes().to_vec(),
            Some(1) => self.proof().unwrap_or_default(),
            Some(_) => input.chunk().to_vec(),
        };
        let _ = self.stream.write(&bytes);
        true
    }

    fn proof(&mut self) -> Option<Vec<u8>> {
        let _ = self.stream.read_to_end(&mut self.heard);
        let theirs = Hello::parse(self.heard.first_chunk()?).ok()?;
        let challenge = Challenge::new(&self.tested, self.role, &self.hello, &theirs).ok()?;
        self.proved = true;
        Some(challenge.proof().to_vec())
    }
}
