//! PMI-1: lines of `key=value` words, one request and one reply at a time.

mod client;
mod wire;

pub(crate) use client::Client;
pub(crate) use wire::assemble;
pub use wire::{HOST_NAME_KEY, IDENTITY_KEY, Line, MAX_LINE, STORE_NAME, pairs};
