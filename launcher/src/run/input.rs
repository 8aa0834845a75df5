//! Reads the launcher's standard input, no faster than rank 0 takes it.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::signal::{SigSet, Signal};

use super::event::Event;
use super::threads::{blocking, spawn_thread};

const CHUNK: usize = 64 << 10;
const CHUNKS_IN_FLIGHT: usize = 4;

/// Starts reading. Each `()` sent on the result allows one more chunk.
pub fn forward(events: Sender<Event>) -> io::Result<Sender<()>> {
    let (credit, credits) = channel();
    spawn_thread("stdin", move || {
        // A job in the background then gets EIO from its terminal, and is not stopped.
        let _ = SigSet::from(Signal::SIGTTIN).thread_block();
        for () in std::iter::repeat_n((), CHUNKS_IN_FLIGHT).chain(credits) {
            let chunk = read_chunk();
            let ended = chunk.is_empty();
            if events.send(Event::Input(chunk)).is_err() || ended {
                return;
            }
        }
    })?;
    Ok(credit)
}

fn read_chunk() -> Vec<u8> {
    let (stdin, mut chunk) = (io::stdin(), vec![0; CHUNK]);
    loop {
        match blocking(stdin.as_fd(), PollFlags::POLLIN, || nix::unistd::read(&stdin, &mut chunk)) {
            // Nothing announces that the job has come to the foreground.
            Err(Errno::EIO) if stdin.is_terminal() => std::thread::sleep(Duration::from_millis(200)),
            outcome => {
                chunk.truncate(outcome.unwrap_or(0));
                return chunk;
            }
        }
    }
}
