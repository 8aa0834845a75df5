//! The one thread that talks to all of a server's clients. It waits for none of them.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::task::{Context, Poll, Wake, Waker};

use super::queue::{Queue, Task};
use super::wire::{Submission, TERMS, Terms};
use crate::{Any, Connection, ErrorKind, Listener, Request, Result, Status, Tag};

pub enum Event {
    /// The listener has news.
    Knock,
    /// A client's receive or one of its replies has.
    Woken { client: u64 },
    /// A worker has run a task.
    Finished { client: u64, id: Tag, reply: Vec<u8> },
}

/// Wakes the dispatcher on behalf of a client, or of the listener.
struct Alarm(Sender<Event>, Option<u64>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        // After the dispatcher has gone, there is nothing to wake.
        let _ = self.0.send(self.1.map_or(Event::Knock, |client| Event::Woken { client }));
    }
}

type Receive = Pin<Box<dyn Future<Output = Result<(Vec<u8>, Status)>>>>;

struct Session {
    receive: Option<Receive>,
    /// The replies that the client has not taken yet.
    replies: Vec<Request<Vec<u8>>>,
    /// Its tasks that wait or run.
    unfinished: usize,
    waker: Waker,
    connection: Connection,
}

pub struct Dispatcher<'a> {
    queue: &'a Queue,
    terms: Terms,
    events: &'a Sender<Event>,
    sessions: HashMap<u64, Session>,
    arrivals: u64,
}

impl<'a> Dispatcher<'a> {
    pub fn new(queue: &'a Queue, terms: Terms, events: &'a Sender<Event>) -> Self {
        Self { queue, terms, events, sessions: HashMap::new(), arrivals: 0 }
    }

    pub fn run(mut self, listener: &Listener, inbox: &Receiver<Event>) -> Result<()> {
        let (mut accept, door) = (Box::pin(listener.accept_async()), self.waker(None));
        door.wake_by_ref();
        for event in inbox {
            match event {
                Event::Knock => match accept.as_mut().poll(&mut Context::from_waker(&door)) {
                    Poll::Pending => {}
                    Poll::Ready(Ok(connection)) => {
                        self.welcome(connection);
                        accept.set(listener.accept_async());
                        door.wake_by_ref();
                    }
                    Poll::Ready(Err(error)) if error.kind() == ErrorKind::Closed => break,
                    Poll::Ready(Err(error)) => return Err(error),
                },
                Event::Woken { client } => self.attend(client, None),
                Event::Finished { client, id, reply } => {
                    self.sessions.entry(client).and_modify(|session| session.unfinished -= 1);
                    self.attend(client, Some((id, reply)));
                }
            }
        }
        Ok(())
    }

    fn waker(&self, client: Option<u64>) -> Waker {
        Arc::new(Alarm(self.events.clone(), client)).into()
    }

    fn welcome(&mut self, connection: Connection) {
        self.arrivals += 1;
        let (client, waker) = (self.arrivals, self.waker(Some(self.arrivals)));
        self.sessions
            .insert(client, Session { receive: None, replies: Vec::new(), unfinished: 0, waker, connection });
        self.attend(client, Some((TERMS, self.terms.encode())));
    }

    /// Does what can be done for a client. One that has gone, or breaks the terms, is dropped.
    fn attend(&mut self, client: u64, reply: Option<(Tag, Vec<u8>)>) {
        let Some(session) = self.sessions.get_mut(&client) else { return };
        let enqueue = |id, submission| self.queue.push(Task { client, id, submission });
        if session.reply(reply).and_then(|()| session.hear(self.terms, enqueue)).is_none() {
            self.queue.forget(client);
            self.sessions.remove(&client);
        }
    }
}

impl Session {
    /// Starts `reply`, and lets go of those that have left.
    fn reply(&mut self, reply: Option<(Tag, Vec<u8>)>) -> Option<()> {
        let mut first = 0;
        if let Some((tag, bytes)) = reply {
            // The earlier ones wake us when they end.
            first = self.replies.len();
            self.replies.push(self.connection.isend(0, tag, bytes).ok()?);
        }
        for index in (first..self.replies.len()).rev() {
            if let Poll::Ready(sent) =
                Pin::new(&mut self.replies[index]).poll(&mut Context::from_waker(&self.waker))
            {
                drop(self.replies.swap_remove(index));
                sent.ok()?;
            }
        }
        Some(())
    }

    /// Takes the submissions that have arrived, as far as the client's share of the queue goes.
    fn hear(&mut self, terms: Terms, enqueue: impl Fn(Tag, Submission)) -> Option<()> {
        // A client that keeps to the terms never passes the limit, so a receive always waits for it,
        // and tells us if it has gone.
        while self.unfinished + self.replies.len() <= terms.queue_limit {
            let receive = self.receive.get_or_insert_with(|| {
                let limited =
                    self.connection.with_limit(terms.argument_limit.saturating_add(Submission::TRAILER));
                Box::pin(async move { limited.recv_vec_async(0, Any).await })
            });
            let Poll::Ready(received) = receive.as_mut().poll(&mut Context::from_waker(&self.waker)) else {
                break;
            };
            self.receive = None;
            let (bytes, status) = received.ok()?;
            enqueue(status.tag(), Submission::decode(bytes)?);
            self.unfinished += 1;
        }
        Some(())
    }
}
