//! Which non-blocking sends to a peer may be held back for batching.
//!
//! A *burst* is the sends between two flushes. Its first ones leave at once, as the program may go on to
//! compute while the peer waits for them. Only where long bursts have become a habit are those held too.

/// How many sends of a burst leave at once.
const PROMPT: u64 = 2;
/// A burst of this many is long.
const LONG: u64 = 16;
/// How many long bursts in a row make a habit at first.
const HABIT: u32 = 4;

pub(crate) struct Burst {
    /// The count of flushes when it began.
    epoch: u64,
    sends: u64,
    prompt: u64,
    /// The long bursts in a row before it, and how many make a habit. That doubles when one is broken, so a
    /// program that mixes both kinds is delayed only a few times.
    long_run: u32,
    habit: u32,
}

impl Default for Burst {
    fn default() -> Self {
        Self { epoch: 0, sends: 0, prompt: PROMPT, long_run: 0, habit: HABIT }
    }
}

impl Burst {
    /// Counts a send, and says whether it may be held.
    #[inline(always)]
    pub fn holds(&mut self, epoch: u64) -> bool {
        if self.epoch != epoch {
            if self.sends >= LONG {
                self.long_run = self.long_run.saturating_add(1);
            } else {
                self.habit = self.habit.saturating_mul(if self.prompt == 0 { 2 } else { 1 });
                self.long_run = 0;
            }
            (self.epoch, self.sends) = (epoch, 0);
            self.prompt = if self.long_run >= self.habit { 0 } else { PROMPT };
        }
        self.sends += 1;
        self.sends > self.prompt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many sends of each burst leave at once.
    fn prompt_sends(bursts: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut burst = Burst::default();
        (1..).zip(bursts).map(|(epoch, sends)| (0..sends).filter(|_| !burst.holds(epoch)).count()).collect()
    }

    #[test]
    fn only_a_habit_of_long_bursts_holds_the_first_sends() {
        assert_eq!(prompt_sends([1, 2, 3, 15, 15, 15, 15, 15].into_iter()), [1, 2, 2, 2, 2, 2, 2, 2]);
        assert_eq!(prompt_sends([64, 64, 64, 64, 64, 64, 2, 2].into_iter()), [2, 2, 2, 2, 0, 0, 0, 2]);
    }

    #[test]
    fn a_short_burst_that_comes_regularly_is_soon_left_alone() {
        let prompt = prompt_sends((1..=2100).map(|round| if round % 21 == 0 { 1 } else { 64 }));
        assert_eq!(prompt.iter().skip(20).step_by(21).filter(|&&sends| sends == 0).count(), 3);
    }
}
