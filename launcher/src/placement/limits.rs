//! The largest job, and the longest name of a host or a user.

pub const MAX_RANKS: u32 = 1 << 20;
pub const MAX_HOSTS: usize = 1 << 16;
pub const MAX_NAME: usize = 255;
