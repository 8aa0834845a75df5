//! Submitting tasks, and collecting their results.

use std::collections::HashMap;
use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::lock;
use super::wire::{self, Submission, TERMS, Terms};
use crate::{Any, Connection, Error, ErrorKind, MAX_TAG, Result, Tag, value};

/// How long a server may take to state its terms.
const PATIENCE: Duration = Duration::from_secs(30);

/// Names a task among those of one [`Client`], until its result is collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId(Tag);

/// A connection to a [`Server`](super::Server). Any number of threads may use it at once.
///
/// If the server dies or closes, calls fail with [`ErrorKind::PeerLost`] or [`ErrorKind::Closed`].
/// Dropping a client withdraws its tasks that have not started.
pub struct Client {
    connection: Connection,
    terms: Terms,
    tasks: Mutex<Tasks>,
}

#[derive(Default)]
struct Tasks {
    /// Those not yet collected, each with whether a thread waits for it.
    open: HashMap<Tag, bool>,
    last: Tag,
}

impl Client {
    /// Takes a new connection, and waits for the server at its other end to state its limits.
    #[track_caller]
    pub fn new(connection: Connection) -> Result<Self> {
        let other_kind = |kind| Error::new(kind, "the program at the other end does not serve tasks");
        let terms = match connection.with_timeout(PATIENCE).recv_vec(0, Any) {
            Ok((bytes, status)) => Terms::decode(&bytes).filter(|_| status.tag() == TERMS),
            Err(error) if error.kind() == ErrorKind::TimedOut => return Err(other_kind(error.kind())),
            Err(error) => return Err(error),
        };
        Ok(Self {
            connection,
            terms: terms.ok_or_else(|| other_kind(ErrorKind::InvalidData))?,
            tasks: Mutex::default(),
        })
    }

    /// Runs `function` on the server, and waits for its result.
    #[track_caller]
    pub fn call<R: DeserializeOwned>(
        &self,
        function: u32,
        priority: i32,
        argument: &(impl Serialize + ?Sized),
    ) -> Result<R> {
        let task = self.start(function, priority, argument, true)?;
        self.collect(task, Duration::MAX)
    }

    /// Queues a task, and returns at once. A higher `priority` runs first.
    ///
    /// It fails with [`ErrorKind::QueueFull`] while the server's
    /// [limit](super::Server::queue_limit) of this client's tasks is uncollected.
    pub fn submit(
        &self,
        function: u32,
        priority: i32,
        argument: &(impl Serialize + ?Sized),
    ) -> Result<TaskId> {
        self.start(function, priority, argument, false)
    }

    /// Waits for a task, and collects its result or its error.
    #[track_caller]
    pub fn wait<R: DeserializeOwned>(&self, task: TaskId) -> Result<R> {
        self.wait_timeout(task, Duration::MAX)
    }

    /// As [`Client::wait`], and gives up after `timeout` with [`ErrorKind::TimedOut`]. The task then
    /// goes on, and is still to be collected.
    #[track_caller]
    pub fn wait_timeout<R: DeserializeOwned>(&self, task: TaskId, timeout: Duration) -> Result<R> {
        if lock(&self.tasks).open.get_mut(&task.0).is_none_or(|awaited| std::mem::replace(awaited, true)) {
            return Err(Error::invalid_argument(format!(
                "{task:?} has been collected, or another thread waits for it"
            )));
        }
        self.collect(task, timeout)
    }

    /// The first task to have ended among those not yet collected, for [`Client::wait`]. It is `None`
    /// if there is none after `timeout`, and at once if no task is left.
    #[track_caller]
    pub fn completed(&self, timeout: Duration) -> Result<Option<TaskId>> {
        let (start, mut left) = (Instant::now(), timeout);
        while lock(&self.tasks).open.values().any(|&awaited| !awaited) {
            let id = match self.connection.with_timeout(left).probe(0, Any) {
                Err(error) if error.kind() == ErrorKind::TimedOut => break,
                found => found?.tag(),
            };
            if lock(&self.tasks).open.get(&id) == Some(&false) {
                return Ok(Some(TaskId(id)));
            }
            // That reply is another thread's, which is about to take it.
            std::thread::yield_now();
            let Some(rest) = timeout.checked_sub(start.elapsed()) else { break };
            left = rest;
        }
        Ok(None)
    }

    fn start(
        &self,
        function: u32,
        priority: i32,
        argument: &(impl Serialize + ?Sized),
        awaited: bool,
    ) -> Result<TaskId> {
        let (argument, Terms { queue_limit, argument_limit }) = (value::encode(argument)?, self.terms);
        if argument.len() > argument_limit {
            let len = argument.len();
            return Err(Error::invalid_argument(format!(
                "an argument of {len} bytes is past the server's limit of {argument_limit}"
            )));
        }
        let id = lock(&self.tasks).add(queue_limit, awaited)?;
        let sending = self.connection.isend(0, id, Submission { function, priority, argument }.encode());
        // The test sends it now. One that is still on its way goes on, and its failure is the wait's.
        let sent = sending.and_then(|sending| if sending.test() { sending.wait().map(drop) } else { Ok(()) });
        sent.map(|()| TaskId(id)).inspect_err(|_| _ = lock(&self.tasks).open.remove(&id))
    }

    #[track_caller]
    fn collect<R: DeserializeOwned>(&self, task: TaskId, timeout: Duration) -> Result<R> {
        let reply = self.connection.with_timeout(timeout).recv_vec(0, task.0);
        if reply.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            lock(&self.tasks).open.insert(task.0, false);
        } else {
            lock(&self.tasks).open.remove(&task.0);
        }
        value::decode(&wire::decode_reply(reply?.0)?)
            .map_err(|problem| Error::new(ErrorKind::InvalidData, format!("the task's result {problem}")))
    }
}

impl Tasks {
    fn add(&mut self, limit: usize, awaited: bool) -> Result<Tag> {
        if self.open.len() >= limit.min(MAX_TAG as usize) {
            let message = format!("the server allows a client {limit} uncollected tasks; wait for one first");
            return Err(Error::new(ErrorKind::QueueFull, message));
        }
        loop {
            self.last = self.last % MAX_TAG + 1;
            if !self.open.contains_key(&self.last) {
                self.open.insert(self.last, awaited);
                return Ok(self.last);
            }
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("uncollected", &lock(&self.tasks).open.len()).finish_non_exhaustive()
    }
}
