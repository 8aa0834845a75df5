//! The server's half of the challenge that opens a line.

use std::io::{self, Read};
use std::time::Instant;

use rankwire_ptl::handshake::{Challenge, HELLO_LEN, Hello, PROOF_LEN, Role};
use socket2::Socket;

use super::endpoint::Terms;
use super::line::{self, PATIENCE, REFUSAL};

/// A client that has not proved itself yet.
pub struct Stranger {
    pub socket: Socket,
    pub deadline: Instant,
    /// What has come of its hello, and later of its proof.
    heard: Vec<u8>,
    challenge: Option<Challenge>,
}

impl Stranger {
    pub fn new(socket: Socket) -> Self {
        Self { socket, deadline: Instant::now() + PATIENCE, heard: Vec::new(), challenge: None }
    }

    /// Reads what it has sent, and answers. Gives the challenge once that has been met.
    pub fn hear(&mut self, terms: &Terms) -> io::Result<Option<Challenge>> {
        let missing = if self.challenge.is_some() { PROOF_LEN } else { HELLO_LEN } - self.heard.len();
        match (&self.socket).take(missing as u64).read_to_end(&mut self.heard) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            read => read?,
        };
        let heard = std::mem::take(&mut self.heard);
        let cut_short = |_| io::Error::from(io::ErrorKind::UnexpectedEof);
        if let Some(challenge) = self.challenge.take() {
            let verdict = challenge.verify(&heard.try_into().map_err(cut_short)?);
            line::write_all(&self.socket, &if verdict.is_ok() { challenge.proof() } else { REFUSAL })?;
            return verdict.map(|()| Some(challenge)).map_err(io::Error::other);
        }
        let (theirs, (peer, ours)) = (heard.try_into().map_err(cut_short)?, line::hello(terms)?);
        // Our hello goes out in any case, as it tells a client of another release which one we are.
        line::write_all(&self.socket, ours.as_bytes())?;
        let challenge =
            Hello::parse(&theirs).and_then(|theirs| Challenge::new(&peer, Role::Acceptor, &ours, &theirs));
        self.challenge = Some(challenge.map_err(io::Error::other)?);
        Ok(None)
    }
}
