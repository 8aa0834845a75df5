//! When messages left and arrived, as the transports saw it.

use rankwire_runtime::Purpose;

use crate::ptl::{Clock, Direction};
use crate::{Tag, World};

/// When the frame that carried or announced a message was sent or received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timestamp {
    /// The other end, by its rank in the world, if it is of this job.
    pub peer: Option<usize>,
    /// The message's tag.
    pub tag: Tag,
    /// Which way it went.
    pub direction: Direction,
    /// The time on `clock`.
    pub nanos: u64,
    /// Whether the device or the software took the time.
    pub clock: Clock,
}

impl World {
    /// Takes the timestamps of the program's messages since the last call, on all communicators.
    ///
    /// There are none unless the parameter `ud.timestamps` or `udp.timestamps` is on, and the
    /// messages travel on that transport.
    pub fn take_timestamps(&self) -> Vec<Timestamp> {
        let stamps = self.raw.worker().take_timestamps().into_iter();
        // The odd contexts carry the steps of collectives.
        let of_messages = stamps.filter(|(envelope, _)| Purpose::of(envelope.context) == Purpose::Messages);
        of_messages
            .map(|(envelope, stamp)| Timestamp {
                peer: Some(stamp.peer.index()).filter(|&rank| rank < self.size()),
                tag: envelope.tag.0 as Tag,
                direction: stamp.direction,
                nanos: stamp.nanos,
                clock: stamp.clock,
            })
            .collect()
    }
}
