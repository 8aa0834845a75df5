//! What two groups talk on until they are peers: as a rule, the socket on which a client has registered.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, recv, send};
use rankwire_bootstrap::{Identity, Request};
use rankwire_connect::port::{PATIENCE, Stream};
use rankwire_connect::{Records, is_hang_up};
use rankwire_p2p::{Error, ErrorKind, Worker};
use rankwire_ptl::{LinkPolicy, Secret};
use socket2::Socket;

use super::endpoint::Endpoint;

/// The most that one group says in one round.
const LONGEST_MESSAGE: usize = 16 << 20;
const FOREIGN: &str = "it does not speak as rankwire does";

/// A way to another group's root, which may be trusted.
pub struct Line {
    carrier: Carrier,
    /// Known to the two ends alone, and new for each line.
    pub key: Secret,
    /// What starts the message of an error.
    pub failing: String,
}

enum Carrier {
    Socket(Socket, Mutex<Records>),
    /// `rankwire run`, between the spawned world of this name and its parents. It says so if the other end fails.
    Launcher(Arc<Worker>, u32),
}

/// The earlier of `deadline` and the end of our patience.
pub fn soon(deadline: Option<Instant>) -> Instant {
    deadline.into_iter().fold(Instant::now() + PATIENCE, Instant::min)
}

impl Line {
    pub fn accepted(stream: Stream) -> Self {
        Self::on(stream, "cannot accept a client".into())
    }

    fn on(Stream { socket, key, records }: Stream, failing: String) -> Self {
        Self { carrier: Carrier::Socket(socket, Mutex::new(records)), key, failing }
    }

    pub fn dial(endpoint: &Endpoint, policy: LinkPolicy, deadline: Option<Instant>) -> Result<Self, Error> {
        let (address, terms) = endpoint.parse(policy)?;
        let failing = format!("cannot connect to {}", endpoint.address.trim());
        match Stream::dial(&address, &terms, soon(deadline)) {
            Ok(stream) => Ok(Self::on(stream, failing)),
            Err(cause) => Err(explain(&failing, &cause)),
        }
    }

    /// The line between a spawned world and its parents. It waits until both ends have called this.
    pub fn through_launcher(worker: &Arc<Worker>, world: u32, failing: &str) -> Result<Self, Error> {
        Ok(Self::between_equals(Carrier::Launcher(Arc::clone(worker), world), failing)?.0)
    }

    /// A line on a socket that the program has connected, and whether this end is to serve.
    pub fn joined(socket: Socket) -> Result<(Self, bool), Error> {
        Self::between_equals(Carrier::Socket(socket, Mutex::default()), "cannot join the socket's other end")
    }

    /// Each end gives half of the key, and the one with the greater half serves.
    fn between_equals(carrier: Carrier, failing: &str) -> Result<(Self, bool), Error> {
        let mut line = Self { carrier, key: Secret::default(), failing: failing.into() };
        let ours = Identity::random().map_err(|cause| explain(failing, &cause))?.secret.to_vec();
        let theirs = line.swap(&ours, false, None)?;
        if theirs.len() != ours.len() || theirs == ours {
            return Err(explain(failing, &io::Error::other(FOREIGN)));
        }
        let halves = [&ours[..], &theirs[..]];
        let serves = ours > theirs;
        let both = [halves[usize::from(serves)], halves[usize::from(!serves)]].concat();
        line.key = Secret(blake3::derive_key("rankwire line key", &both));
        Ok((line, serves))
    }

