//! The bytes of a datagram: a head, then a segment or a map of selective acknowledgements.

const TAG_AT: usize = 0;
const SEQ_AT: usize = 8;
const SERIAL_AT: usize = 12;
const ACK_AT: usize = 16;
const ECHO_AT: usize = 20;
const KIND_AT: usize = 24;

/// The length of a head.
pub(crate) const HEAD_LEN: usize = 25;
/// The longest map. Its bit `n` says that segment `ack + n` has arrived.
pub(super) const SACK_LEN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// All that the receiver knows, so that what it does not mention is missing.
    Ack = 1,
    /// A segment whose acknowledgement may wait for a ride.
    Data = 2,
    /// A segment that is to be answered with an `Ack` at once.
    UrgentData = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Head {
    pub tag: u64,
    pub kind: Kind,
    /// The segment's place in the stream.
    pub seq: u32,
    /// Counts transmissions, so that a segment has a new one each time it is sent.
    pub serial: u32,
    /// The first segment of the other direction that has not arrived.
    pub ack: u32,
    /// The highest serial of the other direction that has.
    pub echo: u32,
}

impl Head {
    pub fn encode(&self) -> [u8; HEAD_LEN] {
        let mut bytes = [0; HEAD_LEN];
        bytes[TAG_AT..SEQ_AT].copy_from_slice(&self.tag.to_le_bytes());
        for (at, field) in
            [(SEQ_AT, self.seq), (SERIAL_AT, self.serial), (ACK_AT, self.ack), (ECHO_AT, self.echo)]
        {
            bytes[at..at + 4].copy_from_slice(&field.to_le_bytes());
        }
        bytes[KIND_AT] = self.kind as u8;
        bytes
    }
}

/// A datagram of the right shape.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packet<'a> {
    pub(super) head: Head,
    pub(super) body: &'a [u8],
}

impl<'a> Packet<'a> {
    pub fn parse(datagram: &'a [u8]) -> Option<Self> {
        let (bytes, body) = datagram.split_first_chunk::<HEAD_LEN>()?;
        let kind = match bytes[KIND_AT] {
            1 if body.len() <= SACK_LEN => Kind::Ack,
            2 => Kind::Data,
            3 => Kind::UrgentData,
            _ => return None,
        };
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        let head = Head {
            tag: u64::from_le_bytes(std::array::from_fn(|i| bytes[TAG_AT + i])),
            kind,
            seq: word(SEQ_AT),
            serial: word(SERIAL_AT),
            ack: word(ACK_AT),
            echo: word(ECHO_AT),
        };
        Some(Self { head, body })
    }

    /// Names the link that it claims to belong to.
    pub fn tag(&self) -> u64 {
        self.head.tag
    }
}

/// How far `later` is past `earlier`, on a counter that wraps.
pub(super) fn distance(later: u32, earlier: u32) -> i32 {
    later.wrapping_sub(earlier) as i32
}
