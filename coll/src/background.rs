//! Non-blocking collectives: plans that a future takes, on memory of its own.
//!
//! Their closures run on whichever thread drives the engine, and must not block. `deliver` runs
//! just before a request ends well. A panic in a closure fails the request.

use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;

use rankwire_p2p::{
    Agreement, Buffer, Call, Channel, Completion, Context, Error, ErrorKind, Request, Threads,
};

use crate::collectives::{Collectives, Role};
use crate::lengths::{Fault, HEADING, SAME, heading};
use crate::memory::Owned;
use crate::plan::{Merge, Step};
use crate::reduce::require_elements;
use crate::reduction::{LARGEST, NO_REDUCTION, Reduction, VOTE};
use crate::tag::{Kind, UNUSED_TAG};

impl Collectives {
    /// Starts a [`Collectives::barrier`].
    pub fn ibarrier(&self) -> Result<Request, Error> {
        let mut task = self.task(Kind::Barrier, "a non-blocking barrier");
        self.seat_among_all().barrier(&mut task.steps)?;
        task.start(Owned::zeroed(0)?, NO_REDUCTION, |_| {})
    }

    /// Starts a [`Collectives::broadcast`] of `len` bytes. At the root, `fill` stores them before this
    /// returns. On the ranks that receive, `deliver` gets them.
    pub fn ibroadcast(
        &self,
        len: usize,
        root: i32,
        fill: impl FnOnce(&mut [u8]),
        deliver: impl FnOnce(&[u8]) + Send + 'static,
    ) -> Result<Request, Error> {
        let (mut task, seat) = (self.task(Kind::Broadcast, "a non-blocking broadcast"), self.seat());
        let is_root = match self.role(root)? {
            Role::Within(root) => {
                if seat.is_large_broadcast(len) {
                    seat.tree(root).descend(|_| 0..HEADING, &mut task.opening)?;
                }
                seat.broadcast(root, len, &mut task.steps)?;
                root == seat.rank
            }
            Role::Root(remote) => {
                task.steps.push(Step::send(remote.first, 0..len));
                true
            }
            Role::Across(root) => {
                task.steps.extend((seat.rank == 0).then(|| Step::receive(root, 0..len, Merge::Land)));
                seat.broadcast(0, len, &mut task.steps)?;
                false
            }
            Role::Idle => return Ok(Request::DONE),
        };
        let mut data = Owned::zeroed(len)?;
        if is_root {
            fill(data.bytes());
        }
        task.start(data, NO_REDUCTION, move |bytes| {
            if !is_root {
                deliver(bytes);
            }
        })
    }

    /// Starts a [`Collectives::allreduce`] on a copy of `send`. `deliver` gets the result. Both
    /// closures run only on `threads`.
    pub fn iallreduce(
        &self,
        send: &[u8],
        threads: Threads,
        reduction: Reduction<impl Fn(&[u8], &mut [u8]) + Send + 'static>,
        deliver: impl FnOnce(&[u8]) + Send + 'static,
    ) -> Result<Request, Error> {
        let (mut task, seat) = (self.task(Kind::Allreduce, "a non-blocking all-reduce"), self.seat());
        let (len, steps) = (send.len(), &mut task.steps);
        require_elements(task.name, len, reduction.element)?;
        match self.remote {
            Some(remote) => seat.allreduce_across(remote, len, reduction.commutative, steps),
            None if seat.is_large_allreduce(len, reduction.element) => {
                seat.allreduce(HEADING, &mut task.opening)?;
                seat.large_allreduce(len, &reduction, steps)
            }
            None => seat.allreduce(len, steps),
        }?;
        Task { threads, ..task }.start(Owned::copy_of(send)?, reduction, deliver)
    }

    /// Starts a [`Collectives::agree`]. `deliver` gets the context just before the request ends well, on any thread.
    pub fn start_agreement(&self, deliver: impl FnOnce(Context) + Send + 'static) -> Request {
        let (mut task, seat) = (self.task(Kind::Construct, "a non-blocking dup"), self.seat_among_all());
        let worker = self.channel.worker();
        let (_span, mut agreement) = (worker.span(&Call::named(task.name)), Agreement::new(worker));
        worker.spawn(Threads::Any, async move {
            loop {
                // In a block, as the test whether a moved value is to be dropped would mislead Valgrind.
                let round = {
                    let (mut steps, vote) = (Vec::new(), Owned::copy_of(&agreement.vote().to_be_bytes())?);
                    seat.allreduce(VOTE, &mut steps)?;
                    task.take(steps, vote, LARGEST)
                };
                let largest = *round.await?.bytes().first_chunk().expect("it is a vote");
                std::mem::take(&mut task.fault).into_result()?;
                if let Some(context) = agreement.hear(u32::from_be_bytes(largest))? {
                    return contain(task.name, || deliver(context));
                }
            }
        })
    }

    fn task(&self, kind: Kind, name: &'static str) -> Task {
        let (channel, tag) = (Arc::clone(&self.channel), self.next_tag(kind));
        let (opening, steps) = (Vec::new(), Vec::new());
        Task { channel, tag, name, threads: Threads::Any, opening, steps, fault: Fault::default() }
    }
}

/// One collective. It keeps its channel, as the communicator may be freed first.
struct Task {
    channel: Arc<Channel>,
    tag: i32,
    name: &'static str,
    threads: Threads,
    /// The steps of the heading, if the data is large.
    opening: Vec<Step>,
    steps: Vec<Step>,
    fault: Fault,
}

