//! Which of a communicator's collectives has the slots. They take turns, in the order in which they were started.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_p2p::{Buffer, Channel, Request, Worker};

use crate::segment::Segment;
use crate::slots::Slots;

/// A communicator's segment, which counts towards its rank's limit.
struct Lease {
    segment: Segment,
    worker: Arc<Worker>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.worker.segments.fetch_sub(1, Relaxed);
    }
}

#[derive(Default)]
struct Queue {
    /// The collectives that wait for their turns, each with a promise.
    waiting: BTreeMap<u64, Request>,
    /// One that is called may end on the spot. It leaves the next call to its caller, or a long queue would overflow
    /// the stack.
    is_being_called: bool,
}

pub struct Turns {
    slots: UnsafeCell<Slots>,
    /// The place of each rank that shares them.
    mates: Vec<usize>,
    /// The number of the collective whose turn it is.
    current: AtomicU64,
    queue: Mutex<Queue>,
    has_queue: AtomicBool,
    lease: Arc<Lease>,
}

// SAFETY: only the collective whose turn it is touches the slots.
unsafe impl Sync for Turns {}

impl Turns {
    pub fn segment_len(mates: usize) -> usize {
        2 * Slots::memory_len(mates)
    }

    /// Divides a new segment between the blocking collectives and the non-blocking ones. We are `mates[me]`.
    pub fn pair(
        segment: Segment,
        me: usize,
        mates: &[usize],
        limit: usize,
        worker: &Arc<Worker>,
    ) -> [Arc<Self>; 2] {
        assert_eq!(segment.len(), Self::segment_len(mates.len()));
        worker.segments.fetch_add(1, Relaxed);
        let lease = Arc::new(Lease { segment, worker: Arc::clone(worker) });
        [0, Slots::memory_len(mates.len())].map(|offset| {
            // SAFETY: each half of the segment is as long as it has to be, and the lease keeps it mapped.
            let slots =
                unsafe { Slots::new(lease.segment.as_ptr().add(offset), me, mates.len(), limit) }.into();
            let (current, queue, has_queue) = Default::default();
            Arc::new(Self { slots, mates: mates.into(), current, queue, has_queue, lease: lease.clone() })
        })
    }

    #[inline(always)]
    pub fn has_come(&self, turn: u64) -> bool {
        self.current.load(Acquire) == turn
    }

    /// For the collective whose turn has come, until it passes it on.
    #[inline(always)]
    pub fn slots(&self) -> *mut Slots {
        self.slots.get()
    }

    /// A request that ends when `turn` has come.
    #[cold]
    pub fn await_turn(&self, turn: u64) -> Request {
        let promise = self.lease.worker.promise();
        let mut queue = self.queue();
        queue.waiting.insert(turn, promise);
        self.has_queue.store(true, Relaxed);
        drop(queue);
        fence(SeqCst);
        self.call_next();
        promise
    }

    /// See [`Slots::wake_sleepers`].
    ///
    /// # Safety
    /// It is the caller's turn.
    #[inline(always)]
    pub unsafe fn wake_sleepers(&self, channel: &Channel) {
        // SAFETY: the caller's promise.
        unsafe { &*self.slots() }.wake_sleepers(|mate, tag| wake(channel, self.mates[mate], tag));
    }

    /// Ends the current turn.
    #[inline(always)]
    pub fn pass(&self, turn: u64) {
        self.current.store(turn + 1, Release);
        fence(SeqCst);
        if self.has_queue.load(Relaxed) {
            self.call_next();
        }
    }

    #[cold]
    fn call_next(&self) {
        let mut queue = self.queue();
        if std::mem::replace(&mut queue.is_being_called, true) {
            return;
        }
        while let Some(promise) = queue.waiting.remove(&self.current.load(Acquire)) {
            drop(queue);
            self.lease.worker.fulfil(promise);
            queue = self.queue();
        }
        queue.is_being_called = false;
        self.has_queue.store(!queue.waiting.is_empty(), Relaxed);
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cold]
#[inline(never)]
fn wake(channel: &Channel, place: usize, tag: i32) {
    // If this fails, the rank is gone.
    // SAFETY: the buffer is empty.
    if let Ok(request) = unsafe { channel.isend(place as i32, tag, Buffer::EMPTY) } {
        channel.worker().detach(request, None);
        channel.worker().flush();
    }
}
