//! One connection, from its first byte until it is agreed on or dropped.
//!
//! Both ends answer the challenge of [`rankwire_ptl::handshake`], and add their [`Terms`] to their
//! proof. Two modules may then have several connections, as both may dial, and at several addresses.
//! So the end with the higher identity *offers* them one at a time, and the other, the *arbiter*,
//! accepts the first. The offer and the acceptance each carry the speaker's introduction.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use rankwire_ptl::{Error, Peer, PeerId};
use socket2::Socket;

use crate::failure::Failure;
use crate::options::{Options, Purpose};
use crate::socket;

const TERMS_LEN: usize = 4;
const SIGNATURE_LEN: usize = PROOF_LEN + TERMS_LEN;

/// What follows the proofs, with a length and an introduction after it, or alone an anonymous hello.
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
    /// Its place among the modules of its transport.
    pub module: u16,
    /// How often it needs to hear from the other end's kernel.
    probe_seconds: u16,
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
    /// For our connector to offer it, or as the arbiter to accept it.
    Candidate,
    /// For the arbiter's answer.
    Offered,
    /// For nothing.
    Agreed,
}

pub(crate) struct Greeting {
    pub socket: Socket,
    /// `None` on a Unix socket.
    pub remote: Option<SocketAddr>,
    /// Its number in our dial's plan, if we dialled.
    pub route: Option<usize>,
    pub stage: Stage,
    /// Whom we dialled, or who the dialler claims to be.
    pub peer: Option<Arc<Peer>>,
    pub theirs: Terms,
    /// The connection's own key, once the other end has proved itself.
    pub key: [u8; 32],
    /// The other end's, once it has offered or accepted.
    pub introduction: Vec<u8>,
    /// When to give up on a connect, or on a dialler that has proved nothing.
    pub deadline: Option<Instant>,
    /// What has come of the message that it waits for.
    input: Vec<u8>,
}

impl Greeting {
    pub fn accepted(socket: Socket, remote: Option<SocketAddr>, options: &Options) -> Self {
        Self {
            socket,
            remote,
            route: None,
            stage: Stage::Accepted,
            peer: None,
            theirs: Terms::default(),
            key: [0; 32],
            introduction: Vec::new(),
            deadline: Some(Instant::now() + options.connect_timeout),
            input: Vec::new(),
        }
    }

    pub fn dialled(
        socket: Socket,
        remote: Option<SocketAddr>,
        (peer, route): (&Arc<Peer>, usize),
        options: &Options,
    ) -> Result<Self, Failure> {
        let stage = Stage::Connecting(Hello::new(peer)?);
        Ok(Self {
            route: Some(route),
            stage,
            peer: Some(peer.clone()),
            ..Self::accepted(socket, remote, options)
        })
    }

    pub fn role(&self) -> Role {
        if self.route.is_some() { Role::Dialler } else { Role::Acceptor }
    }

    /// Whether the other end dialled, and has proved nothing.
    pub fn is_unauthenticated(&self) -> bool {
        self.route.is_none() && matches!(self.stage, Stage::Accepted | Stage::Proving(_))
    }

    pub fn is_with(&self, peer: PeerId) -> bool {
        self.peer.as_ref().is_some_and(|theirs| theirs.id == peer)
    }

    pub fn is_arbiter(&self) -> bool {
        self.peer.as_ref().is_some_and(|peer| peer.local < peer.identity)
    }

    /// Goes on as far as the bytes that have arrived allow. It reads none beyond the handshake.
    pub fn advance(&mut self, options: &Options) -> Result<(), Failure> {
        while let Some(stage) = self.step(options)? {
            self.stage = stage;
        }
        Ok(())
    }

    pub fn say(&self, word: Word, options: &Options) -> Result<(), Failure> {
        Ok(self.write(&[&[word as u8, options.introduction.len() as u8], &options.introduction])?)
    }

    /// Tells a dialler why it is not served, and which version we speak.
    pub fn refuse(&self, reason: Word) {
        // The dialler may be gone, and is dropped either way.
        let _ = self.write(&[Hello::anonymous().as_bytes(), &[reason as u8]]);
    }

    fn step(&mut self, options: &Options) -> Result<Option<Stage>, Failure> {
        match &self.stage {
            Stage::Connecting(hello) => return self.say_hello(hello.clone(), options),
            Stage::Agreed => return Ok(None),
            _ => {}
        }
        let Some(input) = self.read()? else { return Ok(None) };
        if matches!(self.stage, Stage::Proved | Stage::Offered) {
            self.introduction = input[2..].to_vec();
        }
        let (hello, said) =
            (|| Hello::parse(&std::array::from_fn(|at| input[at])), |word| input[0] == word as u8);
        Ok(Some(match (&self.stage, &self.peer) {
            (Stage::Accepted, _) => self.answer(hello(), options)?,
            (Stage::Dialled(ours), Some(peer)) => match hello()? {
                theirs if theirs == Hello::anonymous() => Stage::Refused,
                theirs => {
                    self.challenge(Challenge::new(peer, Role::Dialler, ours, &theirs)?, &[], options)?
                }
            },
            (Stage::Proving(challenge), _) => self.verify(&challenge.clone(), &input, options)?,
            (Stage::Proved, _) if said(Word::Offer) => Stage::Candidate,
            (Stage::Offered, _) if said(Word::Accept) => Stage::Agreed,
            (Stage::Refused, _) if said(Word::OutOfDescriptors) => return Err(Failure::PeerOutOfDescriptors),
            (Stage::Refused, _) => return Err(Failure::Network("another rank or job answered".into())),
            _ if said(Word::Taken) => {
                return Err(Failure::Handshake("the peer already has a link to us there".into()));
            }
            _ => return Err(Failure::Handshake("the other end broke the handshake".into())),
        }))
    }

