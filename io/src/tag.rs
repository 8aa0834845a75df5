//! The tags on a file's own communicator.

/// Asks rank 0 to move the shared pointer.
pub const ADVANCE: i32 = 0;
/// Says where the shared pointer was.
pub const POSITION: i32 = 1;
/// Tells an aggregator which bytes of its window a rank accesses.
pub const PIECE: i32 = 2;
/// Those bytes.
pub const DATA: i32 = 3;
