//! One TCP connection: the handshake, the acceptor's verdict, and then records.

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use rankwire_ptl::{Directory, Error, Peer, PeerId};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use crate::medium::IpPath;

/// A record starts with its kind and the length of its body.
const RECORD_HEAD: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) enum Record {
    /// The acceptor's verdict that this connection is the link.
    Accept = 1,
    /// Its verdict that another connection is, or may become so.
    Decline = 2,
    Ping = 3,
    Pong = 4,
    /// A datagram that an end sends as it leaves.
    Datagram = 5,
}

impl Record {
    pub fn append(self, parts: &[&[u8]], to: &mut Vec<u8>) {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        to.push(self as u8);
        to.extend((len as u16).to_le_bytes());
        parts.iter().for_each(|part| to.extend_from_slice(part));
    }
}

/// A peer that has proved itself.
#[derive(Clone)]
pub(crate) struct Proven {
    pub peer: Arc<Peer>,
    pub role: Role,
    pub key: [u8; 32],
    pub path: IpPath,
}

pub(super) enum Step {
    /// The TCP connection that we dialled stands.
    Connected,
    /// A dialler has proved itself, and waits for a verdict.
    Applied(Proven),
    Accepted(Proven),
    Declined,
    Pong,
    Datagram(Vec<u8>),
    /// Something was done that concerns nobody else.
    Other,
}

pub(super) enum Fault {
    /// The other end closed the connection, or reset it.
    Dropped,
    Failed(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Self::Dropped,
            _ => Self::Failed(Error::new(error.to_string())),
        }
    }
}

enum Stage {
    Connecting(Arc<Peer>),
    AwaitingAnswer(Arc<Peer>, Hello),
    AwaitingVerdict(Proven),
    AwaitingHello,
    AwaitingProof(Arc<Peer>, Challenge),
    Open,
}

pub(super) struct Line {
    pub stream: TcpStream,
    /// The peer that it is the dial or the link to. Until its verdict, a dialler is a stranger.
    pub owner: Option<PeerId>,
    ip: IpAddr,
    stage: Stage,
    input: Vec<u8>,
}

