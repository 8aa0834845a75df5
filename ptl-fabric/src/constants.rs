//! What all ranks agree on.

pub const NAME: &str = "fabric";

/// The longest payload. It is the same on every rank, because receives are posted ahead.
pub const MAX_PAYLOAD: usize = 64 << 10;

/// What a message has before its frame.
#[cfg(feature = "fabric")]
pub const PREFIX_LEN: usize = 16;

/// The longest message that a provider is asked to carry.
#[cfg(feature = "fabric")]
pub const MAX_MESSAGE: usize = PREFIX_LEN + rankwire_ptl::HEADER_LEN + MAX_PAYLOAD;
