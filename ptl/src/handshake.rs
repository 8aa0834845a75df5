//! The challenge that both ends of a link answer before any frame is believed.
//!
//! 1. The dialler sends a [`Hello`].
//! 2. The acceptor finds the peer by [`Hello::from`], and sends its own hello and its proof.
//! 3. The dialler verifies that proof and sends its own, which the acceptor verifies.
//!
//! A proof is a keyed hash of both hellos, so it binds the wire version, both identities and two
//! fresh nonces.

use crate::{Error, Identity, Peer, Secret, WIRE_VERSION};

const MAGIC: &[u8; 8] = b"rankwire";
const VERSION_AT: usize = 8;
const FROM_AT: usize = 12;
const TO_AT: usize = 24;
const NONCE_AT: usize = 36;

/// The length of a hello.
pub const HELLO_LEN: usize = 52;
/// The length of a proof.
pub const PROOF_LEN: usize = 32;

/// The first thing that each end says. Its length and first twelve bytes hold in every version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello([u8; HELLO_LEN]);

impl Hello {
    /// Our hello to `peer`, with a fresh nonce.
    pub fn new(peer: &Peer) -> Result<Self, Error> {
        let mut hello = Self::anonymous();
        for (at, identity) in [(FROM_AT, peer.local), (TO_AT, peer.identity)] {
            hello.0[at..at + 8].copy_from_slice(&identity.job.to_le_bytes());
            hello.0[at + 8..at + 12].copy_from_slice(&identity.rank.to_le_bytes());
        }
        getrandom::fill(&mut hello.0[NONCE_AT..])
            .map_err(|cause| Error::during("cannot make a nonce", cause))?;
        Ok(hello)
    }

    /// A hello that names nobody. It tells a dialler that is refused which version we speak.
    pub fn anonymous() -> Self {
        let mut bytes = [0; HELLO_LEN];
        bytes[..VERSION_AT].copy_from_slice(MAGIC);
        bytes[VERSION_AT..FROM_AT].copy_from_slice(&WIRE_VERSION.to_le_bytes());
        Self(bytes)
    }

    /// Reads the other end's hello.
    pub fn parse(bytes: &[u8; HELLO_LEN]) -> Result<Self, Error> {
        let hello = Self(*bytes);
        if !bytes.starts_with(MAGIC) {
            return Err(Error::new("the other end is not rankwire"));
        }
        check_version(u32::from_le_bytes(hello.field(VERSION_AT)))?;
        Ok(hello)
    }

    /// Who the speaker claims to be.
    pub fn from(&self) -> Identity {
        self.identity(FROM_AT)
    }

    /// Whom it means to reach.
    pub fn to(&self) -> Identity {
        self.identity(TO_AT)
    }

    /// The bytes to send.
    pub fn as_bytes(&self) -> &[u8; HELLO_LEN] {
        &self.0
    }

    fn identity(&self, at: usize) -> Identity {
        Identity { job: u64::from_le_bytes(self.field(at)), rank: u32::from_le_bytes(self.field(at + 8)) }
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|i| self.0[at + i])
    }
}

/// Refuses a peer that speaks another version of the wire protocol.
pub fn check_version(theirs: u32) -> Result<(), Error> {
    if theirs == WIRE_VERSION {
        return Ok(());
    }
    Err(Error::new(format!(
        "the other end speaks wire version {theirs} and this one {WIRE_VERSION}; \
         use the same release of rankwire on both"
    )))
}

/// Which end of the link we are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The end that spoke first.
    Dialler,
    /// The end that answered.
    Acceptor,
}

/// Both hellos of one link, from which the proofs follow.
#[derive(Clone, Debug)]
pub struct Challenge {
    role: Role,
    secret: Secret,
    hellos: [Hello; 2],
}

