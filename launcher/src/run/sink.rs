//! The launcher's standard output and error, which may block for any length of time.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::sys::stat::fstat;

use super::event::Event;
use super::output::{Credits, Merger, Piece, Writer};
use super::threads::{blocking, spawn_thread};
use crate::protocol::Stream;

/// How long a job that was told to end waits for a reader that takes nothing.
pub const READER_PATIENCE: Duration = Duration::from_secs(3);

struct Sink {
    merger: Merger,
    pieces: Sender<Piece>,
    /// Since when the thread has been writing a piece. Meanwhile the next one gathers in the merger.
    busy: Option<Instant>,
}

pub struct Sinks {
    /// One for each stream, or one for both when they are the same file.
    sinks: Vec<Sink>,
}

impl Sinks {
    pub fn open(tagged: bool, events: &Sender<Event>) -> io::Result<Self> {
        let (stdout, stderr) =
            (io::stdout().as_fd().try_clone_to_owned()?, io::stderr().as_fd().try_clone_to_owned()?);
        let file_of = |fd| fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
        let count = if file_of(&stdout)? == file_of(&stderr)? { 1 } else { 2 };
        let open = |(stream, fd): (Stream, OwnedFd)| {
            let merger = Merger::new(tagged, fd.is_terminal());
            Ok(Sink { merger, pieces: start_writing(stream, fd, events.clone())?, busy: None })
        };
        let sinks = [(Stream::Stdout, stdout), (Stream::Stderr, stderr)].into_iter().take(count).map(open);
        Ok(Self { sinks: sinks.collect::<io::Result<_>>()? })
    }

    pub fn push(&mut self, writer: Writer, stream: Stream, bytes: &[u8]) {
        let index = (stream as usize).min(self.sinks.len() - 1);
        self.sinks[index].merger.push(writer, stream, bytes, Instant::now());
    }

    /// Prints a message of the launcher's own.
    pub fn say(&mut self, message: &str) {
        self.push(Writer::Launcher, Stream::Stderr, format!("rankwire: {message}\n").as_bytes());
    }

    pub fn end(&mut self, rank: u32) {
        self.sinks.iter_mut().for_each(|sink| sink.merger.end(rank));
    }

    /// Undoes [`Sinks::end`].
    pub fn hold_lines(&mut self, rank: u32) {
        self.sinks.iter_mut().for_each(|sink| sink.merger.hold_lines(rank));
    }

    /// Hands what is ready to the writing threads. With `last`, that is everything.
    pub fn flush(&mut self, now: Instant, last: bool) {
        for sink in self.sinks.iter_mut().filter(|sink| sink.busy.is_none()) {
            let piece = sink.merger.take(now, last);
            sink.busy = (!piece.bytes.is_empty() && sink.pieces.send(piece).is_ok()).then_some(now);
        }
    }

    /// Takes note of an [`Event::Written`].
    pub fn written(&mut self, stream: Stream, credits: &Credits) {
        let sink = &mut self.sinks[stream as usize];
        sink.busy = None;
        sink.merger.written(credits, Instant::now());
    }

    pub fn is_drained(&self) -> bool {
        self.sinks.iter().all(|sink| sink.busy.is_none())
    }

    /// Whether all that is left waits for a reader that takes nothing.
    pub fn is_stuck(&self, now: Instant) -> bool {
        self.sinks.iter().filter_map(|sink| sink.busy).all(|since| now >= since + READER_PATIENCE)
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.sinks
            .iter()
            .filter(|sink| sink.busy.is_none())
            .filter_map(|sink| sink.merger.deadline(now))
            .min()
    }
}

fn start_writing(stream: Stream, fd: OwnedFd, events: Sender<Event>) -> io::Result<Sender<Piece>> {
    let (pieces, queue) = channel::<Piece>();
    spawn_thread("output", move || {
        let mut broken = false;
        for piece in queue {
            let mut rest = &piece.bytes[..];
            while !broken && !rest.is_empty() {
                match blocking(fd.as_fd(), PollFlags::POLLOUT, || nix::unistd::write(&fd, rest)) {
                    Ok(len) => rest = &rest[len..],
                    Err(errno) => {
                        broken = true;
                        let _ = events.send(Event::WriteFailed(stream, errno.into()));
                    }
                }
            }
            let _ = events.send(Event::Written(stream, piece.credits));
        }
    })?;
    Ok(pieces)
}
