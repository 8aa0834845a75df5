//! One connection, from its first byte until it is agreed on or dropped.
//!
//! Both ends answer the challenge of [`rankwire_ptl::handshake`], and add their [`Terms`] to their
//! proof. If those call for encryption, the Noise handshake follows. Every later word is a record.
//!
//! Two modules may then have several connections, as both may dial, and at several addresses.
//! So the end with the higher identity *offers* them one at a time, and the other, the *arbiter*,
//! accepts the first. The offer and the acceptance each carry the speaker's introduction.
//!
//! A dialler may instead *claim* a link that exists. The acceptor says whether it knows that link, and the
//! dialler's offer then settles it.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use rankwire_ptl::{Error, Peer, PeerId};
use socket2::Socket;

use crate::failure::Failure;
use crate::noise::{self, Handshake};
use crate::options::{Options, Purpose};
use crate::records::Records;
use crate::socket;
use crate::terms::{Claim, TERMS_LEN, Terms};

/// No record of the handshake is longer.
const LONGEST_WORD: usize = 1024;
const SIGNATURE_LEN: usize = PROOF_LEN + TERMS_LEN;

/// What follows the proofs, with our listeners and our introduction after it, or alone an anonymous hello.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    Offer = 1,
    Accept = 2,
    /// This module has a link to another of the peer's modules.
    Taken = 3,
    Unknown = 4,
    OutOfDescriptors = 5,
    /// The answers to a claim.
    Known = 6,
    Forgotten = 7,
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
    /// For the other end's part of the Noise handshake.
    Keying(Box<Handshake>),
    /// We made a claim: for the answer.
    Claiming,
    /// The dialler made a claim: for our connector to answer it.
    Claimed,
    /// We are the arbiter, or have answered a claim: for an offer.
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
    pub ours: Terms,
    pub theirs: Terms,
    /// The connection's own key, once the other end has proved itself.
    pub key: [u8; 32],
    /// The name of the link, if this is its first connection.
    pub name: u64,
    pub records: Records,
    /// The other end's, once it has offered or accepted.
    pub listening: Vec<u8>,
    pub introduction: Vec<u8>,
    /// When to give up on a connect, or on a dialler that has proved nothing.
    pub deadline: Option<Instant>,
    /// What has come of the message that it waits for.
    input: Vec<u8>,
}

impl Greeting {
    pub fn accepted(socket: Socket, remote: Option<SocketAddr>, options: &Options) -> Self {
        let is_port = options.purpose != Purpose::Link;
        let ours = Terms {
            module: options.module,
            probe_seconds: Options::probe_seconds(options.dead_timeout),
            is_exposed: options
                .policy
                .is_some_and(|it| if is_port { remote.is_some() } else { it.inside_host }),
            encrypt: options.policy.is_some_and(|policy| policy.encrypt),
            heal: options.policy.is_some_and(|policy| policy.heal && !is_port),
            claim: None,
        };
        Self {
            socket,
            remote,
            route: None,
            stage: Stage::Accepted,
            peer: None,
            ours,
            theirs: Terms::default(),
            key: [0; 32],
            name: 0,
            records: Records::default(),
            listening: Vec::new(),
            introduction: Vec::new(),
            deadline: Some(Instant::now() + options.connect_timeout),
            input: Vec::new(),
        }
    }

    pub fn dialled(
        socket: Socket,
        remote: Option<SocketAddr>,
        (peer, route, claim): (&Arc<Peer>, usize, Option<Claim>),
        options: &Options,
    ) -> Result<Self, Failure> {
        let stage = Stage::Connecting(Hello::new(peer)?);
        let plain = Self::accepted(socket, remote, options);
        // Only a dialler is sure to know where its peer runs.
        let ours = Terms { is_exposed: plain.ours.is_exposed || !peer.same_host, claim, ..plain.ours };
        Ok(Self { route: Some(route), stage, peer: Some(peer.clone()), ours, ..plain })
    }