impl Challenge {
    /// Checks that `theirs` comes from `peer` and is meant for us.
    pub fn new(peer: &Peer, role: Role, ours: &Hello, theirs: &Hello) -> Result<Self, Error> {
        if theirs.from() != peer.identity || theirs.to() != peer.local {
            return Err(Error::new("another rank or job answered"));
        }
        let hellos = match role {
            Role::Dialler => [ours.clone(), theirs.clone()],
            Role::Acceptor => [theirs.clone(), ours.clone()],
        };
        Ok(Self { role, secret: peer.secret.clone(), hellos })
    }

    /// Our proof.
    pub fn proof(&self) -> [u8; PROOF_LEN] {
        self.proof_of(&[])
    }

    /// Our proof, which also vouches for `terms`.
    pub fn proof_of(&self, terms: &[u8]) -> [u8; PROOF_LEN] {
        self.hash(self.role as u8, terms).into()
    }

    /// Checks the other end's proof, in constant time.
    pub fn verify(&self, proof: &[u8; PROOF_LEN]) -> Result<(), Error> {
        self.verify_terms(proof, &[])
    }

    /// The same, for a proof that vouches for `terms`.
    pub fn verify_terms(&self, proof: &[u8; PROOF_LEN], terms: &[u8]) -> Result<(), Error> {
        if self.hash(self.role as u8 ^ 1, terms) == *proof {
            Ok(())
        } else {
            Err(Error::new("the other end does not have the same secret"))
        }
    }

    /// A key that both ends derive, for this link alone.
    pub fn session_key(&self) -> [u8; 32] {
        self.key_for("")
    }

    /// Another such key for each `purpose`. None tells anything of the others.
    pub fn key_for(&self, purpose: &str) -> [u8; 32] {
        self.hash(2, purpose.as_bytes()).into()
    }

    fn hash(&self, kind: u8, rest: &[u8]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new_keyed(&self.secret.0);
        hasher.update(&[kind]).update(&self.hellos[0].0).update(&self.hellos[1].0).update(rest).finalize()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PeerId;

    fn seen_from(local: u32, remote: u32, secret: u8) -> Peer {
        let identity = |rank| Identity { job: 9, rank };
        Peer::new(PeerId(remote), identity(remote), identity(local), Secret([secret; 32]))
    }

    fn meet(dialled: &Peer, accepted: &Peer) -> Result<(Challenge, Challenge), Error> {
        let (first, second) = (Hello::new(dialled)?, Hello::new(accepted)?);
        Ok((
            Challenge::new(dialled, Role::Dialler, &first, &Hello::parse(second.as_bytes())?)?,
            Challenge::new(accepted, Role::Acceptor, &second, &Hello::parse(first.as_bytes())?)?,
        ))
    }

    #[test]
    fn a_proof_holds_only_for_its_own_link_and_direction() {
        let (dialler, acceptor) = meet(&seen_from(0, 1, 1), &seen_from(1, 0, 1)).unwrap();
        dialler.verify(&acceptor.proof()).unwrap();
        acceptor.verify(&dialler.proof()).unwrap();
        assert_eq!(dialler.session_key(), acceptor.session_key());
        assert!(dialler.verify(&dialler.proof()).is_err());
        let (_, later) = meet(&seen_from(0, 1, 1), &seen_from(1, 0, 1)).unwrap();
        assert!(later.verify(&dialler.proof()).is_err());
    }

    #[test]
    fn another_secret_rank_or_version_is_refused() {
        let (dialler, acceptor) = meet(&seen_from(0, 1, 1), &seen_from(1, 0, 2)).unwrap();
        assert!(dialler.verify(&acceptor.proof()).is_err());
        assert!(meet(&seen_from(0, 1, 1), &seen_from(2, 0, 1)).is_err());
        let mut bytes = *Hello::anonymous().as_bytes();
        bytes[VERSION_AT] = 77;
        assert!(Hello::parse(&bytes).unwrap_err().to_string().contains("wire version 77"));
    }
}
