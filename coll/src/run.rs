//! The messages of one blocking collective.
//!
//! Every function here ends its requests before it returns, and none is under way while a
//! reduction runs. So neither an error nor a panic leaves memory on loan.

use rankwire_p2p::{Buffer, Call, Channel, Error, Request, Span};

use crate::collectives::Collectives;
use crate::lengths::{Fault, heading};
use crate::memory::{Input, Output, Scratch};
use crate::plan::{Merge, Step, Taker};
use crate::reduction::{AnyReduction, NO_REDUCTION};
use crate::tag::{Kind, UNUSED_TAG};

pub(crate) struct Run<'a> {
    pub channel: &'a Channel,
    tag: i32,
    call: &'a Call,
    pub fault: Fault,
    _span: Option<Box<Span<'a>>>,
}

impl Collectives {
    /// Begins the next collective.
    #[inline(always)]
    pub(crate) fn run<'a>(&'a self, kind: Kind, call: &'a Call) -> Run<'a> {
        Run::new(&self.channel, self.next_tag(kind), call)
    }
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn new(channel: &'a Channel, tag: i32, call: &'a Call) -> Self {
        Self { channel, tag, call, fault: Fault::default(), _span: channel.worker().span(call) }
    }

    #[inline(always)]
    pub fn finish(self) -> Result<(), Error> {
        self.fault.into_result()
    }

