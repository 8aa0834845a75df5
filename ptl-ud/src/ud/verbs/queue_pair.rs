//! One UD queue pair as the medium to all peers.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use super::sys::*;
use rankwire_ptl::{Counter, Error, Values};
use serde::{Deserialize, Serialize};

use super::completions::Entry;
use super::handle::{Handle, check};
use super::port::{Location, Port};
use super::queues::{GRH_LEN, QUEUE_KEY, Queues};
use crate::medium::{BATCH, Completion, IpPath, Medium, Parts};
use crate::protocol::{Limits, MAX_SEGMENTS};

/// Marks the id of a receive, which is its slot. The id of a send counts the sends up to it.
const RECEIVE: u64 = 1 << 63;

#[derive(Serialize, Deserialize)]
struct Address {
    location: Location,
    queue_pair: u32,
}

pub(super) struct Route {
    handle: Handle<ibv_ah>,
    queue_pair: u32,
}

pub(super) struct QueuePair {
    queues: Queues,
    /// Routes that were given back, each with the last send that may use it.
    retired: VecDeque<(u64, Route)>,
    domain: Handle<ibv_pd>,
    port: Port,
    service_level: u8,
    traffic_class: u8,
    window: u32,
    stamped: bool,
    posted: u64,
    completed: u64,
    inline_sends: u64,
    /// Completions that have yet to be reported.
    entries: Vec<Entry>,
    /// Receive slots that are not with the device.
    vacant: Vec<usize>,
    fault: Option<Error>,
}

impl QueuePair {
    pub fn open(port: Port, values: &Values) -> Result<Self, Error> {
        // SAFETY: the context is open, and the port keeps it so for longer than the domain.
        let domain = unsafe { Handle::new(ibv_alloc_pd(port.device.context.as_ptr()), ibv_dealloc_pd) };
        let domain = domain.map_err(|cause| Error::during("cannot make a protection domain", cause))?;
        let queues = Queues::new(&port, &domain, values)?;
        let mut pair = Self {
            vacant: (0..queues.rx_depth).collect(),
            queues,
            retired: VecDeque::new(),
            domain,
            port,
            service_level: values.number("service_level") as u8,
            traffic_class: values.number("traffic_class") as u8,
            window: values.number("window") as u32,
            stamped: values.flag("timestamps"),
            posted: 0,
            completed: 0,
            inline_sends: 0,
            entries: Vec::with_capacity(BATCH),
            fault: None,
        };
        pair.post_receives()?;
        Ok(pair)
    }

    fn post_receives(&mut self) -> Result<(), Error> {
        for slots in self.vacant.chunks(BATCH) {
            let mut elements = [MaybeUninit::uninit(); BATCH];
            let mut requests = [const { MaybeUninit::<ibv_recv_wr>::uninit() }; BATCH];
            let mut next = null_mut();
            for ((&slot, element), request) in slots.iter().zip(&mut elements).zip(&mut requests) {
                let sg_list = element.write(self.queues.receive_pool.element(slot, GRH_LEN + self.port.mtu));
                next = request.write(ibv_recv_wr { wr_id: RECEIVE | slot as u64, next, sg_list, num_sge: 1 });
            }
            // SAFETY: the chain is whole, and we leave each slot alone until its completion.
            check(unsafe { ibv_post_recv(self.queues.pair.as_ptr(), next, &mut null_mut()) })
                .map_err(|cause| Error::during("cannot post receives", cause))?;
        }
        self.vacant.clear();
        Ok(())
    }

