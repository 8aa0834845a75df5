//! PMIx, through the site's own library, which is loaded only when a launcher offers it.

mod client;
mod library;

pub(crate) use client::{Client, is_offered};
