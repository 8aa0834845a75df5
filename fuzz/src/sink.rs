//! A sink that checks what a transport does with the memory it is lent.

use rankwire_ptl::{Error, Header, PeerId, Placement, Sink, Token};

const GUARD: [u8; 64] = [0xa5; 64];

/// A buffer between two guards, which are checked when it is dropped.
pub struct Guarded(Vec<u8>);

impl Guarded {
    pub fn new(len: usize) -> Self {
        Self(vec![GUARD[0]; len + 2 * GUARD.len()])
    }

    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().wrapping_add(GUARD.len())
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        assert!(self.0.starts_with(&GUARD) && self.0.ends_with(&GUARD), "a write outside a buffer");
    }
}

/// A frame's header decides whether it gets a place, and whether the turn goes on.
#[derive(Default)]
pub struct CheckingSink(Option<Guarded>);

impl CheckingSink {
    /// Checks that a link that ends gives back the placement that it had, and no other.
    pub fn end(self, abandoned: Option<Token>) {
        assert_eq!(self.0.is_some(), abandoned.is_some());
    }
}

// SAFETY: a placement's buffer has the length that was asked for, and is kept until it has landed.
unsafe impl Sink for CheckingSink {
    fn frame(&mut self, _: PeerId, header: &Header, _: &[u8]) -> bool {
        assert!(self.0.is_none(), "a frame overtook a placement");
        header[0] & 2 == 0
    }

    fn place(&mut self, _: PeerId, header: &Header, len: usize) -> Option<Placement> {
        assert!(self.0.is_none(), "two placements at once");
        (header[0] & 1 != 0 && len <= 1 << 16)
            .then(|| Placement { destination: self.0.insert(Guarded::new(len)).start(), token: Token(0) })
    }

    fn landed(&mut self, _: Token, _: bool) {
        self.0.take().expect("something was placed");
    }

    fn returned(&mut self, _: Token, _: Result<(), Error>) {}

    fn up(&mut self, _: PeerId) {}

    fn failed(&mut self, _: PeerId, _: Error) {}
}
