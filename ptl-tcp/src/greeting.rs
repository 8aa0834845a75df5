//! One connection, from its first byte until it is a link or is dropped.
//!
//! Both ends answer the challenge of [`rankwire_ptl::handshake`], and add their [`Terms`] to their
//! proof. Two modules may then have several connections, as both may dial, and at several addresses.
//! So the end with the higher identity *offers* them one at a time, and the other, the *arbiter*,
//! accepts the first.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use rankwire_ptl::{Error, Peer, Site};
use socket2::Socket;

use crate::config::Config;
use crate::socket;

const TERMS_LEN: usize = 4;
const SIGNATURE_LEN: usize = PROOF_LEN + TERMS_LEN;

/// The one-byte messages that follow the proofs, or an anonymous hello.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    Offer = 1,
    Accept = 2,
    /// This module has a link to another of the peer's modules.
    Taken = 3,
    Unknown = 4,
    OutOfDescriptors = 5,
}

/// What a module says of itself.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    /// Its place among the modules of its process.
    pub module: u16,
    /// How often it needs to hear from the other end's kernel.
    pub probe_seconds: u16,
}

/// What every greeting of a module needs.
pub(crate) struct Local {
    pub site: Site,
    pub config: Config,
    pub terms: Terms,
}

/// What a connection waits for.
pub(crate) enum Stage {
    /// We dialled: for the kernel to connect.
    Connecting(Hello),
    /// We dialled: for the acceptor's hello.
    Dialled(Hello),
    /// We dialled, and the acceptor knows us not: for its reason.
    Refused,
    /// We accepted: for the dialler's hello.
    Accepted,
    /// For the other end's proof.
    Proving(Challenge),
    /// We are the arbiter: for an offer.
    Proved,
    /// For our module to offer it, or as the arbiter to accept it.
    Candidate,
    /// For the arbiter's answer.
    Offered,
    /// For nothing: the arbiter has accepted it.
    Agreed,
}

/// Why a connection will not be a link.
pub(crate) enum Failure {
    /// The other end hung up, which a live peer does to a dialler that is slow or one of a flood.
    Dropped,
    /// Anything that another try would not mend.
    Final(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::WriteZero => Self::Dropped,
            _ => Self::Final(socket::plain(&error)),
        }
    }
}

pub(crate) struct Greeting {
    pub socket: Socket,
    pub remote: SocketAddr,
    pub role: Role,
    pub stage: Stage,
    /// Whom we dialled, or who the dialler claims to be.
    pub peer: Option<Arc<Peer>>,
    pub theirs: Terms,
    /// When to give up on a connect, or on a dialler that has proved nothing.
    pub deadline: Option<Instant>,
    input: [u8; HELLO_LEN],
    filled: usize,
}

impl Greeting {
    pub fn dialled(
        socket: Socket,
        remote: SocketAddr,
        peer: &Arc<Peer>,
        deadline: Instant,
    ) -> Result<Self, Error> {
        let stage = Stage::Connecting(Hello::new(peer)?);
        Ok(Self {
            role: Role::Dialler,
            stage,
            peer: Some(peer.clone()),
            ..Self::accepted(socket, remote, deadline)
        })
    }

    pub fn accepted(socket: Socket, remote: SocketAddr, deadline: Instant) -> Self {
        Self {
            socket,
            remote,
            role: Role::Acceptor,
            stage: Stage::Accepted,
            peer: None,
            theirs: Terms::default(),
            deadline: Some(deadline),
            input: [0; HELLO_LEN],
            filled: 0,
        }
    }

    /// Whether it is a caller that has proved nothing.
    pub fn is_stranger(&self) -> bool {
        self.role == Role::Acceptor && matches!(self.stage, Stage::Accepted | Stage::Proving(_))
    }

    pub fn is_arbiter(&self) -> bool {
        self.peer.as_ref().is_some_and(|peer| peer.local < peer.identity)
    }

    /// Goes on as far as the bytes that have arrived allow. It reads none beyond the handshake.
    pub fn advance(&mut self, local: &Local) -> Result<(), Failure> {
        while let Some(stage) = self.step(local)? {
            self.stage = stage;
        }
        Ok(())
    }

    pub fn say(&self, word: Word) -> Result<(), Failure> {
        Ok(self.write(&[&[word as u8]])?)
    }

    /// Tells a dialler why it is not served, and which version we speak.
    pub fn refuse(&self, reason: Word) {
        // The dialler may be gone, and is dropped either way.
        let _ = self.write(&[Hello::anonymous().as_bytes(), &[reason as u8]]);
    }

