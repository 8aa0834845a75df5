//! What the protocol counts.

/// The figures of any number of sessions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub frames_sent: u64,
    pub frames_received: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub retransmissions: u64,
    pub timeouts: u64,
    pub duplicates: u64,
    pub out_of_order: u64,
}
