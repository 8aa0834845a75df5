//! A pipe or socket that never blocks the agent.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};

use mio::{Interest, Registry, Token, unix::SourceFd};
use nix::fcntl::{F_SETFL, OFlag, fcntl};

pub struct Port {
    /// `None` once the other end has closed.
    file: Option<File>,
    unsent: VecDeque<u8>,
}

impl Port {
    pub fn new(
        fd: impl Into<OwnedFd>,
        registry: &Registry,
        token: Token,
        interest: Interest,
    ) -> io::Result<Self> {
        let file = File::from(fd.into());
        fcntl(&file, F_SETFL(OFlag::O_NONBLOCK))?;
        registry.register(&mut SourceFd(&file.as_raw_fd()), token, interest)?;
        Ok(Self { file: Some(file), unsent: VecDeque::new() })
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    /// Reads what has arrived, up to `limit` bytes. After a full read, no event announces the rest.
    pub fn read(&mut self, limit: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Some(file) = &self.file {
            match file.take(limit as u64).read_to_end(&mut bytes) {
                Ok(len) if len == limit => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => self.file = None,
            }
        }
        bytes
    }

    /// Adds bytes for the next [`Port::flush`].
    pub fn queue(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.queue(bytes);
        self.flush();
    }

    /// Writes what fits. Returns false if nobody reads any more; the bytes are then dropped.
    pub fn flush(&mut self) -> bool {
        while !self.unsent.is_empty() {
            match self.file.as_mut().map(|file| file.write(self.unsent.as_slices().0)) {
                Some(Ok(len)) => drop(self.unsent.drain(..len)),
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => break,
                _ => {
                    self.unsent.clear();
                    return false;
                }
            }
        }
        true
    }

    pub fn unsent(&self) -> usize {
        self.unsent.len()
    }
}
