//! The socket on which a client has registered, and the challenge that opens it.
//!
//! The hellos and proofs are those of every link, but here the client proves itself first. A secret
//! may be a phrase that a person chose, and a server that spoke first would give any stranger a hash
//! to test guesses against.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use rankwire_ptl::{Identity, Peer, PeerId, Secret};
use socket2::Socket;

use super::endpoint::{Endpoint, Terms};
use super::socket;
use crate::{Error, ErrorKind};

/// How long the other end may take over a step that waits for no program.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// The most that one group says in one round.
pub const LONGEST_MESSAGE: usize = 16 << 20;
/// How often a client dials a server that hangs up on it, as one with a full lobby does.
const DIALS: usize = 3;
/// What a server sends in place of its proof to a client whose own was wrong.
pub const REFUSAL: [u8; PROOF_LEN] = [0; PROOF_LEN];

/// A socket whose other end has met the terms.
pub struct Line {
    socket: Socket,
    /// Known to the two ends alone, and new for each line.
    pub key: Secret,
    /// What starts the message of an error.
    pub failing: String,
}

/// Our hello, and the peer that it is for. Neither end has an identity yet.
pub fn hello(terms: &Terms) -> io::Result<(Peer, Hello)> {
    let peer = Peer::new(PeerId(0), Identity::default(), Identity::default(), terms.key.clone());
    let hello = Hello::new(&peer).map_err(io::Error::other)?;
    Ok((peer, hello))
}

/// Writes with no `SIGPIPE`, which a C program does not ignore.
pub fn write_all(socket: &Socket, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match socket.send_with_flags(bytes, libc::MSG_NOSIGNAL) {
            Ok(len) => bytes = &bytes[len..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The earlier of `deadline` and the end of our patience.
pub fn soon(deadline: Option<Instant>) -> Instant {
    deadline.into_iter().fold(Instant::now() + PATIENCE, Instant::min)
}

/// A socket takes a time-out of zero for none.
fn left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left < Duration::from_micros(1) { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
}

fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

impl Line {
    pub fn accepted(socket: Socket, challenge: &Challenge) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        Ok(Self { socket, key: Secret(challenge.session_key()), failing: "cannot accept a client".into() })
    }

    pub fn dial(endpoint: &Endpoint, deadline: Option<Instant>) -> Result<Self, Error> {
        let ((address, terms), deadline) = (endpoint.parse()?, soon(deadline));
        let failing = format!("cannot connect to {}", endpoint.address.trim());
        let attempt = || {
            let socket = socket::dial(&address, left(deadline)?)?;
            let mut line = Self { socket, key: Secret::default(), failing: failing.clone() };
            line.prove(&terms, deadline).map(|()| line)
        };
        let again = |so_far: io::Result<_>, _| {
            if so_far.as_ref().is_err_and(is_hang_up) { attempt() } else { so_far }
        };
        (1..DIALS).fold(attempt(), again).map_err(|cause| explain(&failing, &cause))
    }

    fn prove(&mut self, terms: &Terms, deadline: Instant) -> io::Result<()> {
        socket::admit(&self.socket, terms)?;
        let (peer, ours) = hello(terms)?;
        write_all(&self.socket, ours.as_bytes())?;
        let (mut theirs, mut proof) = ([0; HELLO_LEN], [0; PROOF_LEN]);
        self.read(&mut theirs, Some(deadline))?;
        let challenge = Hello::parse(&theirs)
            .and_then(|theirs| Challenge::new(&peer, Role::Dialler, &ours, &theirs))
            .map_err(io::Error::other)?;
        write_all(&self.socket, &challenge.proof())?;
        self.read(&mut proof, Some(deadline))?;
        challenge.verify(&proof).map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        self.key = Secret(challenge.session_key());
        Ok(())
    }

    /// Gives our message for the other end's. The client speaks first.
    pub fn swap(&self, ours: &[u8], serves: bool, deadline: Option<Instant>) -> Result<Vec<u8>, Error> {
        let send = || {
            self.socket.set_write_timeout(Some(left(soon(deadline))?))?;
            write_all(&self.socket, &[&(ours.len() as u64).to_le_bytes(), ours].concat())
        };
        let swapped = if serves {
            self.receive(deadline).and_then(|theirs| send().map(|()| theirs))
        } else {
            send().and_then(|()| self.receive(deadline))
        };
        swapped.map_err(|cause| match explain(&self.failing, &cause) {
            // A server's caller set no deadline that a client could miss.
            error if serves => Error::new(ErrorKind::PeerLost, error.to_string()),
            error => error,
        })
    }

    fn receive(&self, deadline: Option<Instant>) -> io::Result<Vec<u8>> {
        let mut len = [0; 8];
        self.read(&mut len, deadline)?;
        let len = usize::try_from(u64::from_le_bytes(len)).ok().filter(|&len| len <= LONGEST_MESSAGE);
        let len = len.ok_or_else(|| io::Error::other("the other end says too much"))?;
        let mut message = Vec::new();
        // Memory is taken as the bytes come, and not on the other end's word.
        while message.len() < len {
            let start = message.len();
            message.resize(len.min(2 * start + 4096), 0);
            self.read(&mut message[start..], deadline)?;
        }
        Ok(message)
    }

    fn read(&self, mut into: &mut [u8], deadline: Option<Instant>) -> io::Result<()> {
        while !into.is_empty() {
            self.socket.set_read_timeout(deadline.map(left).transpose()?)?;
            match (&self.socket).read(into) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(len) => into = &mut into[len..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn explain(failing: &str, cause: &io::Error) -> Error {
    use io::ErrorKind::{ConnectionRefused, InvalidInput, NotFound, TimedOut, WouldBlock};
    let (kind, cause) = match cause.kind() {
        TimedOut | WouldBlock => (ErrorKind::TimedOut, "the other end did not answer in time".into()),
        ConnectionRefused | NotFound => (ErrorKind::PeerLost, format!("no server listens there: {cause}")),
        InvalidInput => (ErrorKind::Setting, cause.to_string()),
        _ if is_hang_up(cause) => (ErrorKind::PeerLost, "the other end hung up".into()),
        _ => (ErrorKind::PeerLost, cause.to_string()),
    };
    Error::new(kind, format!("{failing}: {cause}"))
}
