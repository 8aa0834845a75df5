//! Bounds what a receiver holds unasked.
//!
//! Half of the budget is given out as *shares*: a peer sends whole messages only while it has credit
//! from its share, and gets the credit back as they are received. The other half is the *reserve*,
//! from which the receiver fetches the messages of senders that ran out. What modules keep for replay comes
//! out of the reserve.

use crate::frame::{Breach, MAX_CREDIT};

/// Credit is counted in units of this many bytes.
const UNIT: usize = 64;
/// What a message costs beyond its bytes, in units.
const OVERHEAD: u32 = 2;
/// A peer's share when its link opens, while the budget lasts.
const FIRST_SHARE: u32 = units(16 << 10);
/// A share grows to hold this many messages, within these bounds, although its peer never runs out.
const BUSY_MESSAGES: u32 = 64;
const BUSY_SHARES: (u32, u32) = (units(128 << 10), units(512 << 10));
/// In a large job a busy peer's share still grows to this, while the budget lasts.
const FAIR_SHARE: u32 = units(256 << 10);
/// About 4 MiB, all of which one frame can give back.
const LARGEST_SHARE: u32 = MAX_CREDIT;
/// What a message in the reserve costs beyond its bytes.
const RESERVE_OVERHEAD: usize = 512;

const fn units(bytes: usize) -> u32 {
    let units = bytes / UNIT;
    if units > 1 << 28 { 1 << 28 } else { units as u32 }
}

/// What a whole message of `len` bytes costs its sender.
#[inline]
pub(crate) fn cost(len: usize) -> u32 {
    units(len + (UNIT - 1)) + OVERHEAD
}

/// [`cost`], for a length that is a frame's, or that the caller goes on to check against an eager limit.
#[inline(always)]
pub(crate) fn eager_cost(len: usize) -> u32 {
    (len.wrapping_add(UNIT - 1 + OVERHEAD as usize * UNIT) / UNIT) as u32
}

/// What a waiting message takes up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Charge {
    #[default]
    Nothing,
    Share(u32),
    Reserve(usize),
}

/// The credit between this rank and one peer, in both directions.
#[derive(Default)]
pub(crate) struct Account {
    /// What we may spend.
    pub available: u32,
    /// What we are yet to give back.
    pub owed: u32,
    /// What the peer may spend, as far as we have seen.
    granted: u32,
    share: u32,
    /// What the peer was granted as its link opened, once it has.
    pub first: Option<u32>,
}

impl Account {
    /// A frame left that cost `cost`, and carried all that we owed.
    #[inline]
    pub fn sent(&mut self, cost: u32) {
        self.available -= cost;
        self.granted += std::mem::take(&mut self.owed);
    }

    /// A frame arrived that cost `cost`, and carried `credit`.
    #[inline]
    pub fn received(&mut self, cost: u32, credit: u32) -> Result<(), Breach> {
        self.available = self.available.wrapping_add(credit);
        self.granted = self.granted.checked_sub(cost).ok_or("it sent more than its credit allows")?;
        Ok(())
    }

    /// A message was received. Returns whether what we owe now deserves a frame of its own.
    #[inline]
    pub fn release(&mut self, cost: u32) -> bool {
        self.owed += cost;
        self.owed >= self.share / 2
    }
}

/// What is left of the budget.
pub(crate) struct Budget {
    unshared: u32,
    kept: u32,
    largest_share: u32,
    reserve: usize,
}

impl Budget {
    pub fn new(bytes: usize, job_size: u32) -> Self {
        let unshared = units(bytes / 2);
        let largest_share = (unshared / job_size.saturating_sub(1).max(1)).clamp(FAIR_SHARE, LARGEST_SHARE);
        Self { unshared, kept: unshared / 2, largest_share, reserve: bytes / 2 }
    }

    /// Gives a peer its first share, unless it has had one. That may be nothing.
    pub fn open(&mut self, account: &mut Account) {
        if account.first.is_none() {
            let first = FIRST_SHARE.min(self.unshared).min(self.largest_share.saturating_sub(account.share));
            self.unshared -= first;
            account.share += first;
            account.granted += first;
            account.first = Some(first);
        }
    }

    /// Raises the share of a peer that had no credit for `len` bytes.
    pub fn raise(&mut self, account: &mut Account, len: usize) {
        self.grow(account, (2 * account.share).max(cost(len).saturating_mul(4)).min(self.largest_share));
    }

    /// Raises the share of a peer whose credit needs a frame of its own, so that a reply can carry it next
    /// time, also for a message that costs `cost`. Half of what there is to share is kept for peers that run out.
    pub fn widen(&mut self, account: &mut Account, cost: u32) {
        if self.unshared > self.kept {
            let busy = cost.saturating_mul(BUSY_MESSAGES).clamp(BUSY_SHARES.0, BUSY_SHARES.1);
            let enough = busy.max(cost.saturating_mul(4)).min(self.largest_share);
            self.grow(account, (2 * account.share).min(enough));
        }
    }

    fn grow(&mut self, account: &mut Account, wanted: u32) {
        let more = wanted.saturating_sub(account.share).min(self.unshared);
        self.unshared -= more;
        account.share += more;
        account.owed += more;
    }

    /// Takes back the share of a peer that is forgotten.
    pub fn close(&mut self, account: &Account) {
        self.unshared += account.share;
    }

    /// Takes room for a message of `len` bytes from the reserve.
    pub fn reserve(&mut self, len: usize) -> Option<Charge> {
        let bytes = len.checked_add(RESERVE_OVERHEAD)?;
        self.reserve = self.reserve.checked_sub(bytes)?;
        Some(Charge::Reserve(bytes))
    }

    /// Takes room from the reserve for good.
    pub fn set_aside(&mut self, bytes: usize) {
        self.reserve = self.reserve.saturating_sub(bytes);
    }

    pub fn unreserve(&mut self, bytes: usize) {
        self.reserve += bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_come_to_carry_the_credit_of_messages_that_grow() {
        let (mut budget, mut account) = (Budget::new(32 << 20, 2), Account::default());
        budget.open(&mut account);
        for cost in (6..=18).map(|power| cost(1 << power)) {
            let mut needs_a_frame = || {
                let is_due = account.release(cost);
                if is_due {
                    budget.widen(&mut account, cost);
                }
                account.sent(0);
                is_due
            };
            assert!((0..100).filter(|_| needs_a_frame()).count() <= 2, "at a cost of {cost}");
        }
    }
}
