//! The agent's line to the launcher: its standard input and output.

use std::io;
use std::os::fd::AsFd;

use mio::{Interest, Registry, Token};
use rankwire_bootstrap::frame;

use super::port::Port;
use crate::protocol::{FromAgent, Terminated, ToAgent, greeting};

pub struct Uplink {
    input: Port,
    output: Port,
    decoder: frame::Decoder,
    lost: bool,
}

impl Uplink {
    /// Takes over the standard streams, and greets the launcher.
    pub fn open(registry: &Registry, token: Token) -> io::Result<Self> {
        let input =
            Port::new(io::stdin().as_fd().try_clone_to_owned()?, registry, token, Interest::READABLE)?;
        let mut output =
            Port::new(io::stdout().as_fd().try_clone_to_owned()?, registry, token, Interest::WRITABLE)?;
        output.queue(format!("\n{}\n", greeting()).as_bytes());
        Ok(Self { input, output, decoder: frame::Decoder::default(), lost: false })
    }

    /// Queues a message for the next [`Uplink::flush`].
    pub fn send(&mut self, message: FromAgent) {
        if !self.lost {
            let message: Terminated = (message, b'\n');
            self.output.queue(&frame::encode(&message));
        }
    }

    pub fn flush(&mut self) {
        self.lost |= !self.output.flush();
    }

    pub fn receive(&mut self) -> Vec<ToAgent> {
        self.decoder.feed(&self.input.read(usize::MAX));
        let mut messages = Vec::new();
        while !self.lost {
            match self.decoder.take() {
                Ok(Some(message)) => messages.push(message),
                Ok(None) => break,
                Err(_) => self.lost = true,
            }
        }
        self.lost |= !self.input.is_open();
        messages
    }

    pub fn give_up(&mut self) {
        self.lost = true;
    }

    pub fn is_lost(&self) -> bool {
        self.lost
    }

    pub fn is_drained(&self) -> bool {
        self.lost || self.output.unsent() == 0
    }
}
