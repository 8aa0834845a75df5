//! The calls that a rank records for `rankwire run --trace`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// What a rank has recorded since its last batch. Times are nanoseconds on its monotonic clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// When the batch was sent.
    pub clock: u64,
    /// In the order of their ends.
    pub events: Vec<Event>,
    /// How many events the rank has dropped since its start.
    pub dropped: u64,
}

/// A call, or a part of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The function, as the program knows it.
    pub name: Cow<'static, str>,
    /// The caller's file and line.
    pub location: Option<(Cow<'static, str>, u32)>,
    /// The kernel's id of the calling thread.
    pub thread: u32,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// It is a poll that found nothing, or a part of a call that has more.
    pub goes_on: bool,
    /// The message whose send began here, or whose receive ended here.
    pub message: Option<Message>,
}

impl Event {
    /// Whether the two are shown as one call.
    pub fn is_continued_by(&self, next: &Self) -> bool {
        /// After a longer gap, in nanoseconds, the program has done something else in between.
        const GAP: u64 = 20_000;
        self.goes_on
            && (self.thread, &self.name) == (next.thread, &next.name)
            && next.start.saturating_sub(self.end) < GAP
    }
}

/// One end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// Which end.
    pub side: Side,
    /// The other end's rank in the world.
    pub peer: u32,
    /// The receiver's context.
    pub context: u32,
    /// The tag.
    pub tag: i32,
    /// Its length.
    pub bytes: u64,
    /// Grows with each operation that the rank starts. Messages with one envelope match in this order.
    pub order: u64,
}

/// An end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    /// Its send began.
    Sent,
    /// Its receive ended.
    Received,
    /// The send with this `order` turned out to be cancelled.
    Cancelled,
}

/// The monotonic clock, in nanoseconds.
pub fn clock() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
    std::time::Duration::from(time).as_nanos() as u64
}