    /// Copies a datagram to the slot of send number `id`, which must be free.
    fn stage(&mut self, id: u64, parts: &Parts) -> ibv_sge {
        let (pool, slot) = (&self.queues.send_pool, (id % self.queues.tx_depth as u64) as usize);
        let len = parts.iter().map(|part| part.len()).sum();
        let mut to = pool.slot(slot, len);
        for part in parts {
            // SAFETY: the slot has room for all the parts, and the send that last used it has completed.
            unsafe { to.copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            to = to.wrapping_add(part.len());
        }
        pool.element(slot, len)
    }

    fn fetch(&mut self) -> Result<(), Error> {
        let polled = self.queues.completions.poll(&mut self.entries);
        polled.map_err(|cause| Error::during("cannot poll the completion queue", cause))
    }

    fn complete(&mut self, mut report: impl FnMut(Completion)) -> Result<bool, Error> {
        if self.entries.is_empty() {
            self.fetch()?;
        }
        let more = self.entries.len() >= BATCH;
        for Entry { id, status, len, stamp } in self.entries.drain(..) {
            if status != ibv_wc_status::IBV_WC_SUCCESS {
                // SAFETY: the library has a static text for any status.
                let status = unsafe { CStr::from_ptr(ibv_wc_status_str(status)) }.to_string_lossy();
                let work = if id & RECEIVE == 0 { "a send" } else { "a receive" };
                return Err(Error::new(format!("{work} failed: {status}")));
            } else if id & RECEIVE == 0 {
                self.completed = id;
                stamp.into_iter().for_each(|stamp| report(Completion::Sent(stamp)));
            } else {
                let slot = (id & !RECEIVE) as usize;
                // SAFETY: the device wrote `len` bytes there, and has let go of the slot.
                let bytes =
                    unsafe { std::slice::from_raw_parts(self.queues.receive_pool.slot(slot, len), len) };
                report(Completion::Received(bytes.get(GRH_LEN..).unwrap_or_default(), stamp));
                self.vacant.push(slot);
            }
        }
        while self.retired.front().is_some_and(|(last, _)| *last <= self.completed) {
            self.retired.pop_front();
        }
        if self.vacant.len() >= BATCH.min(self.queues.rx_depth / 4) {
            self.post_receives()?;
        }
        Ok(more)
    }

    fn parse(&self, address: &[u8]) -> Result<Address, Error> {
        let address: Address =
            postcard::from_bytes(address).map_err(|_| Error::new("its ud address is malformed"))?;
        let (theirs, ours) = (address.location.wire, self.port.location.wire);
        if theirs != ours {
            return Err(Error::new(format!(
                "its port uses {theirs} and ours {ours}; choose with --set ud.device=... or ud.gid_index=..."
            )));
        }
        let (theirs, ours) = (address.location.pkey, self.port.location.pkey);
        if !ours.reaches(theirs) {
            return Err(Error::new(format!(
                "its P_Key {theirs} and our {ours} do not reach each other; choose with --set ud.pkey=..."
            )));
        }
        Ok(address)
    }

    fn break_down(&mut self, cause: Error) -> Error {
        let name = format_args!("the RDMA port {}:{}", self.port.device.name, self.port.number);
        self.fault.get_or_insert(Error::during(name, cause)).clone()
    }
}

impl Medium for QueuePair {
    type Route = Route;

    fn limits(&self) -> Limits {
        let segments = MAX_SEGMENTS.min(self.queues.rx_depth as u32 / 2);
        Limits { mtu: self.port.mtu as u32, segments, bytes: self.window }
    }

    fn address(&self) -> Vec<u8> {
        // SAFETY: the pair is open, and its number does not change.
        let queue_pair = unsafe { (*self.queues.pair.as_ptr()).qp_num };
        postcard::to_stdvec(&Address { location: self.port.location, queue_pair }).unwrap_or_default()
    }

    fn reaches(&self, address: &[u8]) -> Result<(), Error> {
        self.parse(address).map(drop)
    }

