//! The launcher's standard input, of which a job uses up only what rank 0 reads.
//!
//! A chunk is copied without being taken, and is taken when the agent says that rank 0 has read it. So the rest is
//! there for the next command of a script.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::socket::{MsgFlags, recv};
use nix::sys::{stat::fstat, uio::pread};
use nix::unistd::{Whence, lseek, read};

use super::event::Event;
use super::threads::{blocking, spawn_thread};

const CHUNK: usize = 256 << 10;

#[derive(Clone, Copy)]
enum Source {
    File,
    Pipe,
    Socket,
    /// A terminal or another device, which cannot be read without taking.
    Device,
}

pub struct Input {
    source: Source,
    /// How much of the last chunk rank 0 has yet to read.
    unread: usize,
    /// Asks the thread for the next chunk.
    next: Sender<()>,
    /// Where the bytes of a pipe go when they are taken.
    null: File,
}

impl Input {
    /// Starts the thread that sends each chunk as an [`Event::Input`].
    pub fn forward(events: Sender<Event>) -> io::Result<Self> {
        let source = match fstat(io::stdin())?.st_mode & libc::S_IFMT {
            libc::S_IFREG => Source::File,
            libc::S_IFIFO => Source::Pipe,
            libc::S_IFSOCK => Source::Socket,
            _ => Source::Device,
        };
        let ((next, requests), mut spare) = (channel(), io::pipe()?);
        spawn_thread("stdin", move || {
            // A job in the background then gets EIO from its terminal, and is not stopped.
            let _ = SigSet::from(Signal::SIGTTIN).thread_block();
            let mut buffer = vec![0; CHUNK];
            for () in std::iter::once(()).chain(requests) {
                let len = source.wait_and_copy(&mut buffer, &mut spare);
                if events.send(Event::Input(buffer[..len].to_vec())).is_err() || len == 0 {
                    return;
                }
            }
        })?;
        Ok(Self { source, unread: 0, next, null: File::options().write(true).open("/dev/null")? })
    }

    /// Notes that a chunk is on its way to rank 0.
    pub fn sent(&mut self, len: usize) {
        self.unread = len;
    }

    /// Takes the bytes that rank 0 has read. It never waits, even if another process has taken them first.
    pub fn take(&mut self, len: usize) {
        let (stdin, len) = (io::stdin(), len.min(self.unread));
        if len == 0 {
            return;
        }
        match self.source {
            Source::File => _ = lseek(stdin, len as libc::off_t, Whence::SeekCur),
            Source::Pipe => {
                let (from, to, here) = (stdin.as_raw_fd(), self.null.as_raw_fd(), std::ptr::null_mut());
                // SAFETY: the only pointers are the offsets, which may be null.
                unsafe { libc::splice(from, here, to, here, len, libc::SPLICE_F_NONBLOCK) };
            }
            Source::Socket => _ = recv(stdin.as_raw_fd(), &mut vec![0; len], MsgFlags::MSG_DONTWAIT),
            Source::Device => {}
        }
        self.unread -= len;
        if self.unread == 0 {
            let _ = self.next.send(());
        }
    }
}

impl Source {
    /// Copies the next bytes, and gives their number. An error ends the input.
    fn wait_and_copy(self, buffer: &mut [u8], spare: &mut (PipeReader, PipeWriter)) -> usize {
        let stdin = io::stdin();
        loop {
            let copy = || match self {
                Self::File => pread(&stdin, buffer, lseek(&stdin, 0, Whence::SeekCur)?),
                Self::Pipe => {
                    // SAFETY: it takes no pointer.
                    let len = unsafe { libc::tee(stdin.as_raw_fd(), spare.1.as_raw_fd(), buffer.len(), 0) };
                    let len = Errno::result(len)? as usize;
                    spare.0.read_exact(&mut buffer[..len]).map(|()| len).map_err(|_| Errno::EIO)
                }
                Self::Socket => recv(stdin.as_raw_fd(), buffer, MsgFlags::MSG_PEEK),
                Self::Device => read(&stdin, buffer),
            };
            match blocking(stdin.as_fd(), PollFlags::POLLIN, copy) {
                // Nothing announces that the job has come to the foreground.
                Err(Errno::EIO) if stdin.is_terminal() => std::thread::sleep(Duration::from_millis(200)),
                outcome => return outcome.unwrap_or(0),
            }
        }
    }
}
