//! The executor. It takes a schedule's steps until one has to wait, and then says for what. It never waits itself.

mod notes;
mod stall;
mod transfer;

use std::cell::Cell;
use std::collections::VecDeque;

use rankwire_p2p::{Buffer, Channel, Error};

pub use self::stall::{Pending, Purpose, Stall};
use crate::fault;
use crate::memory::{Part, Scratch};
use crate::note::Signature;
use crate::reduction::AnyReduction;
use crate::schedule::{Area, Schedule, Span, Step};
use crate::turn::Turns;

/// What stays the same throughout a collective.
pub struct Work<'a> {
    pub schedule: &'a Schedule,
    pub channel: &'a Channel,
    /// If the schedule uses slots.
    pub turns: Option<&'a Turns>,
    pub send: &'a [Buffer],
    pub recv: &'a [Buffer],
    pub reduction: &'a AnyReduction<'a>,
    pub name: &'static str,
}

/// The memory of a run. Each thread keeps the last one's for the next.
#[derive(Default)]
struct Workspace {
    scratch: Scratch,
    /// The requests for the next [`Step::Wait`], oldest first.
    pending: VecDeque<Pending>,
}

thread_local!(static SPARE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) });

/// How far a collective has come.
pub struct Run {
    tag: i32,
    /// Its turn at the slots, and whether that has come.
    turn: u64,
    has_slots: bool,
    next: usize,
    /// The passes of a repetition that are done, and how far they have moved the caller's buffers.
    passes: usize,
    shift: usize,
    /// The request that the next step waits for, and whether that was its receive.
    awaited: Option<Pending>,
    has_landed: bool,
    /// Whether slots were written or read since sleepers were last woken.
    owes_word: bool,
    /// Whether a transport may be holding a send back.
    owes_flush: bool,
    workspace: Option<Box<Workspace>>,
    /// After the first error, the run touches no data and sends empty messages.
    error: Option<Error>,
    has_failed: bool,
    /// Two calls that differ, which notes carry on until the verdict.
    conflict: Option<Box<[Signature; 2]>>,
}

impl Run {
    #[inline(always)]
    pub fn new(work: &Work<'_>, tag: i32, turn: u64) -> Self {
        let mut run = Self {
            tag,
            turn,
            has_slots: false,
            next: 0,
            passes: 0,
            shift: 0,
            awaited: None,
            has_landed: false,
            owes_word: false,
            owes_flush: false,
            workspace: None,
            error: work.schedule.misfit.map(|lens| fault::misfit(work.name, lens)),
            has_failed: false,
            conflict: None,
        };
        if work.schedule.scratch != 0
            && let Err(error) = run.workspace().scratch.reserve(work.schedule.scratch)
        {
            run.fail(work, error);
        }
        run
    }

    #[inline(always)]
    fn workspace(&mut self) -> &mut Workspace {
        self.workspace.get_or_insert_with(|| SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default())
    }

    /// Whether it has been called off, and only waits for its requests to end.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Takes steps until one has to wait. With `None` the run is over, and [`Run::finish`] comes next.
    ///
    /// # Safety
    /// `work` is the same in all calls on one run, and its buffers are those that the schedule was made for. They are
    /// lent to the run until it is over, and it is not dropped before that. Nobody else has its turn.
    #[inline(always)]
    pub unsafe fn advance(&mut self, work: &Work<'_>) -> Option<Stall> {
        if let Some(turns) = work.turns.filter(|_| !self.has_slots && self.awaited.is_none()) {
            self.has_slots = turns.has_come(self.turn);
            if !self.has_slots {
                self.awaited = Some(Pending { request: turns.await_turn(self.turn), purpose: Purpose::Turn });
            } else if let Some(loss) = work.channel.loss() {
                // A loss stops the members in different calls, so their next ones need not belong together.
                self.fail(work, loss);
            }
        }
        // SAFETY: the caller's promise.
        let stall = self.awaited.map(Stall::Request).or_else(|| unsafe { self.take_steps(work) });
        self.tell_others(work);
        stall
    }