    fn route(&mut self, address: &[u8], _: IpPath) -> Result<(Route, u32), Error> {
        let Address { location, queue_pair } = self.parse(address)?;
        let mut path = self.port.path_to(&location, self.service_level, self.traffic_class);
        // SAFETY: the domain is open, and routes are dropped before their medium.
        let handle = unsafe { Handle::new(ibv_create_ah(self.domain.as_ptr(), &mut path), ibv_destroy_ah) };
        let handle = handle.map_err(|cause| {
            Error::new(format!(
                "no path to the GID {}: {cause}; {}",
                location.gid.to_canonical(),
                self.advice()
            ))
        })?;
        Ok((Route { handle, queue_pair }, self.port.mtu as u32))
    }

    fn release(&mut self, route: Route) {
        self.retired.push_back((self.posted, route));
    }

    fn transmit(&mut self, route: &Route, datagrams: &[Parts]) -> usize {
        let room = self.queues.tx_depth - (self.posted - self.completed) as usize;
        let count = datagrams.len().min(room).min(BATCH);
        if count == 0 || self.fault.is_some() {
            return 0;
        }
        let mut elements = [MaybeUninit::uninit(); BATCH];
        let mut requests = [const { MaybeUninit::<ibv_send_wr>::uninit() }; BATCH];
        let mut next: *mut ibv_send_wr = null_mut();
        for (index, (element, request)) in
            elements.iter_mut().zip(&mut requests).enumerate().take(count).rev()
        {
            let wr_id = self.posted + 1 + index as u64;
            let element = element.write(self.stage(wr_id, &datagrams[index]));
            let mut flags = 0;
            // Sends complete in order, so the last of a batch speaks for all.
            if next.is_null() || self.stamped {
                flags |= ibv_send_flags::IBV_SEND_SIGNALED;
            }
            if element.length as usize <= self.queues.max_inline {
                flags |= ibv_send_flags::IBV_SEND_INLINE;
                self.inline_sends += 1;
            }
            let request = request.write(ibv_send_wr {
                wr_id,
                next,
                sg_list: element,
                num_sge: 1,
                opcode: ibv_wr_opcode::IBV_WR_SEND,
                send_flags: flags,
                // SAFETY: the rest is unions of numbers and pointers, for which zero is valid.
                ..unsafe { zeroed() }
            });
            request.wr.ud.ah = route.handle.as_ptr();
            request.wr.ud.remote_qpn = route.queue_pair;
            request.wr.ud.remote_qkey = QUEUE_KEY;
            next = request;
        }
        // SAFETY: the chain is whole, and its slots and its route are kept until it has completed.
        if let Err(cause) = check(unsafe { ibv_post_send(self.queues.pair.as_ptr(), next, &mut null_mut()) })
        {
            self.break_down(Error::during("cannot post a send", cause));
        }
        self.posted += count as u64;
        count
    }

    fn poll(&mut self, ready: bool, report: impl FnMut(Completion)) -> Result<bool, Error> {
        if ready {
            self.queues.completions.clear_notices();
        }
        self.fault.clone().map_or(Ok(()), Err)?;
        self.complete(report).map_err(|cause| self.break_down(cause))
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.queues.completions.descriptor()]
    }

    fn arm(&mut self) -> bool {
        if self.fault.is_some() {
            return true;
        }
        // A completion from before the request raises no notice, so we look once more after it.
        let asked = self.queues.completions.notify().map_err(|cause| Error::during("cannot arm it", cause));
        let fetched = asked.and_then(|()| self.fetch()).map_err(|cause| self.break_down(cause));
        fetched.is_ok() && self.entries.is_empty()
    }

    fn needs_trial(&self) -> bool {
        true
    }

    fn advice(&self) -> String {
        format!(
            "check that {}:{} ({}) reaches its port, or choose with --set ud.device=... or ud.gid_index=...",
            self.port.device.name, self.port.number, self.port
        )
    }

    fn counters(&self) -> Vec<Counter> {
        vec![
            Counter::level("rx_depth", self.queues.rx_depth as u64),
            Counter::level("tx_depth", self.queues.tx_depth as u64),
            Counter::new("inline_sends", self.inline_sends),
            Counter::level("extended_queues", self.queues.completions.is_extended().into()),
        ]
    }
}
