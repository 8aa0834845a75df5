//! Waiting for many requests at once.

use std::time::Instant;

use rankwire_runtime::{self as runtime, Call, Completion, Worker};
use smallvec::SmallVec;

use crate::{Error, ErrorKind, Result, Status};

/// A [`Request`](crate::Request), a [`ScopedRequest`](crate::ScopedRequest) or a
/// [`CollectiveRequest`](crate::CollectiveRequest).
pub trait Waitable: Sealed<Self::Buffer> {
    /// What a wait gives back.
    type Buffer;
}

/// Keeps other crates from calling the methods of [`Sealed`], which could end a loan too soon.
pub struct Seal(());

pub trait Sealed<B> {
    fn raw(&self, seal: Seal) -> (&Worker, runtime::Request);

    /// Waits as one of several. `call` has no deadline.
    fn wait_among(self, call: &Call, seal: Seal) -> Result<(B, Status)>;
}

/// Whether a request sends, or else the size of the elements that it receives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Effect(usize);

impl Effect {
    pub const SEND: Self = Self(0);

    #[inline(always)]
    pub const fn receive(element_size: usize) -> Self {
        Self(element_size)
    }

    #[inline(always)]
    pub fn status(self, completion: Completion) -> Result<Status> {
        if self == Self::SEND { Ok(Status::NULL) } else { Status::of_elements(completion, self.0) }
    }
}

/// Waits for all of `requests`, and gives their buffers back in the same order.
///
/// At the first error the remaining requests are dropped.
#[track_caller]
pub fn wait_all<R: Waitable>(requests: impl IntoIterator<Item = R>) -> Result<Vec<(R::Buffer, Status)>> {
    let call = Call::here("wait_all");
    // An iterator that starts the requests must start them all before the first wait.
    let requests: Vec<R> = requests.into_iter().collect();
    requests.into_iter().map(|request| request.wait_among(&call, Seal(()))).collect()
}

/// Waits until one of `requests` is done, and gives its index.
///
/// Take that request out and wait for it, to get its buffer or its error. It is an error if there
/// is no request, or if they are of different worlds.
///
/// ```
/// # rankwire::run_local(1, |world| {
/// let mut pending = vec![world.irecv(0, 7, vec![0_u8])?, world.irecv(0, 8, vec![0_u8])?];
/// world.send(0, 8, &[42_u8])?;
/// let index = rankwire::wait_any(&pending)?;
/// let (buffer, status) = pending.swap_remove(index).wait()?;
/// assert_eq!((buffer[0], status.tag()), (42, 8));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn wait_any<R: Waitable>(requests: &[R]) -> Result<usize> {
    first_done(requests, &Call::here("wait_any"))
}

/// As [`wait_any`], and gives `None` if `deadline` passes first. The requests then go on.
#[track_caller]
pub fn wait_any_until<R: Waitable>(requests: &[R], deadline: Instant) -> Result<Option<usize>> {
    match first_done(requests, &Call::here("wait_any_until").until(Some(deadline))) {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
        found => found.map(Some),
    }
}

/// The index of the first of `requests` that is done, if any is.
#[must_use]
pub fn test_any<R: Waitable>(requests: &[R]) -> Option<usize> {
    progress(requests).position(|is_done| is_done)
}

/// Whether all of `requests` are done.
#[must_use]
pub fn test_all<R: Waitable>(requests: &[R]) -> bool {
    progress(requests).all(|is_done| is_done)
}

#[track_caller]
pub(crate) fn until(request: &impl Waitable, deadline: Instant) -> bool {
    let (worker, raw) = request.raw(Seal(()));
    worker.wait_any(&[raw], &Call::here("wait_until").until(Some(deadline))).is_ok()
}

/// Whether each request is done, after a turn of its worker.
fn progress<R: Waitable>(requests: &[R]) -> impl Iterator<Item = bool> {
    let mut advanced: *const Worker = std::ptr::null();
    requests.iter().map(move |request| {
        let (worker, raw) = request.raw(Seal(()));
        if !std::ptr::eq(std::mem::replace(&mut advanced, worker), worker) {
            worker.advance();
        }
        worker.is_done(raw)
    })
}

fn first_done<R: Waitable>(requests: &[R], call: &Call) -> Result<usize> {
    let refusal = |problem| Error::invalid_argument(format!("{} was given {problem}", call.name));
    let (worker, _) = requests.first().ok_or_else(|| refusal("no request to wait for"))?.raw(Seal(()));
    let mut raws = SmallVec::<[_; 64]>::new();
    for (owner, raw) in requests.iter().map(|request| request.raw(Seal(()))) {
        if !std::ptr::eq(owner, worker) {
            return Err(refusal("requests of different worlds"));
        }
        raws.push(raw);
    }
    Ok(worker.wait_any(&raws, call)?)
}
