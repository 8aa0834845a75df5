//! What each end says of itself, under its proof, and what the two then agree on.

use crate::failure::Failure;

pub(crate) const TERMS_LEN: usize = 21;

/// A dialler's word that the connection is to carry a link that exists.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    /// The link's name.
    pub link: u64,
    /// Of two connections for a link, both ends keep the one with the greater order. It is never zero.
    pub order: u64,
    /// Whether the last connection has failed, and is not merely replaced by a better one.
    pub heals: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    /// Its place among the modules of its transport.
    pub module: u16,
    /// How often it needs to hear from the other end's kernel.
    pub probe_seconds: u16,
    /// Whether it takes the connection to leave the host. The next two count only if either end does.
    pub is_exposed: bool,
    pub encrypt: bool,
    pub heal: bool,
    pub claim: Option<Claim>,
}

impl Terms {
    pub fn encode(&self) -> Vec<u8> {
        let Claim { link, order, heals } = self.claim.unwrap_or(Claim { link: 0, order: 0, heals: false });
        let flags = [self.is_exposed, self.encrypt, self.heal, heals];
        let flags = flags.into_iter().rev().fold(0, |flags, flag| flags << 1 | u8::from(flag));
        let (module, seconds) = (self.module.to_le_bytes(), self.probe_seconds.to_le_bytes());
        [&module[..], &seconds, &[flags], &link.to_le_bytes(), &order.to_le_bytes()].concat()
    }

    pub fn decode(bytes: &[u8; TERMS_LEN]) -> Self {
        let short = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        let long = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        let [is_exposed, encrypt, heal, heals] = [0, 1, 2, 3].map(|bit| bytes[4] >> bit & 1 != 0);
        let claim = Some(Claim { link: long(5), order: long(13), heals }).filter(|claim| claim.order != 0);
        Self { module: short(0), probe_seconds: short(2), is_exposed, encrypt, heal, claim }
    }

    /// Whether the connection is encrypted. The ends must want the same.
    pub fn encrypts_with(&self, theirs: &Self) -> Result<bool, Failure> {
        match (self.is_exposed || theirs.is_exposed, self.encrypt == theirs.encrypt) {
            (false, _) => Ok(false),
            (true, true) => Ok(self.encrypt),
            (true, false) => Err(Failure::Disagreement { ours: self.encrypt }),
        }
    }

    /// Whether the link outlives the connection.
    pub fn heals_with(&self, theirs: &Self) -> bool {
        (self.is_exposed || theirs.is_exposed) && self.heal && theirs.heal
    }
}