    /// Gives our message for the other end's. The client speaks first.
    pub fn swap(&self, ours: &[u8], serves: bool, deadline: Option<Instant>) -> Result<Vec<u8>, Error> {
        let (socket, mut records) = match self.carrier {
            Carrier::Socket(ref socket, ref records) => {
                (socket, records.lock().unwrap_or_else(PoisonError::into_inner))
            }
            Carrier::Launcher(ref worker, world) => {
                return worker.ask_launcher(Request::Swap { world, bytes: ours.into() });
            }
        };
        let send = |records: &mut Records| {
            let parts = ours.chunks(Records::LONGEST).chain([&[][..]]);
            write(socket, &parts.flat_map(|part| records.wrap(part)).collect::<Vec<_>>(), soon(deadline))
        };
        let swapped = if serves {
            receive(socket, &mut records, deadline).and_then(|theirs| send(&mut records).map(|()| theirs))
        } else {
            send(&mut records).and_then(|()| receive(socket, &mut records, deadline))
        };
        swapped.map_err(|cause| match explain(&self.failing, &cause) {
            // A server's caller set no deadline that a client could miss.
            error if serves => Error::new(ErrorKind::PeerLost, error.to_string()),
            error => error,
        })
    }
}

/// A message is records, up to an empty one.
fn receive(socket: &Socket, records: &mut Records, deadline: Option<Instant>) -> io::Result<Vec<u8>> {
    let mut message = Vec::new();
    while message.len() <= LONGEST_MESSAGE {
        let mut record = vec![0; Records::HEAD_LEN];
        read(socket, &mut record, deadline)?;
        let len = Records::length(&record).map_err(|_| io::Error::other(FOREIGN))?;
        record.resize(len, 0);
        read(socket, &mut record[Records::HEAD_LEN..], deadline)?;
        match &records.unwrap(&record)?[..] {
            [] => return Ok(message),
            part => message.extend_from_slice(part),
        }
    }
    Err(io::Error::other("the other end says too much"))
}

fn read(socket: &Socket, mut into: &mut [u8], deadline: Option<Instant>) -> io::Result<()> {
    while !into.is_empty() {
        let step = || recv(socket.as_raw_fd(), into, MsgFlags::MSG_DONTWAIT);
        match when_ready(socket, PollFlags::POLLIN, deadline, step)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => into = &mut into[len..],
        }
    }
    Ok(())
}

/// Writes with no `SIGPIPE`, which a C program does not ignore.
fn write(socket: &Socket, mut bytes: &[u8], deadline: Instant) -> io::Result<()> {
    while !bytes.is_empty() {
        let step = || send(socket.as_raw_fd(), bytes, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL);
        bytes = &bytes[when_ready(socket, PollFlags::POLLOUT, Some(deadline), step)?..];
    }
    Ok(())
}

/// Repeats a step that would block. It sets no option of the socket, which may be the program's.
fn when_ready(
    socket: &Socket,
    readiness: PollFlags,
    deadline: Option<Instant>,
    mut step: impl FnMut() -> nix::Result<usize>,
) -> io::Result<usize> {
    loop {
        let left = deadline.map(|deadline| deadline.checked_duration_since(Instant::now()));
        let left = left.map(|left| left.ok_or(io::ErrorKind::TimedOut)).transpose()?;
        match step() {
            Err(Errno::EAGAIN | Errno::EINTR) => {}
            outcome => return Ok(outcome?),
        }
        let milliseconds = |left: std::time::Duration| PollTimeout::try_from(left.as_millis() + 1);
        let timeout = left.map_or(PollTimeout::NONE, |left| milliseconds(left).unwrap_or(PollTimeout::MAX));
        let _ = poll(&mut [PollFd::new(socket.as_fd(), readiness)], timeout);
    }
}

fn explain(failing: &str, cause: &io::Error) -> Error {
    use io::ErrorKind::{ConnectionRefused, InvalidInput, TimedOut};
    let (kind, cause) = match cause.kind() {
        TimedOut => (ErrorKind::TimedOut, "the other end did not answer in time".into()),
        ConnectionRefused => (ErrorKind::PeerLost, "no server listens there".into()),
        InvalidInput => (ErrorKind::Setting, cause.to_string()),
        _ if is_hang_up(cause) => (ErrorKind::PeerLost, "the other end hung up".into()),
        _ => (ErrorKind::PeerLost, cause.to_string()),
    };
    Error::new(kind, format!("{failing}: {cause}"))
}
