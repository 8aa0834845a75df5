//! The Noise handshake, and the keys that it gives. All cryptography is the `snow` crate's.
//!
//! The pattern `NNpsk0` is two messages. It authenticates by a key that both ends have already, and mixes in
//! a fresh Diffie-Hellman exchange, so that whoever learns the secret later cannot read a recording.

use std::io;

use snow::resolvers::{DefaultResolver, FallbackResolver, RingResolver};
use snow::{Builder, HandshakeState, StatelessTransportState};

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";

/// What encryption adds to a message.
pub const TAG_LEN: usize = 16;
/// The length of each of the handshake's messages: a public key, and a tag.
pub const MESSAGE_LEN: usize = 32 + TAG_LEN;
/// After this many bytes one way, a link that heals gets new keys. It is well within what AES-GCM allows a key.
pub const KEY_LIFE: u64 = 1 << 38;

/// The error for bytes that the peer did not send, or not now, or not to us.
pub fn forged() -> io::Error {
    io::Error::other("what arrived failed authentication, so it was changed on the way")
}

fn fault(error: snow::Error) -> io::Error {
    io::Error::other(format!("cannot set up encryption: {error}"))
}

/// One end's part in the exchange of keys.
pub struct Handshake(HandshakeState);

impl Handshake {
    /// Both ends need the same `secret` and `prologue`. The initiator speaks first.
    pub fn new(is_initiator: bool, secret: &[u8; 32], prologue: &[u8]) -> io::Result<Self> {
        let build = || {
            let resolver = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
            let builder = Builder::with_resolver(PROTOCOL.parse()?, Box::new(resolver));
            let builder = builder.psk(0, secret)?.prologue(prologue)?;
            if is_initiator { builder.build_initiator() } else { builder.build_responder() }
        };
        build().map(Self).map_err(fault)
    }

    /// Our message, if it is our turn.
    pub fn speak(&mut self) -> io::Result<Vec<u8>> {
        if !self.0.is_my_turn() || self.0.is_handshake_finished() {
            return Ok(Vec::new());
        }
        let mut message = [0; 2 * MESSAGE_LEN];
        let len = self.0.write_message(&[], &mut message).map_err(fault)?;
        Ok(message[..len].to_vec())
    }

    /// Takes the other end's message.
    pub fn hear(&mut self, message: &[u8]) -> io::Result<()> {
        self.0.read_message(message, &mut [0; MESSAGE_LEN]).map(drop).map_err(|_| forged())
    }

    /// The keys, once each end has spoken.
    pub fn finish(self) -> io::Result<Keys> {
        self.0.into_stateless_transport_mode().map(Keys).map_err(fault)
    }
}

/// A key for each direction of one connection.
pub struct Keys(StatelessTransportState);

impl Keys {
    /// Encrypts under 64 KiB into `out`, which is [`TAG_LEN`] longer. No `nonce` may be used twice.
    #[inline]
    pub(crate) fn seal(&self, nonce: u64, plain: &[u8], out: &mut [u8]) {
        self.0.write_message(nonce, plain, out).expect("a message is short enough, and has room");
    }

    /// Checks and decrypts into `out`, which is no shorter than `sealed`. Gives the length.
    #[inline]
    pub(crate) fn open(&self, nonce: u64, sealed: &[u8], out: &mut [u8]) -> io::Result<usize> {
        self.0.read_message(nonce, sealed, out).map_err(|_| forged())
    }
}

/// The keys of two ends in one process, for tests and measurements.
#[doc(hidden)]
pub fn pair() -> io::Result<[Keys; 2]> {
    let (mut first, mut second) =
        (Handshake::new(true, &[0; 32], &[])?, Handshake::new(false, &[0; 32], &[])?);
    second.hear(&first.speak()?)?;
    first.hear(&second.speak()?)?;
    Ok([first.finish()?, second.finish()?])
}
