//! A completion queue, with the channel to sleep on and the stamps of its entries.

use std::io;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use super::sys::*;
use rankwire_ptl::Clock;

use super::device::Device;
use super::handle::{Handle, check};
use crate::medium::{BATCH, Stamp};
use crate::ud::clock::DeviceClock;

pub(super) struct Entry {
    pub id: u64,
    pub status: ibv_wc_status::Type,
    /// For a receive, the bytes written.
    pub len: usize,
    pub stamp: Option<Stamp>,
}

pub(super) struct CompletionQueue {
    queue: Handle<ibv_cq>,
    channel: Handle<ibv_comp_channel>,
    is_extended: bool,
    stamped: bool,
    clock: Option<DeviceClock>,
}

impl CompletionQueue {
    /// A queue that is `stamped` is the extended kind, with the device's clock, as far as those exist.
    pub fn new(device: &Device, depth: usize, stamped: bool) -> io::Result<Self> {
        let context = device.context.as_ptr();
        // SAFETY: the context is open, and the channel's descriptor is ours.
        let channel = unsafe {
            let channel = Handle::new(ibv_create_comp_channel(context), ibv_destroy_comp_channel)?;
            check(libc::fcntl((*channel.as_ptr()).fd, libc::F_SETFL, libc::O_NONBLOCK))?;
            channel
        };
        let extended = |clock: Option<DeviceClock>| {
            let create = device.extended().filter(|_| stamped)?.create_cq_ex?;
            let mut fields = ibv_create_cq_wc_flags::IBV_WC_EX_WITH_BYTE_LEN;
            if clock.is_some() {
                fields |= ibv_create_cq_wc_flags::IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
            }
            // SAFETY: zero is each attribute's default, and an extended queue starts with a plain one.
            let queue = unsafe {
                let mut attributes: ibv_cq_init_attr_ex = zeroed();
                (attributes.cqe, attributes.channel) = (depth as u32, channel.as_ptr());
                attributes.wc_flags = fields.into();
                Handle::new(create(context, &mut attributes).cast(), ibv_destroy_cq)
            };
            Some((queue.ok()?, clock))
        };
        if let Some((queue, clock)) = extended(device.clock()).or_else(|| extended(None)) {
            return Ok(Self { queue, channel, is_extended: true, stamped, clock });
        }
        // SAFETY: the context and the channel are open.
        let queue = unsafe {
            Handle::new(ibv_create_cq(context, depth as _, null_mut(), channel.as_ptr(), 0), ibv_destroy_cq)?
        };
        Ok(Self { queue, channel, is_extended: false, stamped, clock: None })
    }

    pub fn as_ptr(&self) -> *mut ibv_cq {
        self.queue.as_ptr()
    }

    pub fn is_extended(&self) -> bool {
        self.is_extended
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.as_ptr()).fd) }
    }

    /// Appends up to a batch of entries.
    pub fn poll(&mut self, entries: &mut Vec<Entry>) -> io::Result<()> {
        if self.is_extended {
            return self.poll_extended(entries);
        }
        let mut batch = [const { MaybeUninit::<ibv_wc>::uninit() }; BATCH];
        // SAFETY: there is room for `BATCH` completions.
        let count = unsafe { ibv_poll_cq(self.as_ptr(), BATCH as _, batch.as_mut_ptr().cast()) };
        let count = usize::try_from(count).map_err(|_| io::Error::other(format!("status {count}")))?;
        let stamp = (self.stamped && count > 0).then(Stamp::software);
        for done in batch[..count].iter().map(MaybeUninit::as_ptr) {
            // SAFETY: each completion has its id and status, and a receive that worked has its length.
            entries.push(unsafe {
                let (id, status) = ((*done).wr_id, (*done).status);
                let received = status == 0 && (*done).opcode == ibv_wc_opcode::IBV_WC_RECV;
                Entry { id, status, len: if received { (*done).byte_len as usize } else { 0 }, stamp }
            });
        }
        Ok(())
    }

    /// Asks that the next completion make the descriptor readable.
    pub fn notify(&mut self) -> io::Result<()> {
        // SAFETY: the queue is open.
        check(unsafe { ibv_req_notify_cq(self.as_ptr(), 0) })
    }

    /// Reads the descriptor empty.
    pub fn clear_notices(&mut self) {
        let (mut queue, mut context) = (null_mut(), null_mut());
        // SAFETY: the channel is open and does not block, and each event names our one queue.
        unsafe {
            while ibv_get_cq_event(self.channel.as_ptr(), &mut queue, &mut context) == 0 {
                ibv_ack_cq_events(queue, 1);
            }
        }
    }

    /// Each entry gets a poll of its own. Soft-RoCE skips an entry when a poll is ended after
    /// `ibv_next_poll` found none, and other drivers keep their lock unless it is.
    fn poll_extended(&mut self, entries: &mut Vec<Entry>) -> io::Result<()> {
        let queue = self.as_ptr().cast::<ibv_cq_ex>();
        for _ in 0..BATCH {
            // SAFETY: the queue is the extended kind. Only fields that it was made with are read, only
            // of a completion that worked, and only between a start that succeeded and its end.
            unsafe {
                match ibv_start_poll(queue, &mut zeroed()) {
                    libc::ENOENT => break,
                    status => check(status)?,
                }
                let mut entry = Entry { id: (*queue).wr_id, status: (*queue).status, len: 0, stamp: None };
                if entry.status == ibv_wc_status::IBV_WC_SUCCESS {
                    entry.len = ibv_wc_read_byte_len(queue) as usize;
                    entry.stamp = Some(self.clock.as_mut().map_or_else(Stamp::software, |clock| Stamp {
                        nanos: clock.nanos(ibv_wc_read_completion_ts(queue)),
                        clock: Clock::Device,
                    }));
                }
                ibv_end_poll(queue);
                entries.push(entry);
            }
        }
        Ok(())
    }
}
