//! The parameters that both components have.

use rankwire_ptl::{Kind, Parameter};

use crate::protocol::MAX_PAYLOAD;

pub(crate) const EAGER_LIMIT: Parameter = Parameter::new(
    "eager_limit",
    Kind::Size(0, MAX_PAYLOAD as u64),
    "64KiB",
    "The longest message that is sent without asking the receiver.",
);
pub(crate) const FRAG_SIZE: Parameter = Parameter::new(
    "frag_size",
    Kind::Size(1 << 10, MAX_PAYLOAD as u64),
    "255KiB",
    "The pieces that a longer message is handed over in.",
);
pub(crate) const WINDOW: Parameter = Parameter::new(
    "window",
    Kind::Size(4 << 10, 64 << 20),
    "1MiB",
    "The most data that waits for one peer's acknowledgement.",
);
pub(crate) const PEER_TIMEOUT: Parameter = Parameter::new(
    "peer_timeout",
    Kind::Duration,
    "30s",
    "How long a peer's host may leave TCP keepalives unanswered before the peer counts as dead.",
);
pub(crate) const RETRIES: Parameter = Parameter::new(
    "retries",
    Kind::Count(1, 1_000_000),
    "40",
    "How many retransmissions in a row, half a second apart, a peer that is running may miss.",
);
pub(crate) const TIMESTAMPS: Parameter = Parameter::new(
    "timestamps",
    Kind::Flag,
    "false",
    "Whether to keep the time at which each frame's send or receive completed.",
);
