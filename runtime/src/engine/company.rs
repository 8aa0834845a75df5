//! Which of the application's threads call, and when one of them deserves the lock's bias.

/// The entries by the mutex that a thread makes in a row before it counts as the only one.
const ALONE_AFTER: u32 = 1000;
/// The fewest that earn it the bias among others.
const SHORTEST_RUN: u32 = 2;
/// While spins are in vain, so many of every so many waits still try one.
const SPINS: (u32, u32) = (2, 8);

pub struct Company {
    first: usize,
    /// The thread that entered by the mutex last, and how often it has in a row.
    last: usize,
    run: u32,
    /// The run that earns the bias. Taking a bias away interrupts every running thread, so this grows when
    /// that was needed, and shrinks when threads give way by themselves.
    earning_run: u32,
    /// The waits in a row that ended only after their thread had left its core.
    vain_waits: u32,
}

impl Company {
    /// One thread, alone.
    pub fn new(thread: usize) -> Self {
        Self { first: thread, last: thread, run: ALONE_AFTER, earning_run: SHORTEST_RUN, vain_waits: 0 }
    }

    /// Notes an entry by the mutex, for which another thread's bias may have been `revoked`.
    #[inline]
    pub fn enter(&mut self, thread: usize, revoked: bool) {
        let is_same = std::mem::replace(&mut self.last, thread) == thread;
        self.run = if is_same { self.run.saturating_add(1) } else { 1 };
        if revoked {
            self.earning_run = ALONE_AFTER.min(2 * self.earning_run);
        }
    }

    /// Notes that a thread is about to leave its core.
    pub fn give_way(&mut self) {
        self.earning_run = SHORTEST_RUN.max(self.earning_run / 2);
    }

    /// Notes the end of a wait.
    #[inline(always)]
    pub fn waited(&mut self, gave_way: bool) {
        self.vain_waits = if gave_way { self.vain_waits.wrapping_add(1) } else { 0 };
    }

    /// Whether a wait should begin with a spin. That pays while the thread at the other end is running
    /// too, and then keeps both on their cores.
    #[inline(always)]
    pub fn may_spin(&self) -> bool {
        self.is_alone() || self.vain_waits % SPINS.1 < SPINS.0
    }

    /// Whether one thread has made all the recent calls.
    #[inline(always)]
    pub fn is_alone(&self) -> bool {
        self.run >= ALONE_AFTER
    }

    /// Whether that is the thread that joined the job.
    pub fn is_only_first(&self) -> bool {
        self.is_alone() && self.last == self.first
    }

    /// Whether the thread that entered last should have the bias.
    #[inline]
    pub fn has_earned_bias(&self) -> bool {
        self.run >= self.earning_run
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often threads that make `calls` in turn, and never wait, take the bias from each other.
    fn revocations(company: &mut Company, calls: u32) -> usize {
        let mut is_biased = false;
        let take_turn = |&turn: &usize| {
            let revoked = std::mem::take(&mut is_biased);
            for call in 0..calls {
                company.enter(turn % 2, revoked && call == 0);
                is_biased |= company.has_earned_bias();
            }
            revoked
        };
        (0..1000).filter(take_turn).count()
    }

    #[test]
    fn threads_that_call_in_short_turns_soon_stop_taking_the_bias_from_each_other() {
        let mut company = Company::new(7);
        assert!(company.is_alone() && company.has_earned_bias());
        assert_eq!(revocations(&mut company, 20), 4);
        assert!(!company.is_alone());
        company.give_way();
        assert_eq!(revocations(&mut company, 20), 1);
    }
}
