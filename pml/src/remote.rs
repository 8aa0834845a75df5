//! What is kept for each peer in use.

use std::collections::VecDeque;

use rankwire_ptl::Header;

use crate::burst::Burst;
use crate::credit::Account;
use crate::failure::Failure;
use crate::handle::RequestId;

/// An entry in a peer's backlog.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outgoing {
    /// A send. Its kind of frame is chosen as it leaves.
    Send(RequestId),
    /// Our first credit. It counts as no frame, since nothing is lost with it.
    Grant,
    /// A frame, and the handle that is its payload, if any.
    Control(Header, Option<RequestId>),
}

/// The set bits of a mask of modules.
pub(crate) fn members(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let module = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(module)
    })
}

#[derive(Default)]
pub(crate) struct Remote {
    /// A message shorter than this may go straight to `primary`, if the backlog is empty.
    pub direct: usize,
    /// The module that carries all but data fragments.
    pub primary: Option<usize>,
    pub account: Account,
    /// Whether its first credit has come. Until then, messages wait.
    pub heard_grant: bool,
    pub backlog: VecDeque<Outgoing>,
    pub burst: Burst,
    pub frames_sent: u64,
    pub frames_handled: u64,

    /// Masks of modules: those whose link is up, on its way, and has carried a frame.
    pub up: u64,
    pub dialling: u64,
    pub used: u64,
    /// Whether we need a link, and the priority of the modules that were tried last.
    pub wanted: bool,
    pub tried: Option<u32>,
    /// Whether the dials have started over, after a link that failed unused.
    pub has_retried: bool,
    /// Whether its address has been asked for.
    pub looked_up: bool,
    /// Why each module that was tried gave no link.
    pub causes: Vec<String>,

    /// Sends that have their CTS, and have fragments left.
    pub streams: VecDeque<u32>,
    /// The first stream's next fragment, if it had to be packed.
    pub staged: Vec<u8>,
    /// The module that took the last fragment.
    pub last_rail: usize,
    pub credit_due: bool,
    pub on_agenda: bool,

    /// Sends to the peer that are not done.
    pub sending: usize,
    /// Matched receives from it that are not done.
    pub receiving: usize,
    /// Its messages that wait here without their bytes.
    pub offers: usize,
    /// Its links have failed, and the verdict on that is awaited.
    pub is_suspect: bool,
    pub parting: Parting,
    /// Why nothing more moves. The links are dropped once this is set.
    pub ended: Option<Failure>,
    pub disconnected: bool,
}

impl Remote {
    /// Whether its link is up, with nothing that a new frame would overtake.
    #[inline]
    pub fn is_clear(&self) -> bool {
        self.direct != 0 && self.backlog.is_empty()
    }
}

/// How far the goodbyes have come.
#[derive(Clone, Copy, Default)]
pub(crate) struct Parting {
    /// We mean to close.
    pub closing: bool,
    pub said_goodbye: bool,
    pub heard_goodbye: bool,
    pub said_farewell: bool,
}

impl Parting {
    pub fn begun(&self) -> bool {
        self.closing || self.heard_goodbye
    }
}