impl Task {
    fn start(
        mut self,
        mut data: Owned,
        reduction: Reduction<impl Fn(&[u8], &mut [u8]) + Send + 'static>,
        deliver: impl FnOnce(&[u8]) + Send + 'static,
    ) -> Result<Request, Error> {
        let worker = Arc::clone(self.channel.worker());
        let _span = worker.span(&Call::named(self.name));
        Ok(worker.spawn(self.threads, async move {
            let (opening, steps) = (std::mem::take(&mut self.opening), std::mem::take(&mut self.steps));
            if !opening.is_empty() {
                let len = data.bytes().len();
                let mut common = self.take(opening, Owned::copy_of(&heading(len))?, SAME).await?;
                if !self.fault.compare(self.name, len, common.bytes()) {
                    return self.fault.into_result();
                }
            }
            let mut result = self.take(steps, data, reduction).await?;
            self.fault.into_result()?;
            contain(self.name, || deliver(result.bytes()))
        }))
    }

    /// Takes `steps` on `data`, and gives it back.
    async fn take(
        &mut self,
        steps: Vec<Step>,
        data: Owned,
        reduction: Reduction<impl Fn(&[u8], &mut [u8])>,
    ) -> Result<Owned, Error> {
        let aside_len = |step: &Step| {
            step.from.as_ref().filter(|_| step.merge != Merge::Land).map_or(0, |leg| leg.1.len())
        };
        let mut memory = (data, Owned::zeroed(steps.iter().map(aside_len).max().unwrap_or(0))?);
        for step in steps {
            // If the future is dropped in mid-step, memory that may be on loan is not freed.
            let mut lent = ManuallyDrop::new(memory);
            let (data, aside) = &mut *lent;
            let (to, from) = step.lend(data.bytes(), &mut aside.bytes()[..aside_len(&step)]);
            let to = to.map(|(place, data)| (place, data.into_buffer()));
            let from = from.map(|(place, data)| (place, data.into_buffer()));
            // SAFETY: the buffers are apart, and `lent` is not used or freed until this has ended.
            let outcome = unsafe { self.exchange(to, from) }.await;
            memory = ManuallyDrop::into_inner(lent);
            outcome?;
            if !self.fault.is_set() {
                let aside = &mut memory.1.bytes()[..aside_len(&step)];
                contain(self.name, || step.conclude(memory.0.bytes(), aside, &reduction))?;
            }
        }
        // The last send may be held back for batching.
        self.channel.worker().flush();
        Ok(memory.0)
    }

    /// # Safety
    /// The first buffer is readable and the second writable until the future ends, and for ever if
    /// it is dropped before that.
    async unsafe fn exchange(
        &mut self,
        to: Option<(usize, Buffer)>,
        from: Option<(usize, Buffer)>,
    ) -> Result<(), Error> {
        let mut send = None;
        if let Some((to, buffer)) = to {
            let buffer = if self.fault.is_set() { Buffer::EMPTY } else { buffer };
            // SAFETY: the caller's promise; the send is ended below.
            send = Some((to, unsafe { self.channel.isend(to as i32, self.tag, buffer) }?));
        }
        let mut outcome = Ok(());
        if let Some((from, buffer)) = from {
            let len = buffer.len;
            // SAFETY: the caller's promise; the receive is ended here.
            let received = match unsafe { self.channel.irecv(from as i32, self.tag, buffer) } {
                Ok(request) => self.end(request).await,
                Err(error) => Err(error),
            };
            outcome = self.fault.check(received, len, (&self.channel, from), self.name);
        }
        match send {
            None | Some((_, Request::DONE)) => outcome,
            Some((to, send)) => self.end_send(to, send, outcome).await,
        }
    }

    /// Waits for a send, or calls it off once the collective has failed or a member is lost.
    async fn end_send(&self, to: usize, send: Request, outcome: Result<(), Error>) -> Result<(), Error> {
        let worker = self.channel.worker();
        let alarm = outcome.clone().and_then(|()| self.channel.start_probe(to as i32, UNUSED_TAG));
        let trouble = match alarm {
            Err(error) => Some(error),
            Ok(alarm) => {
                let first = poll_fn(|context| match worker.poll_step(send, context) {
                    Poll::Ready(sent) => Poll::Ready(Ok(sent)),
                    Poll::Pending => worker.poll_step(alarm, context).map(|alarm| Err(alarm.err())),
                });
                match first.await {
                    Ok(sent) => {
                        worker.detach(alarm, None);
                        return sent.map(drop);
                    }
                    Err(trouble) => trouble,
                }
            }
        };
        if trouble.is_some() {
            worker.cancel(send);
        }
        let sent = self.end(send).await;
        outcome?;
        let cancelled = sent?.cancelled;
        trouble.filter(|_| cancelled).map_or(Ok(()), Err)
    }

    async fn end(&self, request: Request) -> Result<Completion, Error> {
        poll_fn(|context| self.channel.worker().poll_step(request, context)).await
    }
}

/// Keeps a closure's panic from the thread that happens to drive the engine.
fn contain(name: &str, work: impl FnOnce()) -> Result<(), Error> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| Error::new(ErrorKind::System, format!("a function given to {name} panicked")))
}
