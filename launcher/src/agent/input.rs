//! Rank 0's standard input.

use mio::Token;

use super::port::Port;
use super::uplink::Uplink;
use crate::protocol::FromAgent;

pub const INPUT: Token = Token(usize::MAX - 3);

#[derive(Default)]
pub struct Input {
    pipe: Option<Port>,
    /// Chunks for which the launcher gets credit when the pipe has taken them.
    owed: usize,
    ended: bool,
}

impl Input {
    pub fn connect(&mut self, pipe: Port) {
        self.pipe = Some(pipe);
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.ended |= chunk.is_empty();
        self.owed += 1;
        if let Some(pipe) = &mut self.pipe {
            pipe.queue(chunk);
        }
    }

    /// When rank 0 closes its input the credit stops, and so the launcher stops reading.
    pub fn flush(&mut self, uplink: &mut Uplink) {
        let Some(pipe) = &mut self.pipe else { return };
        if !pipe.flush() || (self.ended && pipe.unsent() == 0) {
            self.pipe = None;
        } else if pipe.unsent() == 0 {
            (0..std::mem::take(&mut self.owed)).for_each(|_| uplink.send(FromAgent::InputCredit));
        }
    }
}
