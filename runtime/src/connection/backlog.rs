//! The clients that wait to be accepted.
//!
//! Each comes with an empty message from this rank to itself. So an accept is a receive, with all
//! that receives have: it drives the engine, takes a deadline, is a future, and ends with the world.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_p2p::{Buffer, Call, Channel, Error, ErrorKind, Group, Purpose, Request, Worker};

/// With this many clients waiting or on their way in, further ones are left to the kernel's queue.
const ROOM: usize = 128;

pub struct Backlog<T> {
    /// `None` once it is closed.
    waiting: Mutex<Option<VecDeque<T>>>,
    reserved: AtomicUsize,
    bell: Channel,
}

/// Room for one client.
pub struct Place<T>(Arc<Backlog<T>>);

impl<T> Backlog<T> {
    pub fn new(worker: &Arc<Worker>) -> Result<Arc<Self>, Error> {
        let bell = Channel::new(
            worker,
            worker.new_context()?,
            0,
            Group::of([worker.roster.me()]),
            Purpose::Collectives,
        );
        Ok(Arc::new(Self { waiting: Mutex::new(Some(VecDeque::new())), reserved: AtomicUsize::new(0), bell }))
    }

    pub fn worker(&self) -> &Arc<Worker> {
        self.bell.worker()
    }

    pub fn is_full(&self) -> bool {
        self.reserved.load(Relaxed) + self.waiting().as_ref().map_or(0, VecDeque::len) >= ROOM
    }

    pub fn reserve(self: &Arc<Self>) -> Place<T> {
        self.reserved.fetch_add(1, Relaxed);
        Place(Arc::clone(self))
    }

    pub fn take(&self, call: &Call) -> Result<T, Error> {
        self.worker().finish(self.listen()?, call)?;
        self.pop()
    }

    pub async fn take_async(&self) -> Result<T, Error> {
        let mut ear = Ear(self.worker(), Some(self.listen()?));
        let heard = poll_fn(|context| ear.0.poll(ear.1.unwrap_or(Request::DONE), context)).await;
        ear.1 = None;
        heard.and_then(|_| self.pop())
    }

    pub fn close(&self) {
        let waiting = self.waiting().take();
        drop(waiting);
        self.ring();
    }

    fn waiting(&self) -> MutexGuard<'_, Option<VecDeque<T>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pop(&self) -> Result<T, Error> {
        let next = self.waiting().as_mut().and_then(VecDeque::pop_front);
        next.ok_or_else(|| {
            // The next thread that waits must hear of it too.
            self.ring();
            Error::new(ErrorKind::Closed, "the listener is closed")
        })
    }

    fn ring(&self) {
        // SAFETY: the buffer is empty.
        if let Ok(request) = unsafe { self.bell.isend(0, 0, Buffer::EMPTY) } {
            self.worker().detach(request, None);
        }
    }

    fn listen(&self) -> Result<Request, Error> {
        // SAFETY: the buffer is empty.
        unsafe { self.bell.irecv(0, 0, Buffer::EMPTY) }
    }
}

impl<T> Drop for Backlog<T> {
    fn drop(&mut self) {
        while let Ok(Some(_)) = self.bell.iprobe(0, 0)
            && let Ok(request) = self.listen()
        {
            self.worker().detach(request, None);
        }
    }
}

impl<T> Place<T> {
    pub fn fill(self, client: T) {
        match &mut *self.0.waiting() {
            Some(waiting) => waiting.push_back(client),
            None => return,
        }
        self.0.ring();
    }
}

impl<T> Drop for Place<T> {
    fn drop(&mut self) {
        self.0.reserved.fetch_sub(1, Relaxed);
    }
}

/// A receive of the bell, which gives a ring back if it is dropped unheard.
struct Ear<'a>(&'a Worker, Option<Request>);

impl Drop for Ear<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.1 {
            self.0.forsake(request, Some(Box::new(())));
        }
    }
}
