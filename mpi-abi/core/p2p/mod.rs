//! Point-to-point communication.

pub mod buffered;
pub mod exchange;
pub mod partitioned;
pub mod persistent;
pub mod probe;
pub mod transfer;
