//! The completion queue and the event queue.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use rankwire_ptl::Error;

use super::fid::Fid;
use super::info::Info;
use super::library::{explain, text};
use super::sys;
use super::wait::{Queue, kinds_for};

const BATCH: usize = 16;
const AGAIN: isize = -(sys::FI_EAGAIN as isize);

/// Joins libfabric's word for an error and the provider's.
fn diagnose(number: i32, provider_number: i32, detail: impl FnOnce(&mut [c_char]) -> String) -> Error {
    let (general, mut buffer) = (explain(number.saturating_abs()), [0; 256]);
    match (provider_number != 0).then(|| detail(&mut buffer)) {
        Some(detail) if !detail.is_empty() && detail != general => {
            Error::new(format!("{general} ({detail})"))
        }
        _ => Error::new(general),
    }
}

/// The end of an operation.
pub enum Completion {
    /// It succeeded, and received this many bytes if it was a receive.
    Done(*mut c_void, usize),
    /// It failed. An injected send has no context, and a provider may then pass anything.
    Failed(*mut c_void, Error),
    /// The queue itself failed.
    Broken(Error),
}

/// Where all operations of a domain complete.
pub struct Completions {
    pub(super) queue: Queue<sys::fid_cq>,
    batch: [sys::fi_cq_msg_entry; BATCH],
    unread: std::ops::Range<usize>,
}

// SAFETY: the pointers in the batch are contexts, which move with the module that owns the queue.
unsafe impl Send for Completions {}

impl Completions {
    pub(super) fn open(domain: &Fid<sys::fid_domain>, info: &Info, size: usize) -> Result<Self, Error> {
        let queue = Queue::open("fi_cq_open", kinds_for(info), |wait_obj, out| {
            let mut attributes =
                sys::fi_cq_attr { size, format: sys::FI_CQ_FORMAT_MSG, wait_obj, ..Default::default() };
            // SAFETY: the domain is open.
            unsafe { call!(domain.raw(), ops.cq_open(&mut attributes, out, null_mut())) }
        })?;
        Ok(Self { queue, batch: Default::default(), unread: 0..0 })
    }

    /// Whether a completion ends a sleep.
    pub fn can_wake(&self) -> bool {
        self.queue.waitable().is_some()
    }

    /// The next completion. When none is at hand, the provider gets a turn.
    #[inline]
    pub fn next(&mut self) -> Option<Completion> {
        match self.fill() {
            AGAIN | 0 => None,
            1.. => self.next_at_hand(),
            code => self.read_error(code),
        }
    }

    /// The next completion that the provider has already given us.
    #[inline]
    pub fn next_at_hand(&mut self) -> Option<Completion> {
        let entry = &self.batch[self.unread.next()?];
        Some(Completion::Done(entry.op_context, entry.len))
    }

    pub(super) fn is_empty(&mut self) -> bool {
        let code = self.fill();
        code <= 0 && code != -(sys::FI_EAVAIL as isize)
    }

    #[inline]
    fn fill(&mut self) -> isize {
        if !self.unread.is_empty() {
            return 1;
        }
        // SAFETY: the batch has room for that many entries of the queue's format.
        let count = unsafe { call!(self.queue.fid.raw(), ops.read(self.batch.as_mut_ptr().cast(), BATCH)) };
        self.unread = 0..count.max(0) as usize;
        count
    }

    #[cold]
    fn read_error(&mut self, code: isize) -> Option<Completion> {
        if code != -(sys::FI_EAVAIL as isize) {
            return Some(Completion::Broken(Error::during("fi_cq_read", explain(-code as i32))));
        }
        let (queue, mut entry) = (self.queue.fid.raw(), sys::fi_cq_err_entry::default());
        // SAFETY: the queue is open, and the entry's data is valid until its next read.
        unsafe {
            (call!(queue, ops.readerr(&mut entry, 0)) > 0).then(|| {
                let cause = diagnose(entry.err, entry.prov_errno, |buffer| {
                    let (start, len) = (buffer.as_mut_ptr(), buffer.len() - 1);
                    text(call!(queue, ops.strerror(entry.prov_errno, entry.err_data, start, len)))
                });
                Completion::Failed(entry.op_context, cause)
            })
        }
    }
}

/// What happened to a connection. The number is the `source` of an endpoint or a listener.
pub enum Event {
    /// Somebody dials, and has sent these bytes along.
    Request(usize, Info, Vec<u8>),
    Connected(usize),
    Ended(usize, Error),
}

/// Where connected endpoints report.
pub struct Events(pub(super) Queue<sys::fid_eq>);

impl Events {
    pub(super) fn open(fabric: &Fid<sys::fid_fabric>) -> Result<Self, Error> {
        let queue = Queue::open("fi_eq_open", &[sys::FI_WAIT_FD], |wait_obj, out| {
            let mut attributes = sys::fi_eq_attr { wait_obj, ..Default::default() };
            // SAFETY: the fabric is open.
            unsafe { call!(fabric.raw(), ops.eq_open(&mut attributes, out, null_mut())) }
        });
        queue.map(Self)
    }

    /// The next event. Its source is never followed, because that endpoint may be closed by now.
    pub fn next(&mut self) -> Option<Event> {
        /// `fi_eq_cm_entry`, with room for its data.
        #[repr(C)]
        struct Entry {
            source: *mut sys::fid,
            info: *mut sys::fi_info,
            data: [u8; 256],
        }
        let mut entry = Entry { source: null_mut(), info: null_mut(), data: [0; 256] };
        let (queue, mut kind) = (self.0.fid.raw(), 0);
        // SAFETY: the queue is open, the entry has the size given, and a request's info is ours.
        unsafe {
            let len = call!(queue, ops.read(&mut kind, (&raw mut entry).cast(), size_of::<Entry>(), 0));
            if len == -(sys::FI_EAVAIL as isize) {
                return self.read_error();
            }
            let (source, len) = (entry.source.addr(), usize::try_from(len).ok().filter(|len| *len > 0)?);
            Some(match kind {
                sys::FI_CONNREQ => {
                    let data = entry.data.iter().take(len.saturating_sub(size_of::<sys::fi_eq_cm_entry>()));
                    Event::Request(source, Info::adopt(entry.info).ok()?, data.copied().collect())
                }
                sys::FI_CONNECTED => Event::Connected(source),
                sys::FI_SHUTDOWN => Event::Ended(source, Error::new("the peer closed the connection")),
                _ => Event::Ended(
                    source,
                    Error::new(format!("the provider reported the unknown event {kind}")),
                ),
            })
        }
    }

    fn read_error(&mut self) -> Option<Event> {
        let (queue, mut entry) = (self.0.fid.raw(), sys::fi_eq_err_entry::default());
        // SAFETY: the queue is open, and the entry's data is valid until its next read.
        unsafe {
            (call!(queue, ops.readerr(&mut entry, 0)) > 0).then(|| {
                let cause = diagnose(entry.err, entry.prov_errno, |buffer| {
                    let (start, len) = (buffer.as_mut_ptr(), buffer.len() - 1);
                    text(call!(queue, ops.strerror(entry.prov_errno, entry.err_data, start, len)))
                });
                Event::Ended(entry.fid.addr(), Error::during("the provider's connection failed", cause))
            })
        }
    }
}
