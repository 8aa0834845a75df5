//! Communicators.

use std::ops::Deref;
use std::sync::Arc;

use rankwire_pml::Context;

use crate::{Buffer, Call, Channel, Engine, Error, Purpose, Route};

/// A group of ranks, with a channel for the program's messages and one for collectives.
pub struct Comm {
    messages: Channel,
    collectives: Channel,
}

impl Comm {
    /// A communicator in which we are `rank`. `context` is ours, from [`Engine::new_context`].
    pub fn new(engine: &Arc<Engine>, context: Context, rank: i32, routes: Arc<[Route]>) -> Self {
        let channel = |purpose| Channel::new(Arc::clone(engine), context, rank, Arc::clone(&routes), purpose);
        Self { messages: channel(Purpose::Messages), collectives: channel(Purpose::Collectives) }
    }

    /// The number of ranks.
    pub fn size(&self) -> i32 {
        self.routes().len() as i32
    }

    /// Returns when every rank has called it.
    pub fn barrier(&self, call: &Call) -> Result<(), Error> {
        let (rank, size) = (i64::from(self.rank()), i64::from(self.size()));
        for distance in (0..31).map(|round| 1 << round).take_while(|&distance| distance < size) {
            let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
            // SAFETY: both buffers are empty.
            unsafe {
                self.collectives.sendrecv(
                    (to as i32, 0, Buffer::EMPTY),
                    (from as i32, 0, Buffer::EMPTY),
                    call,
                )
            }?;
        }
        Ok(())
    }
}

impl Deref for Comm {
    type Target = Channel;

    #[inline]
    fn deref(&self) -> &Channel {
        &self.messages
    }
}