    fn step(&mut self, local: &Local) -> Result<Option<Stage>, Failure> {
        let wanted = match &self.stage {
            Stage::Connecting(hello) => return self.introduce(hello.clone(), local),
            Stage::Agreed => return Ok(None),
            Stage::Dialled(_) | Stage::Accepted => HELLO_LEN,
            Stage::Proving(_) => SIGNATURE_LEN,
            Stage::Refused | Stage::Proved | Stage::Candidate | Stage::Offered => 1,
        };
        if !self.fill(wanted)? {
            return Ok(None);
        }
        let said = |word| self.input[0] == word as u8;
        let why = match (&self.stage, &self.peer) {
            (Stage::Accepted, _) => return self.answer(local).map(Some),
            (Stage::Dialled(ours), Some(peer)) => {
                let theirs = Hello::parse(&self.input)?;
                if theirs == Hello::anonymous() {
                    return Ok(Some(Stage::Refused));
                }
                return Ok(Some(Stage::Proving(Challenge::new(peer, Role::Dialler, ours, &theirs)?)));
            }
            (Stage::Proving(challenge), _) => return self.verify(&challenge.clone(), local).map(Some),
            (Stage::Proved, _) if said(Word::Offer) => return Ok(Some(Stage::Candidate)),
            (Stage::Offered, _) if said(Word::Accept) => return Ok(Some(Stage::Agreed)),
            (Stage::Refused, _) if said(Word::OutOfDescriptors) => {
                format!(
                    "the peer is out of file descriptors: {}",
                    socket::descriptor_advice(local.site.job_size)
                )
            }
            (Stage::Refused, _) => "another rank or job answered".to_owned(),
            _ if said(Word::Taken) => "the peer already has a link to us there".to_owned(),
            _ => "the other end broke the handshake".to_owned(),
        };
        Err(Failure::Final(why))
    }

    fn introduce(&mut self, hello: Hello, local: &Local) -> Result<Option<Stage>, Failure> {
        match self.write(&[hello.as_bytes()]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            written => written?,
        }
        self.wait_while_alive(local.terms.probe_seconds, local)?;
        Ok(Some(Stage::Dialled(hello)))
    }

    fn answer(&mut self, local: &Local) -> Result<Stage, Failure> {
        let theirs = Hello::parse(&self.input).inspect_err(|_| self.refuse(Word::Unknown))?;
        let claimed = local.site.directory.identify(theirs.from());
        let Some(peer) = claimed.filter(|peer| peer.local == theirs.to()) else {
            self.refuse(Word::Unknown);
            return Err(Failure::Dropped);
        };
        let ours = Hello::new(&peer)?;
        let challenge = Challenge::new(&peer, Role::Acceptor, &ours, &theirs)?;
        self.write(&[ours.as_bytes(), &signature(&challenge, local.terms)])?;
        self.peer = Some(peer);
        Ok(Stage::Proving(challenge))
    }

    fn verify(&mut self, challenge: &Challenge, local: &Local) -> Result<Stage, Failure> {
        challenge.verify(&std::array::from_fn(|at| self.input[at]))?;
        let field = |at| u16::from_le_bytes([self.input[PROOF_LEN + at], self.input[PROOF_LEN + at + 1]]);
        self.theirs = Terms { module: field(0), probe_seconds: field(2) };
        if self.role == Role::Dialler {
            self.write(&[&signature(challenge, local.terms)])?;
        }
        self.wait_while_alive(self.theirs.probe_seconds.clamp(1, local.terms.probe_seconds), local)?;
        Ok(if self.is_arbiter() { Stage::Proved } else { Stage::Candidate })
    }

    /// From here on the peer may take any time, as long as its kernel answers.
    fn wait_while_alive(&mut self, probe_seconds: u16, local: &Local) -> io::Result<()> {
        self.deadline = None;
        if !self.remote.ip().is_loopback() {
            socket::keep_alive(&self.socket, probe_seconds)?;
            // Harmless as yet: the handshake is too short to fill a stopped peer's window.
            let limit = local.config.dead_timeout.as_millis().min(i32::MAX as u128) as u64;
            self.socket.set_tcp_user_timeout(Some(std::time::Duration::from_millis(limit)))?;
        }
        Ok(())
    }

    /// Reads towards a message of `len` bytes, and says whether `input` now holds it.
    fn fill(&mut self, len: usize) -> Result<bool, Failure> {
        while self.filled < len {
            match (&self.socket).read(&mut self.input[self.filled..len]) {
                Ok(0) => return Err(Failure::Dropped),
                Ok(got) => self.filled += got,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
        self.filled = 0;
        Ok(true)
    }

    /// The whole handshake fits the smallest send buffer, so a short write means a lost connection.
    fn write(&self, parts: &[&[u8]]) -> io::Result<()> {
        let bytes = parts.concat();
        let sent = self.socket.send_with_flags(&bytes, libc::MSG_NOSIGNAL)?;
        if sent == bytes.len() { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
    }
}

fn signature(challenge: &Challenge, terms: Terms) -> Vec<u8> {
    [&challenge.proof()[..], &terms.module.to_le_bytes(), &terms.probe_seconds.to_le_bytes()].concat()
}
