//! A sink that keeps what it is told, and checks it against the contract.

use std::collections::{HashMap, HashSet};

use crate::{Error, HEADER_LEN, Header, PeerId, Placement, Sink, Token};

/// A frame, to send or as it arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its header.
    pub header: Header,
    /// Its payload.
    pub payload: Vec<u8>,
}

impl Frame {
    /// A frame with `len` bytes of payload, all of which depend on `number` and on their offset.
    pub fn numbered(number: usize, len: usize) -> Self {
        let mut state = number as u64;
        let mut next = || {
            state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
            state ^ state >> 32
        };
        let header = (u128::from(next()) << 64 | number as u128).to_le_bytes();
        let mut payload = Vec::with_capacity(len + HEADER_LEN);
        while payload.len() < len {
            payload.extend_from_slice(&next().to_le_bytes());
        }
        payload.truncate(len);
        Self { header, payload }
    }
}

/// Records a module's reports, and panics on one that the contract forbids.
#[derive(Default)]
pub struct Recorder {
    /// The peers whose links came up, in order.
    pub ups: Vec<PeerId>,
    /// The links that failed, in order.
    pub failures: Vec<(PeerId, Error)>,
    /// The loans that ended, in order.
    pub returns: Vec<(Token, Result<(), Error>)>,
    /// Whether to answer `place` with a placement.
    pub placing: bool,
    /// Whether to tell the module after each frame that it has enough.
    pub sated: bool,
    /// How many placements were given.
    pub placed: usize,
    frames: HashMap<PeerId, Vec<Frame>>,
    linked: HashSet<PeerId>,
    dialled: HashSet<PeerId>,
    loans: HashMap<Token, Vec<u8>>,
    placements: HashMap<Token, (PeerId, Frame)>,
    tokens: u64,
}

impl Recorder {
    /// The frames that came from `peer`, placed ones included.
    pub fn frames(&self, peer: PeerId) -> &[Frame] {
        self.frames.get(&peer).map_or(&[], Vec::as_slice)
    }

    /// Takes the frames that came from `peer`.
    pub fn take_frames(&mut self, peer: PeerId) -> Vec<Frame> {
        self.frames.remove(&peer).unwrap_or_default()
    }

    /// Whether the link to `peer` came up and has not ended.
    pub fn is_up(&self, peer: PeerId) -> bool {
        self.linked.contains(&peer)
    }

    /// How many loans and placements have not ended.
    pub fn outstanding(&self) -> usize {
        self.loans.len() + self.placements.len()
    }

    /// A token that was never used.
    pub fn token(&mut self) -> Token {
        self.tokens += 1;
        Token(self.tokens << 40 | self.tokens)
    }

    /// Notes a loan that the module took. `memory` is kept until it ends, and then overwritten.
    pub fn expect_return(&mut self, token: Token, memory: Vec<u8>) {
        self.loans.insert(token, memory);
    }

    pub(super) fn connecting(&mut self, peer: PeerId) {
        self.dialled.insert(peer);
    }

    /// Notes the end of a link, and says whether there was one, up or on its way.
    pub(super) fn forget(&mut self, peer: PeerId) -> bool {
        self.linked.remove(&peer) | self.dialled.remove(&peer)
    }

    fn check_turn_of(&self, peer: PeerId) {
        assert!(self.is_up(peer), "a frame came from {peer:?}, whose link is not up");
        let open = self.placements.values().any(|(owner, _)| *owner == peer);
        assert!(!open, "a frame from {peer:?} overtook a placement");
    }
}

// SAFETY: a placement is a heap buffer of the payload's length, kept untouched until it has landed.
unsafe impl Sink for Recorder {
    fn frame(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> bool {
        self.check_turn_of(peer);
        self.frames.entry(peer).or_default().push(Frame { header: *header, payload: payload.to_vec() });
        !self.sated
    }

    fn place(&mut self, peer: PeerId, header: &Header, len: usize) -> Option<Placement> {
        self.check_turn_of(peer);
        if !self.placing {
            return None;
        }
        let (token, mut payload) = (self.token(), vec![0; len]);
        let destination = payload.as_mut_ptr();
        self.placements.insert(token, (peer, Frame { header: *header, payload }));
        self.placed += 1;
        Some(Placement { destination, token })
    }

    fn landed(&mut self, token: Token, whole: bool) {
        let (peer, frame) = self.placements.remove(&token).expect("only an open placement lands");
        if whole {
            self.frames.entry(peer).or_default().push(frame);
        }
    }

    fn returned(&mut self, token: Token, result: Result<(), Error>) {
        let mut memory = self.loans.remove(&token).expect("only an open loan is returned");
        memory.fill(0xdd);
        std::hint::black_box(&memory);
        self.returns.push((token, result));
    }

    fn up(&mut self, peer: PeerId) {
        assert!(self.linked.insert(peer), "the link to {peer:?} came up twice");
        self.ups.push(peer);
    }

    fn failed(&mut self, peer: PeerId, cause: Error) {
        assert!(self.forget(peer), "{peer:?} has no link that could fail: {cause}");
        assert!(!cause.to_string().is_empty(), "a failure has a cause");
        self.failures.push((peer, cause));
    }
}
