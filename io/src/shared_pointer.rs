//! The file pointer that all ranks share. Rank 0 keeps it, and answers the others in the background.

use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use rankwire_runtime::{ANY_SOURCE, Buffer, Call, Comm, Completion, ErrorKind, Request, Threads};

use crate::error::Result;
use crate::{lock, tag};

pub struct SharedPointer {
    comm: Arc<Comm>,
    /// A position in the view. It counts only on rank 0.
    position: Arc<AtomicU64>,
    /// On rank 0, the task that answers.
    server: Mutex<Option<Request>>,
    /// Held from a question to its answer, so that threads get their own.
    asker: Mutex<()>,
}

fn advance(position: &AtomicU64, len: u64) -> u64 {
    let (Ok(before) | Err(before)) = position.fetch_update(SeqCst, SeqCst, |it| Some(it.saturating_add(len)));
    before
}

impl SharedPointer {
    pub fn new(comm: &Arc<Comm>, start: u64) -> Self {
        let position = Arc::new(AtomicU64::new(start));
        let server = (comm.rank() == 0 && comm.size() > 1)
            .then(|| comm.worker().spawn(Threads::Any, serve(Arc::clone(comm), Arc::clone(&position))));
        Self { comm: Arc::clone(comm), position, server: Mutex::new(server), asker: Mutex::new(()) }
    }

    /// Moves it on by `len` bytes, and says where it was.
    pub fn advance(&self, len: u64, call: &Call) -> Result<u64> {
        if self.comm.rank() == 0 {
            return Ok(advance(&self.position, len));
        }
        let (_turn, question, mut answer) = (lock(&self.asker), len.to_le_bytes(), [0; 8]);
        let (sent, into) = (Buffer::of(&question), Buffer::of_mut(&mut answer));
        // SAFETY: the two arrays are apart, and outlive the call.
        unsafe { self.comm.sendrecv((0, tag::ADVANCE, sent), (0, tag::POSITION, into), call) }?;
        Ok(u64::from_le_bytes(answer))
    }

    /// For rank 0, while the others are in a collective call.
    pub fn set(&self, position: u64) {
        self.position.store(position, SeqCst);
    }

    /// Asks the task to end, and gives its request.
    pub fn stop(&self) -> Option<Request> {
        let server = lock(&self.server).take()?;
        // SAFETY: the buffer is empty.
        if let Ok(send) = unsafe { self.comm.isend(0, tag::ADVANCE, Buffer::EMPTY) } {
            self.comm.worker().detach(send, None);
        }
        Some(server)
    }
}

impl Drop for SharedPointer {
    fn drop(&mut self) {
        if let Some(server) = self.stop() {
            self.comm.worker().detach(server, None);
        }
    }
}

type Ended<T> = std::result::Result<T, rankwire_runtime::Error>;

/// Answers until rank 0 itself sends a question.
async fn serve(comm: Arc<Comm>, position: Arc<AtomicU64>) -> Ended<()> {
    // If the future is dropped in mid-step, memory that may be on loan is not freed.
    let mut word = ManuallyDrop::new(Box::new([0; 8]));
    // The loss of a rank fails one receive, and the loss of the last fails all.
    let mut others = comm.size() - 1;
    while others > 0 {
        // SAFETY: the word is not touched or freed until the request has ended.
        let asked = end(&comm, unsafe { comm.irecv(ANY_SOURCE, tag::ADVANCE, Buffer::of_mut(&mut **word)) });
        match asked.await {
            Ok(Completion { source: source @ 1.., .. }) => {
                **word = advance(&position, u64::from_le_bytes(**word)).to_le_bytes();
                // SAFETY: as above. A rank that cannot be answered sees that for itself.
                let _ = end(&comm, unsafe { comm.isend(source, tag::POSITION, Buffer::of(&**word)) }).await;
                comm.worker().flush();
            }
            Err(error) if error.kind() == ErrorKind::PeerLost => others -= 1,
            _ => break,
        }
    }
    drop(ManuallyDrop::into_inner(word));
    Ok(())
}

async fn end(comm: &Comm, started: Ended<Request>) -> Ended<Completion> {
    let request = started?;
    poll_fn(|context| comm.worker().poll_step(request, context)).await
}
