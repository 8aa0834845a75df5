//! The socket on which a client has registered.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use rankwire_connect::is_hang_up;
use rankwire_connect::port::{PATIENCE, Stream};
use rankwire_p2p::{Error, ErrorKind};
use rankwire_ptl::Secret;
use socket2::Socket;

use super::endpoint::Endpoint;

/// The most that one group says in one round.
const LONGEST_MESSAGE: usize = 16 << 20;

/// A socket whose other end has met the terms.
pub struct Line {
    socket: Socket,
    /// Known to the two ends alone, and new for each line.
    pub key: Secret,
    /// What starts the message of an error.
    pub failing: String,
}

/// Writes with no `SIGPIPE`, which a C program does not ignore.
fn write_all(socket: &Socket, mut bytes: &[u8]) -> io::Result<()> {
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

impl Line {
    pub fn accepted(Stream { socket, key }: Stream) -> Self {
        Self { socket, key, failing: "cannot accept a client".into() }
    }

    pub fn dial(endpoint: &Endpoint, deadline: Option<Instant>) -> Result<Self, Error> {
        let (address, terms) = endpoint.parse()?;
        let failing = format!("cannot connect to {}", endpoint.address.trim());
        match Stream::dial(&address, &terms, soon(deadline)) {
            Ok(Stream { socket, key }) => Ok(Self { socket, key, failing }),
            Err(cause) => Err(explain(&failing, &cause)),
        }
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
    use io::ErrorKind::{ConnectionRefused, InvalidInput, TimedOut, WouldBlock};
    let (kind, cause) = match cause.kind() {
        TimedOut | WouldBlock => (ErrorKind::TimedOut, "the other end did not answer in time".into()),
        ConnectionRefused => (ErrorKind::PeerLost, "no server listens there".into()),
        InvalidInput => (ErrorKind::Setting, cause.to_string()),
        _ if is_hang_up(cause) => (ErrorKind::PeerLost, "the other end hung up".into()),
        _ => (ErrorKind::PeerLost, cause.to_string()),
    };
    Error::new(kind, format!("{failing}: {cause}"))
}
