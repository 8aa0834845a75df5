//! A table of functions, and the workers that run them.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dispatch::{Dispatcher, Event};
use super::queue::Queue;
use super::wire::{self, Submission, Terms};
use crate::{Error, ErrorKind, Listener, MAX_TAG, Result, value};

type Function<'a> = Box<dyn Fn(&[u8]) -> Result<Vec<u8>> + Send + Sync + 'a>;

/// Runs functions for the clients of a [`Listener`].
///
/// Tasks of a higher priority start first, and those of one priority in the order they arrived. A
/// task that has started runs to its end.
#[must_use]
pub struct Server<'a> {
    functions: HashMap<u32, Function<'a>>,
    workers: usize,
    terms: Terms,
}

impl<'a> Server<'a> {
    /// A server with no function yet.
    pub fn new() -> Self {
        let workers = thread::available_parallelism().map_or(1, usize::from);
        Self {
            functions: HashMap::new(),
            workers,
            terms: Terms { queue_limit: 256, argument_limit: 16 << 20 },
        }
    }

    /// Registers `function` under `id`, in place of any that had it. Its error, or its panic, reaches
    /// the caller as [`ErrorKind::TaskFailed`].
    pub fn function<A: DeserializeOwned, R: Serialize, E: fmt::Display>(
        mut self,
        id: u32,
        function: impl Fn(A) -> Result<R, E> + Send + Sync + 'a,
    ) -> Self {
        let run = move |argument: &[u8]| {
            let refusal =
                |problem| Error::invalid_argument(format!("the argument of function {id} {problem}"));
            let failure = |cause: &dyn fmt::Display| {
                Error::new(ErrorKind::TaskFailed, format!("function {id} failed: {cause}"))
            };
            let result =
                function(value::decode(argument).map_err(refusal)?).map_err(|cause| failure(&cause))?;
            value::encode(&result).map_err(|cause| failure(&cause))
        };
        self.functions.insert(id, Box::new(run));
        self
    }

    /// Sets how many tasks run at once. The default is one for each core.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Sets how many tasks each client may have submitted and not yet collected. The default is 256.
    pub fn queue_limit(mut self, tasks: usize) -> Self {
        self.terms.queue_limit = tasks;
        self
    }

    /// Sets the longest argument, in serialized bytes. The default is 16 MiB.
    pub fn argument_limit(mut self, bytes: usize) -> Self {
        self.terms.argument_limit = bytes;
        self
    }

    /// Serves until another thread, or a task, [closes](Listener::close) the listener. Then it closes
    /// every connection, drops the tasks that wait, and returns when those that run have ended.
    pub fn serve(&self, listener: &Listener) -> Result<()> {
        if self.workers == 0 || !(1..MAX_TAG as usize).contains(&self.terms.queue_limit) {
            let needs = format!("at least one worker, and a queue limit from 1 to {}", MAX_TAG - 1);
            return Err(Error::invalid_argument(format!("a task server needs {needs}")));
        }
        let (queue, (events, inbox)) = (Queue::default(), mpsc::channel());
        let work = || {
            while let Some(task) = queue.pop() {
                let reply = wire::encode_reply(self.run(&task.submission));
                // After the dispatcher has gone, nobody waits for it.
                let _ = events.send(Event::Finished { client: task.client, id: task.id, reply });
            }
        };
        thread::scope(|scope| {
            let _closing = Closing(&queue);
            for _ in 0..self.workers {
                let started = thread::Builder::new().name("rankwire-task".into()).spawn_scoped(scope, work);
                started.map_err(|cause| {
                    Error::new(ErrorKind::System, format!("cannot start a worker: {cause}"))
                })?;
            }
            Dispatcher::new(&queue, self.terms, &events).run(listener, &inbox)
        })
    }

    fn run(&self, submission: &Submission) -> Result<Vec<u8>> {
        let id = submission.function;
        let unknown = || Error::new(ErrorKind::UnknownFunction, format!("the server has no function {id}"));
        let function = self.functions.get(&id).ok_or_else(unknown)?;
        catch_unwind(AssertUnwindSafe(|| function(&submission.argument))).unwrap_or_else(|panic| {
            Err(Error::new(ErrorKind::TaskFailed, format!("function {id} panicked: {}", message_of(&*panic))))
        })
    }
}

fn message_of(panic: &dyn Any) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// Releases the workers however serving ends.
struct Closing<'a>(&'a Queue);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Default for Server<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Server<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Server");
        fields
            .field("functions", &self.functions.keys())
            .field("workers", &self.workers)
            .finish_non_exhaustive()
    }
}
