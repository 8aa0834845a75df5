//! The channel between a rank and `rankwire run`.
//!
//! The agent on each host relays these messages without looking inside, so a new one needs only a
//! variant here and a handler at each end. Add variants last: a program may be older than its launcher.

use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::{Mutex, PoisonError};

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, getsockopt, recv, sockopt::PeerCredentials};
use serde::{Deserialize, Serialize};

use crate::environment::Socket;
use crate::explain::Snapshot;
use crate::trace::Batch;
use crate::{Error, frame};

/// The variable that holds the channel's descriptor.
pub const FD_VARIABLE: &str = "RANKWIRE_CONTROL_FD";

/// What the launcher tells a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToRank {
    /// A peer has died or cannot be reached, and the job goes on without it.
    PeerLost {
        /// The peer's rank in the world.
        rank: u32,
        /// What happened to it.
        cause: String,
    },
    /// Asks for a [`FromRank::Snapshot`], after any calls that were traced.
    Describe {
        /// What the answer is to carry.
        round: u64,
        /// Whether to include queues and counters.
        figures: bool,
    },
    /// Asks for the calls that were traced, if there are any.
    FlushTrace,
}

/// What a rank tells the launcher.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromRank {
    /// The link to a peer failed. Send this before the application can see the error, so that the
    /// launcher blames the peer and not the rank that noticed.
    LostPeer {
        /// The peer's rank in the world.
        rank: u32,
        /// What the transport saw.
        cause: String,
    },
    /// What the rank is doing.
    Snapshot {
        /// The round that it answers. With none, a wait has lasted and the rank speaks up.
        round: Option<u64>,
        /// Its state.
        snapshot: Box<Snapshot>,
    },
    /// Every peer has all that the rank sent, and it will send no more.
    Finalized,
    /// Calls that were traced.
    Trace(Batch),
}

/// A rank's end of the channel. Its descriptor becomes readable when a message arrives.
#[derive(Debug)]
pub struct Control {
    socket: Socket,
    sending: Mutex<()>,
    decoder: Mutex<frame::Decoder>,
}

impl Control {
    pub(crate) fn new(socket: Socket) -> Self {
        Self { socket, sending: Mutex::default(), decoder: Mutex::default() }
    }

    /// Sends a message. It is with the kernel on return, so it outlives the rank.
    pub fn send(&self, message: &FromRank) -> Result<(), Error> {
        let _turn = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        Ok((&self.socket).write_all(&frame::encode(message))?)
    }

    /// Takes a message without waiting. Call it until it gives `None` before sleeping on the
    /// descriptor. After [`Error::LauncherGone`] the descriptor stays readable for ever.
    pub fn try_recv(&self) -> Result<Option<ToRank>, Error> {
        let mut decoder = self.decoder.lock().unwrap_or_else(PoisonError::into_inner);
        let mut buffer = [0; 1024];
        loop {
            if let Some(message) = decoder.take()? {
                return Ok(Some(message));
            }
            match recv(self.as_fd().as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT) {
                Ok(0) => return Err(Error::LauncherGone),
                Ok(len) => decoder.feed(&buffer[..len]),
                Err(Errno::EAGAIN) => return Ok(None),
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(std::io::Error::from(errno).into()),
            }
        }
    }

    /// The process that made the socket pair, as this pid namespace knows it.
    pub(crate) fn agent_pid(&self) -> Option<u32> {
        let pid = getsockopt(&self.socket, PeerCredentials).ok()?.pid();
        u32::try_from(pid).ok().filter(|&pid| pid != 0)
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