    /// Takes the steps of a plan that only moves parts of `data`.
    #[inline(always)]
    pub fn moving<'b>(&'b mut self, data: &'b mut [u8]) -> Stepper<'a, 'b> {
        self.reducing(data, None, &NO_REDUCTION)
    }

    /// Takes the steps of a plan on `data`, with `scratch` for what cannot land there.
    #[inline(always)]
    pub fn reducing<'b>(
        &'b mut self,
        data: &'b mut [u8],
        scratch: Option<&'b mut Scratch>,
        reduction: &'b AnyReduction<'b>,
    ) -> Stepper<'a, 'b> {
        Stepper { run: self, data, scratch, reduction }
    }

    /// Compares lengths by sharing a heading, and says whether all ranks go on with large data.
    pub fn agree(
        &mut self,
        len: usize,
        share: impl FnOnce(&mut Self, &mut [u8]) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let mut common = heading(len);
        share(self, &mut common)?;
        Ok(self.fault.compare(self.call.name, len, &common))
    }

    /// Copies our own block, which must fit exactly.
    pub fn copy(&mut self, from: &Input<'_>, to: Output<'_>) {
        if self.require_len(from.len(), to.len()) {
            from.copy_to(to);
        }
    }

    /// Whether what this rank gives is as long as it expects itself.
    #[inline]
    pub fn require_len(&mut self, given: usize, expected: usize) -> bool {
        if given != expected {
            let given = rankwire_p2p::counted(given, "byte");
            let what = format_args!("this rank gives {given} where it expects {expected}");
            self.fault.set(self.call.name, what);
        }
        given == expected
    }

    pub fn send(&mut self, to: usize, data: Input<'_>) -> Result<(), Error> {
        self.exchange(Some((to, data)), None)
    }

    pub fn receive(&mut self, from: usize, data: Output<'_>) -> Result<(), Error> {
        self.exchange(None, Some((from, data)))
    }

    #[inline(always)]
    pub fn exchange(
        &mut self,
        to: Option<(usize, Input<'_>)>,
        from: Option<(usize, Output<'_>)>,
    ) -> Result<(), Error> {
        let send = match to {
            // SAFETY: every path below ends the send.
            Some((to, data)) => Some((to, unsafe { self.start_send(to, data) }?)),
            None => None,
        };
        let Some((from, data)) = from else {
            return send.map_or(Ok(()), |(to, request)| self.end_send(to, request, Ok(())));
        };
        let len = data.len();
        // SAFETY: an output is writable and ours alone.
        let received = unsafe { self.channel.recv(from as i32, self.tag, data.into_buffer(), self.call) };
        let outcome = self.fault.check(received, len, (self.channel, from), self.call.name);
        match send {
            None | Some((_, Request::DONE)) => outcome,
            Some((to, request)) => self.end_send(to, request, outcome),
        }
    }

    /// Runs many sends and receives at once.
    pub fn transfer(
        &mut self,
        to: Vec<(usize, Input<'_>)>,
        from: Vec<(usize, Output<'_>)>,
    ) -> Result<(), Error> {
        let (mut sends, mut receives) = (Vec::with_capacity(to.len()), Vec::with_capacity(from.len()));
        let posted = from.into_iter().try_for_each(|(from, data)| {
            let len = data.len();
            // SAFETY: an output is writable and ours alone, and the request is ended below.
            let request = unsafe { self.channel.irecv(from as i32, self.tag, data.into_buffer()) }?;
            receives.push((from, len, request));
            Ok(())
        });
        let mut outcome = posted.and_then(|()| {
            to.into_iter().try_for_each(|(to, data)| {
                // SAFETY: the request is ended below.
                unsafe { self.start_send(to, data) }.map(|it| sends.push((to, it)))
            })
        });
        for (from, len, request) in receives {
            if outcome.is_err() {
                self.abandon(request);
                continue;
            }
            let received = self.channel.worker().finish(request, self.call);
            outcome = self.fault.check(received, len, (self.channel, from), self.call.name);
        }
        sends.into_iter().fold(outcome, |outcome, (to, request)| self.end_send(to, request, outcome))
    }

    /// # Safety
    /// The request is ended while `data` is still borrowed.
    #[inline(always)]
    unsafe fn start_send(&self, to: usize, data: Input<'_>) -> Result<Request, Error> {
        let buffer = if self.fault.is_set() { Buffer::EMPTY } else { data.into_buffer() };
        // SAFETY: an input is readable, for as long as the caller promises.
        unsafe { self.channel.isend(to as i32, self.tag, buffer) }
    }

    /// Waits for a send, or calls it off if the collective has failed.
    #[inline(never)]
    fn end_send(&self, to: usize, send: Request, outcome: Result<(), Error>) -> Result<(), Error> {
        let worker = self.channel.worker();
        if outcome.is_err() {
            self.abandon(send);
            return outcome;
        }
        if send == Request::DONE || worker.is_done(send) {
            return worker.wait(send, self.call).map(drop);
        }
        // A receiver that has heard of a lost member drops this message, but only until it frees the
        // communicator. The same news fails our probe, which nothing else can end.
        let alarm = self.channel.start_probe(to as i32, UNUSED_TAG).inspect_err(|_| self.abandon(send))?;
        let trouble = match worker.wait_any(&[send, alarm], self.call) {
            Ok(0) => None,
            Ok(_) => worker.peek(alarm).err(),
            Err(error) => Some(error),
        };
        worker.detach(alarm, None);
        if trouble.is_some() {
            worker.cancel(send);
        }
        let cancelled = worker.wait(send, &self.call.until(None))?.cancelled;
        trouble.filter(|_| cancelled).map_or(Ok(()), Err)
    }

    #[cold]
    fn abandon(&self, request: Request) {
        self.channel.worker().cancel(request);
        // The error that led here is the one to report.
        let _ = self.channel.worker().wait(request, &self.call.until(None));
    }
}

/// Takes each step of a plan as it comes.
pub(crate) struct Stepper<'a, 'b> {
    run: &'b mut Run<'a>,
    data: &'b mut [u8],
    scratch: Option<&'b mut Scratch>,
    reduction: &'b AnyReduction<'b>,
}

impl Taker for Stepper<'_, '_> {
    #[inline(always)]
    fn take(&mut self, step: Step) -> Result<(), Error> {
        let aside = match (&step.from, &mut self.scratch) {
            (Some((_, range)), Some(scratch)) if step.merge != Merge::Land => scratch.bytes(range.len())?,
            _ => &mut [],
        };
        let (to, from) = step.lend(self.data, aside);
        self.run.exchange(to, from)?;
        if !self.run.fault.is_set() {
            step.conclude(self.data, aside, self.reduction);
        }
        Ok(())
    }
}

impl Step {
    /// The memory that the step reads and writes. Unless its bytes land, `aside` is as long as they are.
    #[inline(always)]
    #[expect(clippy::type_complexity, reason = "these are the two arguments of an exchange")]
    pub(crate) fn lend<'a>(
        &self,
        data: &'a mut [u8],
        aside: &'a mut [u8],
    ) -> (Option<(usize, Input<'a>)>, Option<(usize, Output<'a>)>) {
        let range = |leg: &crate::plan::Leg| leg.as_ref().map_or(0..0, |(_, range)| range.clone());
        let (sent, received) = (range(&self.to), range(&self.from));
        let (sent, received): (&[u8], _) = if self.merge != Merge::Land || received.is_empty() {
            (&data[sent], aside)
        } else if sent.is_empty() {
            (&[], &mut data[received])
        } else {
            let [sent, received] = data.get_disjoint_mut([sent, received]).expect("a plan keeps them apart");
            (sent, received)
        };
        (
            self.to.as_ref().map(|leg| (leg.0, sent.into())),
            self.from.as_ref().map(|leg| (leg.0, received.into())),
        )
    }

    /// Merges what was received aside.
    #[inline(always)]
    pub(crate) fn conclude(self, data: &mut [u8], aside: &mut [u8], reduction: &AnyReduction<'_>) {
        if let Some((_, range)) = self.from.filter(|_| self.merge != Merge::Land) {
            self.merge.apply(&mut data[range], aside, reduction);
        }
    }
}

/// Takes the steps of a reduction whose operand is not in its buffer yet, and saves that copy.
///
/// This is for plans in which no other rank computes the same elements, and in which only what the
/// first step receives matters after it.
pub(crate) struct Loading<'a, 'b> {
    pub stepper: Stepper<'a, 'b>,
    pub operand: Option<&'b [u8]>,
}

impl Taker for Loading<'_, '_> {
    fn take(&mut self, step: Step) -> Result<(), Error> {
        let Stepper { run, data, reduction, .. } = &mut self.stepper;
        match self.operand.take().filter(|operand| run.require_len(operand.len(), data.len())) {
            Some(operand) if step.merge != Merge::Left || reduction.commutative => {
                let to = step.to.map(|(place, range)| (place, operand[range].into()));
                let Some((place, range)) = step.from else { return run.exchange(to, None) };
                let (ours, theirs) = (&operand[range.clone()], &mut data[range]);
                run.exchange(to, Some((place, (&mut *theirs).into())))?;
                if !run.fault.is_set() && !ours.is_empty() {
                    (reduction.combine)(ours, theirs);
                }
                return Ok(());
            }
            Some(operand) => data.copy_from_slice(operand),
            None => {}
        }
        self.stepper.take(step)
    }
}
