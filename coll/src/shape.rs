//! A call without its memory.

use rankwire_p2p::Buffer;

use crate::collective::Collective;
use crate::kind::Kind;

/// The part of a shape that has one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    pub kind: Kind,
    pub root: i32,
    pub element: usize,
    pub commutative: bool,
    pub is_blocking: bool,
    pub has_slots: bool,
    pub is_grid: bool,
}

/// All that a schedule depends on in its call. See [`Collective`] for the fields.
#[derive(Clone, Debug)]
pub struct Shape {
    pub outline: Outline,
    pub send: Vec<usize>,
    pub recv: Vec<usize>,
    pub lens: Vec<usize>,
    pub sources: Vec<i32>,
    pub destinations: Vec<i32>,
}

impl Shape {
    pub fn new(outline: Outline, call: &Collective<'_>) -> Self {
        let lens = |buffers: &[Buffer]| buffers.iter().map(|buffer| buffer.len).collect();
        let (sources, destinations) = (call.neighbors.sources.into(), call.neighbors.destinations.into());
        Self {
            outline,
            send: lens(call.send),
            recv: lens(call.recv),
            lens: call.lens.into(),
            sources,
            destinations,
        }
    }

    /// Whether [`Shape::new`] would give the same.
    #[inline(always)]
    pub fn is_that_of(&self, outline: &Outline, call: &Collective<'_>) -> bool {
        // These lists are short, so a call of `memcmp` would cost more than it saves.
        #[inline(always)]
        fn agree<A, B>(ours: &[A], theirs: &[B], same: impl Fn(&A, &B) -> bool) -> bool {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| same(ours, theirs))
        }
        self.outline == *outline
            && agree(&self.recv, call.recv, |len, buffer| *len == buffer.len)
            && agree(&self.send, call.send, |len, buffer| *len == buffer.len)
            && agree(&self.lens, call.lens, PartialEq::eq)
            && agree(&self.sources, call.neighbors.sources, PartialEq::eq)
            && agree(&self.destinations, call.neighbors.destinations, PartialEq::eq)
    }
}
