//! Why a connection came to nothing, in words.

use std::fmt;
use std::io::{self, ErrorKind};

use nix::sys::resource::{Resource, getrlimit};

/// The order is that of how much each tells about the peer, the most first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Failure {
    WrongSecret,
    /// One end wants encryption and the other does not.
    Disagreement {
        ours: bool,
    },
    /// The peer has dropped the link that we dialled for.
    Forgotten,
    /// The other end is no peer that we can talk to.
    Handshake(String),
    OutOfDescriptors,
    PeerOutOfDescriptors,
    /// A live peer does this to a dialler that is slow, or one of a flood.
    HungUp,
    /// A Unix socket's queue is full.
    Busy,
    NobodyListens,
    /// The address leads to someone else.
    Stranger,
    /// The address leads nowhere.
    Network(String),
}

impl From<rankwire_ptl::Error> for Failure {
    fn from(error: rankwire_ptl::Error) -> Self {
        Self::Handshake(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            _ if is_hang_up(&error) => Self::HungUp,
            _ if is_out_of_descriptors(&error) => Self::OutOfDescriptors,
            ErrorKind::WouldBlock => Self::Busy,
            ErrorKind::ConnectionRefused | ErrorKind::NotFound => Self::NobodyListens,
            _ => Self::Network(plain(&error)),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WrongSecret => "the other end does not have the same secret",
            Self::Disagreement { ours } => {
                let advice = "give both the same value, with --set or RANKWIRE_LINK_ENCRYPT";
                return write!(f, "link.encrypt is {ours} here and {} at the other end; {advice}", !ours);
            }
            Self::Forgotten => "the peer has dropped the link",
            Self::Stranger => "another rank or job answered",
            Self::Handshake(cause) | Self::Network(cause) => cause,
            Self::OutOfDescriptors => {
                let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or_default();
                return write!(f, "out of file descriptors (the limit is {limit})");
            }
            Self::PeerOutOfDescriptors => "the peer is out of file descriptors",
            Self::HungUp => "the other end hung up during each handshake",
            Self::Busy => "its queue is full",
            Self::NobodyListens => "connection refused",
        })
    }
}

/// What to do about running out of descriptors in a job of `size` ranks.
pub(crate) fn descriptor_advice(size: u32) -> String {
    format!(
        "a rank needs one for each peer on each interface, so raise the hard limit (`ulimit -Hn`) \
         to {} or more above what the program itself opens",
        2 * u64::from(size) + 64
    )
}

pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Whether the other end closed the connection, or somebody reset it.
pub fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof, WriteZero};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof | WriteZero)
}

/// An error in words, without its number.
pub fn plain(error: &io::Error) -> String {
    let text = error.to_string();
    text.split_once(" (os error").map_or_else(|| text.clone(), |(words, _)| words.to_lowercase())
}
