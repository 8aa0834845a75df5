//! InfiniBand's partitions. A port has a table of P_Keys, and a queue pair uses one of them.

use serde::{Deserialize, Serialize};

const FULL_MEMBER: u16 = 0x8000;

/// The number of a partition, and whether the port is a full member of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pkey(pub u16);

impl Pkey {
    /// The value of the parameter, in which `None` is `auto`.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        if text == "auto" {
            return Ok(None);
        }
        let key = text.strip_prefix("0x").and_then(|digits| u16::from_str_radix(digits, 16).ok()).map(Self);
        let key = key.filter(|key| key.partition() != 0);
        key.map(Some).ok_or_else(|| "expected auto or a P_Key such as 0x8001".to_owned())
    }

    fn partition(self) -> u16 {
        self.0 & !FULL_MEMBER
    }
}

#[cfg(any(feature = "verbs", test))]
impl Pkey {
    /// The entry of a table that is in the `wanted` partition, or in any. Limited members cannot reach each other,
    /// so it is the first with full membership, if there is one.
    pub fn choose(table: impl Iterator<Item = (u16, Self)>, wanted: Option<Self>) -> Option<(u16, Self)> {
        let is_allowed =
            |key: Self| wanted.map_or(key.partition() != 0, |it| it.partition() == key.partition());
        let mut limited = None;
        for (index, key) in table.filter(|(_, key)| is_allowed(*key)) {
            if key.0 & FULL_MEMBER != 0 {
                return Some((index, key));
            }
            limited.get_or_insert((index, key));
        }
        limited
    }

    pub fn reaches(self, other: Self) -> bool {
        self.partition() == other.partition() && (self.0 | other.0) & FULL_MEMBER != 0
    }
}

impl std::fmt::Display for Pkey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#06x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_takes_its_own_partition_and_not_the_limited_one_at_index_0() {
        let choose = |table: &[u16], wanted| {
            Pkey::choose((0..).zip(table.iter().copied().map(Pkey)), Pkey::parse(wanted).unwrap())
                .map(|it| it.0)
        };
        assert_eq!(choose(&[0x7fff, 0x8000, 0x8012, 0x8013], "auto"), Some(2));
        assert_eq!(choose(&[0xffff, 0x8012], "auto"), Some(0));
        assert_eq!(choose(&[0, 0x7fff, 0x0012], "auto"), Some(1));
        assert_eq!(choose(&[0xffff, 0x0013, 0x8013], "0x13"), Some(2));
        assert_eq!(choose(&[0xffff], "0x8013"), None);
        assert!(["12", "0x", "0x8000", "0x18001"].iter().all(|text| Pkey::parse(text).is_err()));
    }

    #[test]
    fn one_of_two_members_must_be_a_full_one() {
        assert!(Pkey(0x8012).reaches(Pkey(0x8012)) && Pkey(0x12).reaches(Pkey(0x8012)));
        assert!(!Pkey(0x12).reaches(Pkey(0x12)) && !Pkey(0xffff).reaches(Pkey(0x8012)));
    }
}