    /// The dialler's.
    pub fn claim(&self) -> Option<Claim> {
        if self.route.is_some() { self.ours.claim } else { self.theirs.claim }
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

    pub fn say(
        &mut self,
        word: Word,
        Options { listening, introduction, .. }: &Options,
    ) -> Result<(), Failure> {
        let record =
            self.records.wrap(&[&[word as u8, listening.len() as u8], &listening[..], introduction].concat());
        Ok(self.write(&[&record])?)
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
        let Some(mut input) = self.read()? else { return Ok(None) };
        if self.fixed_length().is_none() {
            input = self.records.unwrap(&input)?;
            let rest = input.get(1).and_then(|&len| input[2..].split_at_checked(len.into()));
            let (listening, introduction) = rest.ok_or_else(broken)?;
            (self.listening, self.introduction) = (listening.to_vec(), introduction.to_vec());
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
            (Stage::Keying(_), _) => self.take_keys(&input, options)?,
            (Stage::Claiming, _) if said(Word::Known) => Stage::Candidate,
            (Stage::Claiming, _) if said(Word::Forgotten) => return Err(Failure::Forgotten),
            (Stage::Proved, _) if said(Word::Offer) && self.claim().is_some() => Stage::Agreed,
            (Stage::Proved, _) if said(Word::Offer) => Stage::Candidate,
            (Stage::Offered, _) if said(Word::Accept) => Stage::Agreed,
            (Stage::Refused, _) if said(Word::OutOfDescriptors) => return Err(Failure::PeerOutOfDescriptors),
            (Stage::Refused, _) => return Err(Failure::Stranger),
            _ if said(Word::Taken) => {
                return Err(Failure::Handshake("the peer already has a link to us there".into()));
            }
            _ => return Err(broken()),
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
        let proof = if self.proves_first(options) { self.signature(&challenge) } else { Vec::new() };
        self.write(&[hello, &proof])?;
        Ok(Stage::Proving(challenge))
    }

    fn verify(&mut self, challenge: &Challenge, input: &[u8], options: &Options) -> Result<Stage, Failure> {
        let terms: [u8; TERMS_LEN] = std::array::from_fn(|at| input[PROOF_LEN + at]);
        let is_true = challenge.verify_terms(&std::array::from_fn(|at| input[at]), &terms).is_ok();
        // A false proof gets a false one back, so that the other end learns the cause too.
        let reply = if is_true { self.signature(challenge) } else { vec![0; SIGNATURE_LEN] };
        let replied = if self.proves_first(options) { Ok(()) } else { self.write(&[&reply]) };
        if !is_true {
            return Err(Failure::WrongSecret);
        }
        replied?;
        self.theirs = Terms::decode(&terms);
        let (encrypts, name) = (self.ours.encrypts_with(&self.theirs)?, challenge.key_for("name"));
        (self.key, self.name) =
            (challenge.session_key(), u64::from_le_bytes(std::array::from_fn(|at| name[at])));
        self.wait_while_alive(self.theirs.probe_seconds, options)?;
        if !encrypts {
            return Ok(self.after_keys(options));
        }
        let is_dialler = self.role() == Role::Dialler;
        let both = if is_dialler { [self.ours, self.theirs] } else { [self.theirs, self.ours] };
        let prologue = both.map(|terms| terms.encode()).concat();
        let mut handshake = Handshake::new(is_dialler, &challenge.key_for("noise"), &prologue)?;
        self.write(&[&handshake.speak()?])?;
        Ok(Stage::Keying(Box::new(handshake)))
    }

    fn signature(&self, challenge: &Challenge) -> Vec<u8> {
        let terms = self.ours.encode();
        [&challenge.proof_of(&terms)[..], &terms].concat()
    }

    fn take_keys(&mut self, input: &[u8], options: &Options) -> Result<Stage, Failure> {
        let Stage::Keying(mut handshake) = std::mem::replace(&mut self.stage, Stage::Refused) else {
            return Err(broken());
        };
        handshake.hear(input)?;
        self.write(&[&handshake.speak()?])?;
        self.records = Records::new(handshake.finish()?);
        Ok(self.after_keys(options))
    }

    fn after_keys(&self, options: &Options) -> Stage {
        match (options.purpose, self.claim(), self.role()) {
            (Purpose::Port { .. }, ..) => Stage::Agreed,
            (Purpose::Link, Some(_), Role::Dialler) => Stage::Claiming,
            (Purpose::Link, Some(_), Role::Acceptor) => Stage::Claimed,
            (Purpose::Link, None, _) if self.is_arbiter() => Stage::Proved,
            (Purpose::Link, None, _) => Stage::Candidate,
        }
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

    /// The length of the message that the stage waits for, unless that is a record.
    fn fixed_length(&self) -> Option<usize> {
        match self.stage {
            Stage::Dialled(_) | Stage::Accepted => Some(HELLO_LEN),
            Stage::Proving(_) => Some(SIGNATURE_LEN),
            Stage::Keying(_) => Some(noise::MESSAGE_LEN),
            Stage::Refused => Some(1),
            _ => None,
        }
    }

    /// Reads towards the message that the stage waits for, and gives it once it is whole.
    fn read(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        loop {
            let len = self.fixed_length().map_or_else(|| Records::length(&self.input), Ok)?;
            if len > LONGEST_WORD {
                return Err(broken());
            }
            if self.input.len() == len {
                return Ok(Some(std::mem::take(&mut self.input)));
            }
            let mut buffer = [0; LONGEST_WORD];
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

fn broken() -> Failure {
    Failure::Handshake("the other end broke the handshake".into())
}
