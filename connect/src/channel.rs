//! A connection beside a link that runs on something else.
//!
//! It carries a few short records, and its end is the end of the link. The peer's kernel keeps it alive,
//! however long the peer itself is silent.

use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::time::Duration;

use mio::Interest;
use rankwire_ptl::PeerId;
use socket2::Socket;

use crate::options::Options;
use crate::reactor::{Reactor, Source};
use crate::records::Records;
use crate::socket;

/// A stopped peer is owed too few records to fill the socket. One that leaves this much more unread is faulty.
const MAX_UNSENT: usize = 4096;

/// Records of under 64 KiB on a socket. It never blocks, and an error in sending shows in `receive`.
pub struct Channel {
    socket: Socket,
    records: Records,
    input: Vec<u8>,
    /// The content of the record that was handed out.
    taken: Vec<u8>,
    output: Vec<u8>,
    error: Option<io::Error>,
}

impl Channel {
    /// Takes the socket of a peer's connection. It fails once the other host has been silent for `timeout`.
    pub fn new(socket: Socket, peer: PeerId, timeout: Duration, reactor: &Reactor) -> io::Result<Self> {
        socket::keep_alive(&socket, Options::probe_seconds(timeout), timeout)?;
        reactor.reregister(&socket, Source::Link(peer), Interest::READABLE | Interest::WRITABLE)?;
        let (records, [input, taken, output]) = (Records::default(), Default::default());
        Ok(Self { socket, records, input, taken, output, error: None })
    }

    /// Goes on with the connection's records, which may be encrypted.
    pub fn with(self, records: Records) -> Self {
        Self { records, ..self }
    }

    /// Whether the other end's kernel has acknowledged all that was sent.
    pub fn is_acknowledged(&self) -> bool {
        socket::unacknowledged(&self.socket) == 0
    }

    /// Sends a record.
    pub fn send(&mut self, record: &[u8]) {
        self.append(record);
        self.flush();
    }

    /// The next record, or `None` until the next event.
    pub fn receive(&mut self) -> io::Result<Option<&[u8]>> {
        self.flush();
        loop {
            if let Some(record) = self.input.get(..Records::length(&self.input)?) {
                self.taken.resize(record.len(), 0);
                let len = self.records.open(record, &mut self.taken)?;
                self.input.drain(..self.taken.len());
                return Ok(Some(&self.taken[..len]));
            }
            let mut buffer = [0; 4096];
            match (&self.socket).read(&mut buffer) {
                Ok(0) => return Err(self.error.take().unwrap_or_else(|| ErrorKind::UnexpectedEof.into())),
                Ok(len) => self.input.extend_from_slice(&buffer[..len]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(self.error.take().unwrap_or(error)),
            }
        }
    }

    /// Closes it. The kernel delivers as many of `records` as its buffer holds, also after this process has gone.
    pub fn close(mut self, records: impl Iterator<Item = Vec<u8>>) {
        records.for_each(|record| self.append(&record));
        if self.output.is_empty() {
            return;
        }
        let _ = self.socket.set_tcp_user_timeout(None);
        if self.socket.send_buffer_size().is_ok_and(|size| size < 2 * self.output.len()) {
            let _ = self.socket.set_send_buffer_size(2 * self.output.len());
        }
        socket::discard_input(&self.socket);
        while let Ok(len @ 1..) = self.socket.send_with_flags(&self.output, libc::MSG_NOSIGNAL) {
            self.output.drain(..len);
        }
    }

    fn append(&mut self, record: &[u8]) {
        let start = self.output.len();
        self.output.resize(start + record.len() + Records::OVERHEAD, 0);
        let len = self.records.seal(record, &mut self.output[start..]);
        self.output.truncate(start + len);
    }

    fn flush(&mut self) {
        while !self.output.is_empty() {
            match self.socket.send_with_flags(&self.output, libc::MSG_NOSIGNAL) {
                Ok(len) => drop(self.output.drain(..len)),
                Err(error) if error.kind() == ErrorKind::WouldBlock && self.output.len() <= MAX_UNSENT => {
                    return;
                }
                Err(error) => {
                    self.output.clear();
                    self.error.get_or_insert(error);
                    // This brings an event, and `receive` reports the error after what did arrive.
                    let _ = self.socket.shutdown(Shutdown::Both);
                }
            }
        }
    }
}
