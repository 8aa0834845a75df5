//! Rank 0's standard input.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::ChildStdin;

use mio::{Interest, Registry, Token, unix::SourceFd};
use nix::fcntl::{F_SETFL, F_SETPIPE_SZ, OFlag, fcntl};

use super::uplink::Uplink;
use crate::protocol::FromAgent;

pub const INPUT: Token = Token(usize::MAX - 3);

#[derive(Default)]
pub struct Input {
    pipe: Option<ChildStdin>,
    unsent: VecDeque<u8>,
    /// The bytes that went into the pipe, and that the launcher has not been told of.
    written: usize,
}

impl Input {
    pub fn connect(&mut self, pipe: ChildStdin, registry: &Registry) -> io::Result<()> {
        // A pipe of one page becomes writable just when it is empty, so we learn when rank 0 has read it all.
        fcntl(&pipe, F_SETPIPE_SZ(1))?;
        fcntl(&pipe, F_SETFL(OFlag::O_NONBLOCK))?;
        registry.register(&mut SourceFd(&pipe.as_raw_fd()), INPUT, Interest::WRITABLE)?;
        self.pipe = Some(pipe);
        Ok(())
    }

    /// The launcher sends a chunk, or the end, only when the last one has been read.
    pub fn push(&mut self, chunk: &[u8]) {
        self.pipe.take_if(|_| chunk.is_empty());
        self.unsent.extend(chunk);
    }

    /// Writes what fits, and asks for more when all has been read.
    pub fn flush(&mut self, uplink: &mut Uplink) {
        let Some(pipe) = &mut self.pipe else { return };
        while !self.unsent.is_empty() {
            let Ok(len) = pipe.write(self.unsent.as_slices().0) else { break };
            self.unsent.drain(..len);
            self.written += len;
        }
        if self.unsent.is_empty() && self.written > 0 && self.in_pipe() == 0 {
            self.report(uplink);
        }
    }

    /// Tells the launcher how much more rank 0 has read.
    pub fn report(&mut self, uplink: &mut Uplink) {
        let read = self.written.saturating_sub(self.in_pipe());
        if read > 0 {
            self.written -= read;
            uplink.send(FromAgent::InputRead(read));
        }
    }

    fn in_pipe(&self) -> usize {
        let mut len: libc::c_int = 0;
        if let Some(pipe) = &self.pipe {
            // SAFETY: the request writes one `int`.
            unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut len) };
        }
        len as usize
    }
}
