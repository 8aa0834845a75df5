//! What messages and receives are matched by.

/// Keeps one communicator's messages from another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context(pub u32);

/// A sender's rank in its communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub i32);

/// A message's tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(pub i32);

impl Rank {
    /// In a receive, matches every sender.
    pub const ANY: Self = Self(-1);
}

impl Tag {
    /// In a receive, matches every tag.
    pub const ANY: Self = Self(-2);
}

/// A message's address. With wildcards it is the pattern of a receive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Envelope {
    /// The receiver's context.
    pub context: Context,
    /// The sender.
    pub source: Rank,
    /// The tag.
    pub tag: Tag,
}

/// What a probe sees of a message, or a receive got of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    /// Its sender.
    pub source: Rank,
    /// Its tag.
    pub tag: Tag,
    /// Its length in bytes.
    pub len: usize,
}

/// Patterns have four shapes, by which of source and tag are wildcards.
pub(crate) const SHAPES: usize = 4;

impl Envelope {
    /// Whether this pattern matches a message.
    #[inline]
    pub fn matches(&self, message: &Self) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == Rank::ANY)
            && (self.tag == message.tag || self.tag == Tag::ANY)
    }

    pub(crate) fn shape(&self) -> usize {
        usize::from(self.source == Rank::ANY) | usize::from(self.tag == Tag::ANY) << 1
    }

    /// The one pattern of this shape that matches this message.
    pub(crate) fn widened(&self, shape: usize) -> Self {
        Self {
            context: self.context,
            source: if shape & 1 == 0 { self.source } else { Rank::ANY },
            tag: if shape & 2 == 0 { self.tag } else { Tag::ANY },
        }
    }
}