    fn say_hello(&mut self, hello: Hello, options: &Options) -> Result<Option<Stage>, Failure> {
        match self.write(&[hello.as_bytes()]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            written => written?,
        }
        self.wait_while_alive(u16::MAX, options)?;
        Ok(Some(Stage::Dialled(hello)))
    }

    fn answer(&mut self, theirs: Result<Hello, Error>, options: &Options) -> Result<Stage, Failure> {
        let theirs = theirs.inspect_err(|_| self.refuse(Word::Unknown))?;
        let claimed = options.directory.identify(theirs.from());
        let Some(peer) = claimed.filter(|peer| peer.local == theirs.to()) else {
            self.refuse(Word::Unknown);
            return Err(Failure::HungUp);
        };
        let ours = Hello::new(&peer)?;
        let challenge = Challenge::new(&peer, Role::Acceptor, &ours, &theirs)?;
        self.peer = Some(peer);
        self.challenge(challenge, ours.as_bytes(), options)
    }

    fn proves_first(&self, options: &Options) -> bool {
        (self.role() == Role::Acceptor) == (options.purpose == Purpose::Link)
    }

    /// Sends `hello`, and our proof if that comes first.
    fn challenge(&self, challenge: Challenge, hello: &[u8], options: &Options) -> Result<Stage, Failure> {
        let proof = if self.proves_first(options) { signature(&challenge, options) } else { Vec::new() };
        self.write(&[hello, &proof])?;
        Ok(Stage::Proving(challenge))
    }

    fn verify(&mut self, challenge: &Challenge, input: &[u8], options: &Options) -> Result<Stage, Failure> {
        let is_true = challenge.verify(&std::array::from_fn(|at| input[at])).is_ok();
        // A false proof gets a false one back, so that the other end learns the cause too.
        let reply = if is_true { signature(challenge, options) } else { vec![0; SIGNATURE_LEN] };
        let replied = if self.proves_first(options) { Ok(()) } else { self.write(&[&reply]) };
        if !is_true {
            return Err(Failure::WrongSecret);
        }
        replied?;
        let field = |at| u16::from_le_bytes([input[PROOF_LEN + at], input[PROOF_LEN + at + 1]]);
        self.theirs = Terms { module: field(0), probe_seconds: field(2) };
        self.key = challenge.session_key();
        self.wait_while_alive(self.theirs.probe_seconds, options)?;
        Ok(match options.purpose {
            Purpose::Port { .. } => Stage::Agreed,
            Purpose::Link if self.is_arbiter() => Stage::Proved,
            Purpose::Link => Stage::Candidate,
        })
    }

    /// From here on the peer may take any time, as long as its kernel answers.
    fn wait_while_alive(&mut self, their_probe_seconds: u16, options: &Options) -> io::Result<()> {
        self.deadline = None;
        if self.remote.is_none_or(|remote| remote.ip().is_loopback()) {
            return Ok(());
        }
        let seconds = their_probe_seconds.clamp(1, Options::probe_seconds(options.dead_timeout));
        socket::keep_alive(&self.socket, seconds, options.dead_timeout)
    }

    /// Reads towards the message that the stage waits for, and gives it once it is whole.
    fn read(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        loop {
            let len = match self.stage {
                Stage::Dialled(_) | Stage::Accepted => HELLO_LEN,
                Stage::Proving(_) => SIGNATURE_LEN,
                Stage::Refused => 1,
                _ => 2 + self.input.get(1).map_or(0, |&len| usize::from(len)),
            };
            if self.input.len() == len {
                return Ok(Some(std::mem::take(&mut self.input)));
            }
            let mut buffer = [0; u8::MAX as usize];
            match (&self.socket).read(&mut buffer[..len - self.input.len()]) {
                Ok(0) => return Err(Failure::HungUp),
                Ok(got) => self.input.extend_from_slice(&buffer[..got]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The whole handshake fits the smallest send buffer, so a short write means a lost connection.
    fn write(&self, parts: &[&[u8]]) -> io::Result<()> {
        let bytes = parts.concat();
        let whole =
            bytes.is_empty() || self.socket.send_with_flags(&bytes, libc::MSG_NOSIGNAL)? == bytes.len();
        if whole { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
    }
}

fn signature(challenge: &Challenge, options: &Options) -> Vec<u8> {
    let probe_seconds = Options::probe_seconds(options.dead_timeout);
    [&challenge.proof()[..], &options.module.to_le_bytes(), &probe_seconds.to_le_bytes()].concat()
}
