//! A queue from one sender to one receiver, with no fence or locked instruction for a frame.
//!
//! Each frame takes a *slot* of one cache line, whose first word holds the frame's number and its label. The
//! consumer polls that word, so a short frame moves one line. A longer payload lies in the ring's *data*.
//!
//! A long frame is published as *unfinished* after its first piece, and its slot then says how much of it
//! is there. So the consumer can copy it out while the producer still copies it in.

mod consumer;
mod layout;
mod producer;

pub use consumer::Consumer;
pub use layout::{Layout, size_for};
pub use producer::{Producer, SHORTEST_PIECE};
