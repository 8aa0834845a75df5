//! Connections between programs that were started apart.
//!
//! A client dials an `Endpoint`, and the two ends prove a secret on that socket, the `line`. The
//! `server` does so for many clients at once, and leaves them in its `backlog`. Then the two
//! groups hold a `meeting` over the line, where they swap transport addresses and become each other's
//! peers. The line is closed, and the connection is an intercommunicator and a `Tie`.
//!
//! A spawn and a join hold the same meeting, on a line of another kind.

pub mod backlog;
pub mod endpoint;
pub mod gateway;
pub mod line;
pub mod meeting;
pub mod party;
pub mod server;
pub mod tie;