    #[inline(always)]
    fn tell_others(&mut self, work: &Work<'_>) {
        if let Some(turns) = work.turns.filter(|_| std::mem::take(&mut self.owes_word)) {
            // SAFETY: a run that has used the slots has the turn.
            unsafe { turns.wake_sleepers(work.channel) };
        }
        if std::mem::take(&mut self.owes_flush) {
            work.channel.worker().flush();
        }
    }

    /// # Safety
    /// As for [`Run::advance`], here and in the functions that this calls.
    unsafe fn take_steps(&mut self, work: &Work<'_>) -> Option<Stall> {
        while let Some(step) = work.schedule.steps.get(self.next) {
            // SAFETY: an algorithm keeps its spans within the buffers, and none that is written is in use.
            let stall = unsafe {
                match *step {
                    Step::Send { to, data, again } => self.send(work, to, data, again),
                    Step::Receive { from, data, ref then } => self.receive(work, from, data, then),
                    Step::Wait => self.oldest(),
                    Step::Repeat { steps, times, stride } => {
                        self.tell_others(work);
                        self.passes = (self.passes + 1) % times;
                        self.shift = self.passes * stride;
                        self.next = if self.passes == 0 { self.next + 1 } else { self.next - steps };
                        continue;
                    }
                    _ => {
                        self.take_local_step(work, step);
                        None
                    }
                }
            };
            if stall.is_some() {
                return stall;
            }
            self.next = self.next.saturating_add(1);
        }
        self.oldest()
    }

    #[inline(always)]
    fn oldest(&self) -> Option<Stall> {
        self.workspace.as_ref()?.pending.front().copied().map(Stall::Request)
    }

    #[inline(always)]
    unsafe fn take_local_step(&mut self, work: &Work<'_>, step: &Step) {
        // SAFETY: the caller's promise.
        unsafe {
            match *step {
                Step::Verdict => self.judge(work),
                _ if self.error.is_some() => {}
                Step::Copy { from, to } => self.part(work, from).copy_to(self.part(work, to)),
                Step::Reduce { left, right, result } => {
                    let (left, right) = (self.part(work, left), self.part(work, right));
                    self.reduce(work, left, right, result);
                }
                Step::Note(span) => self.write_note(work, span),
                Step::Send { .. } | Step::Receive { .. } | Step::Wait | Step::Repeat { .. } => {}
            }
        }
    }

    #[inline(always)]
    fn part<'a>(&mut self, work: &Work<'a>, Span { area, start, len }: Span) -> Part<'a> {
        match area {
            Area::Send(index) => Part::of(&work.send[index as usize], start + self.shift, len),
            Area::Recv(index) => Part::of(&work.recv[index as usize], start + self.shift, len),
            Area::Scratch => {
                let first = self.workspace.as_mut().map_or(std::ptr::null_mut(), |it| it.scratch.start());
                Part::contiguous(first.wrapping_add(start), len)
            }
        }
    }

    #[inline(always)]
    unsafe fn reduce(&mut self, work: &Work<'_>, left: Part<'_>, right: Part<'_>, result: Span) {
        // SAFETY: the caller's promise.
        if let Err(error) = unsafe { self.part(work, result).reduce(left, right, work.reduction) } {
            self.error.get_or_insert(error);
        }
    }

    /// Ends a run that is over.
    #[inline(always)]
    pub fn finish(&mut self, work: &Work<'_>) -> Result<(), Error> {
        if let Some(turns) = work.turns.filter(|_| std::mem::take(&mut self.has_slots)) {
            turns.pass(self.turn);
        }
        if let Some(workspace) = self.workspace.take() {
            let _ = SPARE.try_with(|spare| spare.set(Some(workspace)));
        }
        self.error.take().map_or(Ok(()), Err)
    }
}
