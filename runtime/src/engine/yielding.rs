//! Giving a shared core away.
//!
//! After a switch every page costs a page walk, which is most of what a vain turn costs. So a rank goes on
//! yielding for as long as one word can tell it that nothing has come.

use std::sync::atomic::Ordering::Relaxed;

use rankwire_ptl::Lull;

/// A run of yields: one, unless more are planned.
#[derive(Default)]
pub struct Yields {
    plan: Option<(Lull, u32)>,
    further: u32,
}

impl Yields {
    /// Lets the next run go on to `most` yields while the lull lasts.
    pub fn plan(&mut self, lull: Lull, most: u32) {
        self.plan = Some((lull, most));
    }

    #[inline(always)]
    pub fn run(&mut self) {
        self.further = 0;
        let Some((Lull::Word(word, value), most)) = self.plan.take() else { return yield_now() };
        let (word, mut count) = ((*word).as_ref(), 1);
        yield_now();
        while count < most && word.load(Relaxed) == value {
            yield_now();
            count += 1;
        }
        self.further = count - 1;
    }

    /// How many the last run had.
    pub fn count(&self) -> u32 {
        self.further + 1
    }
}

/// `sched_yield`, without the pages of the C library and the stack that a call would touch.
#[inline(always)]
fn yield_now() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the call has no arguments, and changes only the registers that are named.
    unsafe {
        std::arch::asm!(
            "syscall",
            inout("rax") libc::SYS_sched_yield => _,
            out("rcx") _,
            out("r11") _,
            options(nostack),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::thread::yield_now();
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicU64;

    use super::*;

    #[test]
    fn a_run_goes_on_only_while_the_word_is_unchanged() {
        let mut yields = Yields::default();
        let word = |expected| Lull::Word(Arc::new(Box::new(AtomicU64::new(7))), expected);
        for (lull, most, count) in [(word(7), 4, 4), (word(7), 0, 1), (word(8), 4, 1), (Lull::Unknown, 4, 1)]
        {
            yields.plan(lull, most);
            yields.run();
            assert_eq!(yields.count(), count);
            yields.run();
            assert_eq!(yields.count(), 1, "a plan is for one run");
        }
    }
}
