//! Access to a peer's memory.

use crate::{Error, PeerId, Token};

/// Memory of ours that peers can reach. Its value belongs to the domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region(pub u64);

/// A peer's region, as we hold it. Its value belongs to the domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteKey(pub u64);

/// What peers may do to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read it.
    Read,
    /// Read and write it.
    ReadWrite,
}

/// How far a read or a write has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// All of it is done, and no loan remains.
    Done,
    /// The local memory is lent until [`Sink::returned`](crate::Sink::returned) names the token.
    Started,
}

/// Reads and writes a peer's memory through keys that the peer sent in frames.
///
/// # Safety
/// The domain, and a peer acting for it, touch local memory only within the length given, and only
/// until the loan or the registration has ended. An error from `read` or `write` leaves no loan.
pub unsafe trait MemoryDomain {
    /// Whether `peer`, whose link is up, should get a key to `len` bytes rather than fragments.
    fn serves(&self, peer: PeerId, len: usize) -> bool;

    /// Opens memory to the holders of its key.
    ///
    /// # Safety
    /// The memory stays valid for `access` until `deregister`, or until the module is dropped.
    unsafe fn register(&mut self, start: *mut u8, len: usize, access: Access) -> Result<Region, Error>;

    /// Closes a region.
    fn deregister(&mut self, region: Region);

    /// Appends the region's key, of at most 128 bytes, for `peer` to unpack.
    fn pack_key(&mut self, region: Region, peer: PeerId, out: &mut Vec<u8>);

    /// Takes up a key from `peer`. The bytes are not to be trusted.
    fn unpack_key(&mut self, peer: PeerId, packed: &[u8]) -> Result<RemoteKey, Error>;

    /// Gives up a key, once no transfer uses it. Its link may have ended.
    fn release_key(&mut self, key: RemoteKey);

    /// Copies `len` bytes, of any number, from `offset` in the peer's region. A domain that is short
    /// of resources queues the work.
    ///
    /// # Safety
    /// `into` is valid for writes of `len` bytes until the loan ends.
    unsafe fn read(
        &mut self,
        key: RemoteKey,
        offset: usize,
        into: *mut u8,
        len: usize,
        token: Token,
    ) -> Result<Transfer, Error>;

    /// Copies `len` bytes to `offset` in the peer's region. They are there when the loan ends.
    ///
    /// # Safety
    /// `from` is valid for reads of `len` bytes until the loan ends.
    unsafe fn write(
        &mut self,
        key: RemoteKey,
        offset: usize,
        from: *const u8,
        len: usize,
        token: Token,
    ) -> Result<Transfer, Error>;
}
