//! The ranks and tags that address a message.

use rankwire_runtime::{ANY_SOURCE, ANY_TAG, NULL_RANK};

use crate::{Error, ErrorKind, Result};

/// A number from 0 to [`MAX_TAG`] by which a receive picks its message.
pub type Tag = u32;

/// The highest tag.
pub const MAX_TAG: Tag = i32::MAX as Tag;

/// In a receive or a probe, matches every source or every tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Where a message goes: a rank as a `usize`, or an `Option<usize>`.
///
/// `None` is the *null peer*, such as the neighbour past the edge of a [`Grid`](crate::Grid). A send
/// to it does nothing, and a receive from it ends at once and leaves the buffer as it was.
pub trait Destination: Source {}

/// Whose messages a receive matches: a [`Destination`], or [`Any`].
pub trait Source: sealed::Rank + Copy + Send + 'static {}

/// Which tags a receive matches: one [`Tag`], or [`Any`].
pub trait TagPattern: sealed::Tag + Copy + Send + 'static {}

pub(crate) mod sealed {
    use crate::Result;

    pub trait Rank {
        fn raw_rank(self) -> Result<i32>;
    }

    pub trait Tag {
        fn raw_tag(self) -> Result<i32>;
    }
}

impl Destination for usize {}
impl Source for usize {}
impl sealed::Rank for usize {
    #[inline(always)]
    fn raw_rank(self) -> Result<i32> {
        i32::try_from(self).map_err(|_| no_such_rank(self))
    }
}

impl Destination for Option<usize> {}
impl Source for Option<usize> {}
impl sealed::Rank for Option<usize> {
    #[inline(always)]
    fn raw_rank(self) -> Result<i32> {
        self.map_or(Ok(NULL_RANK), usize::raw_rank)
    }
}

impl Source for Any {}
impl sealed::Rank for Any {
    #[inline(always)]
    fn raw_rank(self) -> Result<i32> {
        Ok(ANY_SOURCE)
    }
}

impl TagPattern for Tag {}
impl sealed::Tag for Tag {
    #[inline(always)]
    fn raw_tag(self) -> Result<i32> {
        i32::try_from(self).map_err(|_| no_such_tag(self))
    }
}

impl TagPattern for Any {}
impl sealed::Tag for Any {
    #[inline(always)]
    fn raw_tag(self) -> Result<i32> {
        Ok(ANY_TAG)
    }
}

/// A rank and a tag as the runtime takes them.
#[inline(always)]
pub(crate) fn envelope(rank: impl Source, tag: impl TagPattern) -> Result<(i32, i32)> {
    Ok((rank.raw_rank()?, tag.raw_tag()?))
}

#[cold]
fn no_such_rank(rank: usize) -> Error {
    Error::new(
        ErrorKind::InvalidRank,
        format!("rank {rank} is not in the communicator; the null peer is None"),
    )
}

#[cold]
fn no_such_tag(tag: Tag) -> Error {
    Error::new(ErrorKind::InvalidTag, format!("tag {tag} is not from 0 to {MAX_TAG}"))
}
