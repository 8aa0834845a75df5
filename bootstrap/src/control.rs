//! The channel between a rank and `rankwire run`.
//!
//! The agent on each host relays these messages without looking inside, so a new one needs only a
//! variant here and a handler at each end. Add variants last: a program may be older than its launcher.
//!
//! Ranks are *job ranks*: those of the first world, and after them those of each world that was spawned.

use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::{Mutex, PoisonError};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{MsgFlags, getsockopt, recv, sockopt::PeerCredentials};
use rankwire_diagnose::hang::Snapshot;
use rankwire_diagnose::joins::Process;
use rankwire_diagnose::stack::{Frame, LONGEST_PATH};
use rankwire_diagnose::trace::Batch;
use serde::{Deserialize, Serialize};

use crate::environment::Socket;
use crate::error::Error;
use crate::frame;
use crate::request::{Answer, Request};

/// The variable that holds the channel's descriptor.
pub const FD_VARIABLE: &str = "RANKWIRE_CONTROL_FD";

/// The variable that holds a process's job rank.
pub const JOB_RANK_VARIABLE: &str = "RANKWIRE_JOB_RANK";

/// What the launcher tells a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToRank {
    /// A peer has died or cannot be reached, and the job goes on without it.
    PeerLost {
        /// The peer.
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
    /// Answers [`FromRank::AwaitsVerdict`].
    Verdict {
        /// The peer that was lost.
        rank: u32,
        /// Whether the job is being ended, for a cause that has been printed.
        ends_job: bool,
        /// Whether the peer had finalized, so that it is no loss.
        finalized: bool,
    },
    /// Answers [`FromRank::Asks`].
    Answers {
        /// The request's.
        ticket: u64,
        /// What came of it.
        answer: Answer,
    },
}

/// What a rank tells the launcher. A signal handler, which cannot allocate, borrows its `Path`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromRank<Path = Vec<u8>> {
    /// The link to a peer failed. Send this before the application can see the error, so that the
    /// launcher blames the peer and not the rank that noticed.
    LostPeer {
        /// The peer.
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
    /// This process calls init. Its ancestors below the agent follow it.
    Joined(Vec<Process>),
    /// Where a wait that lasts was called, if its snapshot does not say.
    Waits {
        /// The kernel's id of the thread.
        thread: u32,
        /// The wait's number.
        serial: u64,
        /// The program's call.
        caller: Frame<Path>,
    },
    /// One frame of the thread in which a fatal signal arose.
    Crashed {
        /// 0 for the innermost.
        depth: u8,
        /// The frame.
        frame: Frame<Path>,
    },
    /// The rank keeps the loss of a peer from its program, until a [`ToRank::Verdict`].
    AwaitsVerdict {
        /// The peer.
        rank: u32,
    },
    /// The rank waits for a [`ToRank::Answers`].
    Asks {
        /// Tells the request from the rank's others.
        ticket: u64,
        /// What it wants.
        request: Request,
    },
    /// A spawned world is linked to its parents, so a failure in it is now one of the job. Its ranks and the one that
    /// spawned it all say so, as any of them may be the first to end.
    Met {
        /// The job rank of its first process.
        world: u32,
    },
    /// The first of the rank's links has healed.
    Healed {
        /// What to tell the user, if it is the first of the job.
        notice: String,
    },
    /// The spawn of a world has failed for its parents, so its processes are of no use.
    Abandons {
        /// The job rank of the first of them.
        world: u32,
    },
    /// A line for the user on why an RDMA adapter goes unused. Only the job's first is shown.
    IdleAdapter(String),
}

/// Held while a message is written. A process has one channel.
static SENDING: Mutex<()> = Mutex::new(());

/// A rank's end of the channel. Its descriptor becomes readable when a message arrives.
#[derive(Debug)]
pub struct Control {
    socket: Socket,
    decoder: Mutex<frame::Decoder>,
}

impl Control {
    pub(crate) fn new(socket: Socket) -> Self {
        Self { socket, decoder: Mutex::default() }
    }

    /// Sends a message. It is with the kernel on return, so it outlives the rank.
    pub fn send(&self, message: &FromRank) -> Result<(), Error> {
        let _turn = SENDING.lock().unwrap_or_else(PoisonError::into_inner);
        Ok((&self.socket).write_all(&frame::encode(message))?)
    }

    /// Gives a function that sends [`FromRank::Crashed`], and that a signal handler may call.
    pub fn crash_reporter(&self) -> impl Fn(u8, Frame<&[u8]>) + Send + Sync + use<> {
        let socket = self.socket;
        move |depth, frame| {
            let _turn = SENDING.lock().unwrap_or_else(PoisonError::into_inner);
            let mut buffer = [0; LONGEST_PATH + 32];
            if let Some(bytes) = frame::encode_into(&FromRank::Crashed { depth, frame }, &mut buffer) {
                let _ = (&socket).write_all(bytes);
            }
        }
    }

    /// Waits until a message may have come, or for `milliseconds`.
    pub fn wait(&self, milliseconds: u16) {
        let _ = poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], milliseconds);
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