impl Line {
    pub fn dial(peer: &Arc<Peer>, address: SocketAddr, timeout: Duration) -> std::io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        configure(&socket, timeout)?;
        if let Err(error) = socket.connect(&address.into())
            && error.raw_os_error() != Some(libc::EINPROGRESS)
        {
            return Err(error);
        }
        let (owner, stage) = (Some(peer.id), Stage::Connecting(peer.clone()));
        Ok(Self { stream: socket.into(), owner, ip: address.ip(), stage, input: Vec::new() })
    }

    pub fn accepted(stream: TcpStream, from: SocketAddr, timeout: Duration) -> std::io::Result<Self> {
        configure(&SockRef::from(&stream), timeout)?;
        let ip = from.ip().to_canonical();
        Ok(Self { stream, owner: None, ip, stage: Stage::AwaitingHello, input: Vec::new() })
    }

    /// Takes the next step, or none until the socket is ready again.
    pub fn step(&mut self, directory: &dyn Directory) -> Result<Option<Step>, Fault> {
        if let Stage::Connecting(peer) = &self.stage {
            if let Some(error) = self.stream.take_error()? {
                return Err(error.into());
            }
            if self.stream.peer_addr().is_err() {
                return Ok(None);
            }
            let hello = Hello::new(peer)?;
            self.write(hello.as_bytes())?;
            self.stage = Stage::AwaitingAnswer(peer.clone(), hello);
            return Ok(Some(Step::Connected));
        }
        if !self.fill()? {
            return Ok(None);
        }
        let input = std::mem::take(&mut self.input);
        self.handle(&input, directory).map(Some)
    }

    pub fn send(&self, record: Record) -> Result<(), Fault> {
        self.write(&[record as u8, 0, 0])
    }

    fn handle(&mut self, input: &[u8], directory: &dyn Directory) -> Result<Step, Fault> {
        let hello = || Hello::parse(&std::array::from_fn(|i| input[i]));
        let proof = || std::array::from_fn(|i| input[input.len() - PROOF_LEN + i]);
        let path = IpPath { ip: self.ip, mss: SockRef::from(&self.stream).tcp_mss()? };
        let proven =
            |peer, role, challenge: &Challenge| Proven { peer, role, key: challenge.session_key(), path };
        let is = |record: Record| input[0] == record as u8;
        match std::mem::replace(&mut self.stage, Stage::Open) {
            Stage::AwaitingHello => self.answer(hello(), directory)?,
            Stage::AwaitingAnswer(peer, ours) => {
                let challenge = Challenge::new(&peer, Role::Dialler, &ours, &hello()?)?;
                challenge.verify(&proof())?;
                self.write(&challenge.proof())?;
                self.stage = Stage::AwaitingVerdict(proven(peer, Role::Dialler, &challenge));
            }
            Stage::AwaitingProof(peer, challenge) => {
                challenge.verify(&proof())?;
                // A dialler says nothing more before the verdict, so anything here is its leaving.
                if !self.stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                    return Err(Fault::Dropped);
                }
                return Ok(Step::Applied(proven(peer, Role::Acceptor, &challenge)));
            }
            Stage::AwaitingVerdict(proven) if is(Record::Accept) => return Ok(Step::Accepted(proven)),
            Stage::AwaitingVerdict(_) if is(Record::Decline) => return Ok(Step::Declined),
            // A pong that cannot leave is no reason to skip what the peer said as it left.
            Stage::Open if is(Record::Ping) => drop(self.send(Record::Pong)),
            Stage::Open if is(Record::Pong) => return Ok(Step::Pong),
            Stage::Open if is(Record::Datagram) => return Ok(Step::Datagram(input[RECORD_HEAD..].to_vec())),
            _ => return Err(Error::new(format!("it sent a record of the unknown kind {}", input[0])).into()),
        }
        Ok(Step::Other)
    }

    fn answer(&mut self, theirs: Result<Hello, Error>, directory: &dyn Directory) -> Result<(), Fault> {
        let meet = |theirs: Hello| {
            let peer = directory.identify(theirs.from())?;
            let ours = Hello::new(&peer).ok()?;
            let challenge = Challenge::new(&peer, Role::Acceptor, &ours, &theirs).ok()?;
            Some((peer, ours, challenge))
        };
        let Some((peer, ours, challenge)) = theirs.ok().and_then(meet) else {
            self.write(&[&Hello::anonymous().as_bytes()[..], &[0; PROOF_LEN]].concat())?;
            return Err(Fault::Dropped);
        };
        self.write(&[&ours.as_bytes()[..], &challenge.proof()].concat())?;
        self.stage = Stage::AwaitingProof(peer, challenge);
        Ok(())
    }

    /// Reads what the stage waits for, and no further. Says whether all of it is there.
    fn fill(&mut self) -> Result<bool, Fault> {
        loop {
            let needed = match (&self.stage, &self.input[..]) {
                (Stage::AwaitingHello, _) => HELLO_LEN,
                (Stage::AwaitingAnswer(..), _) => HELLO_LEN + PROOF_LEN,
                (Stage::AwaitingProof(..), _) => PROOF_LEN,
                (_, &[_, low, high, ..]) => RECORD_HEAD + usize::from(u16::from_le_bytes([low, high])),
                _ => RECORD_HEAD,
            };
            let missing = needed - self.input.len();
            if missing == 0 {
                return Ok(true);
            }
            match (&self.stream).take(missing as u64).read_to_end(&mut self.input) {
                Ok(count) if count < missing => return Err(Fault::Dropped),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The few bytes that are ever outstanding always fit the socket's buffer.
    pub fn write(&self, bytes: &[u8]) -> Result<(), Fault> {
        Ok((&self.stream).write_all(bytes)?)
    }
}

/// The peer's kernel answers for it while it is stopped. A time-out on sent data is safe as well,
/// because a line never carries enough to fill the peer's window.
fn configure(socket: &Socket, timeout: Duration) -> std::io::Result<()> {
    let timeout = timeout.clamp(Duration::from_secs(2), Duration::from_secs(86_400));
    let share = |parts: u64| Duration::from_secs((timeout.as_secs() / parts).max(1));
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(share(3)).with_interval(share(12)))?;
    socket.set_tcp_user_timeout(Some(timeout))
}
