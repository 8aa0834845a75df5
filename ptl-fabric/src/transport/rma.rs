//! The memory domain: remote reads and writes, cut into pieces.
//!
//! The provider gets the lent memory itself. libfabric cannot cancel a posted read, so a loan outlasts its link until
//! the provider fails the read, or the endpoint is closed. `ofi_rxd` never fails one, and copies all data anyway.
//! There each piece passes through a lane's buffer, so that a loan can end with its link.

use std::ops::Range;

use rankwire_ptl::{Access, Error, MemoryDomain, PeerId, Region, RemoteKey, Token, Transfer};

use super::Transport;
use super::lanes::Duty;
use super::link::enlist;
use super::transfers::{Job, Key};
use crate::ofi::{Buffer, Registration, Remote, sys};

impl Transport {
    /// # Safety
    /// `local` is valid for the transfer until its token is returned, or the module is dropped.
    unsafe fn start(
        &mut self,
        is_write: bool,
        key: RemoteKey,
        offset: usize,
        (local, len): (*mut u8, usize),
        token: Token,
    ) -> Result<Transfer, Error> {
        let (tag, key) =
            *self.rma.keys.get(key.0 as usize).ok_or_else(|| Error::new("the key was released"))?;
        let link = self.links.get_mut(tag.peer()).filter(|link| link.ours == tag && link.is_usable());
        let link = link.ok_or_else(|| Error::new("the link that the key came on has ended"))?;
        if offset.checked_add(len).is_none_or(|end| end as u64 > key.len) {
            return Err(Error::new(format!("{len} bytes at {offset} are outside a region of {}", key.len)));
        }
        if is_write && !key.writable {
            return Err(Error::new("the peer's region is only for reading"));
        }
        if len == 0 {
            return Ok(Transfer::Done);
        }
        let access = if is_write { sys::FI_WRITE } else { sys::FI_READ };
        let registered = self.rma.direct && self.domain.info.needs(sys::FI_MR_LOCAL);
        // SAFETY: the registration ends with the job, before the loan does.
        let registration = registered
            .then(|| unsafe { self.port.register(&self.domain, (local, len), access) })
            .transpose()?;
        link.transfers.push_back(self.rma.jobs.insert(Job {
            peer: tag.peer(),
            token,
            is_write,
            local,
            len,
            remote: Remote { address: key.address + offset as u64, key: key.key },
            registration,
            posted: 0,
            pieces: 0,
            queued: true,
            orphaned: None,
            result: Ok(()),
        }));
        enlist(&mut self.active, link);
        self.post_pieces(tag.peer());
        Ok(Transfer::Started)
    }

    /// Posts pieces of a link's transfers, leaving lanes for its frames. Says whether any moved.
    pub(super) fn post_pieces(&mut self, peer: PeerId) -> bool {
        let Some(link) = self.links.get_mut(peer) else { return false };
        let mut moved = false;
        while let Some(&index) = link.transfers.front() {
            let job = &mut self.rma.jobs[index];
            if job.posted == job.len || job.result.is_err() {
                job.queued = false;
                link.transfers.pop_front();
                self.rma.settle(index, &mut self.reports);
                continue;
            }
            if link.lanes > 0 && (self.sending >= self.limits.sends || 4 * link.lanes >= self.limits.sends) {
                break;
            }
            let (offset, len) = (job.posted, self.rma.piece.min(job.len - job.posted));
            let duty = Duty::Piece { peer, transfer: index, offset, len };
            let posted = self.lanes.take(&self.domain, &self.port, duty).and_then(|lane| {
                let (route, mut buffer) = (link.route(&self.port), self.lanes.buffer(lane, len));
                let remote = Remote { address: job.remote.address + offset as u64, ..job.remote };
                // SAFETY: the piece lies within the loan, which lasts until the provider is done with
                // it. The lane was free, and is left alone until then too.
                let posted = unsafe {
                    let start = job.local.add(offset);
                    if self.rma.direct {
                        let descriptor =
                            job.registration.as_ref().map_or(std::ptr::null_mut(), Registration::descriptor);
                        buffer = Buffer { start, len, descriptor, ..buffer };
                    } else if job.is_write {
                        buffer.start.copy_from_nonoverlapping(start, len);
                    }
                    if job.is_write { route.write(buffer, remote) } else { route.read(buffer, remote) }
                };
                if posted != Ok(true) {
                    self.lanes.assign(lane, Duty::Free);
                }
                posted
            });
            match posted {
                Ok(true) => {
                    job.posted += len;
                    job.pieces += 1;
                    link.lanes += 1;
                    link.unannounced = true;
                    self.sending += 1;
                }
                Ok(false) => break,
                Err(cause) => job.result = Err(cause),
            }
            moved = true;
        }
        moved
    }

    pub(super) fn complete_piece(
        &mut self,
        lane: usize,
        index: usize,
        piece: Range<usize>,
        result: Result<(), Error>,
    ) {
        let job = &mut self.rma.jobs[index];
        job.pieces -= 1;
        match result {
            Ok(()) => {
                self.counts.rma_bytes += piece.len() as u64;
                if !self.rma.direct && !job.is_write {
                    let from = self.lanes.buffer(lane, piece.len()).start;
                    // SAFETY: the piece lies within the loan, which has not ended, and fits the lane.
                    unsafe { job.local.add(piece.start).copy_from_nonoverlapping(from, piece.len()) };
                }
            }
            Err(cause) if job.result.is_ok() => {
                job.result = Err(Error::during(
                    if job.is_write { "a remote write failed" } else { "a remote read failed" },
                    cause,
                ));
            }
            Err(_) => {}
        }
        match (job.orphaned, job.peer) {
            (Some(_), _) => self.lanes.assign(lane, Duty::Free),
            (None, peer) => self.release(lane, peer),
        }
        self.rma.settle(index, &mut self.reports);
    }
}

// SAFETY: a token is returned only when the provider has no piece that points into its memory, and
// every piece is checked against the loan's length. The provider checks a peer's access to a region.
unsafe impl MemoryDomain for Transport {
    fn serves(&self, peer: PeerId, len: usize) -> bool {
        let usable = self.links.get(peer).is_some_and(|link| link.is_usable() && link.peer.same_job);
        usable && self.rma.threshold.is_some_and(|threshold| len >= threshold)
    }

    unsafe fn register(&mut self, start: *mut u8, len: usize, access: Access) -> Result<Region, Error> {
        let writable = access == Access::ReadWrite;
        let access = sys::FI_REMOTE_READ | if writable { sys::FI_REMOTE_WRITE } else { 0 };
        // SAFETY: the caller keeps the memory until `deregister`.
        let registration = unsafe { self.port.register(&self.domain, (start, len), access) }?;
        let address =
            if self.domain.info.needs(sys::FI_MR_VIRT_ADDR) { start.expose_provenance() } else { 0 };
        let key = Key { address: address as u64, len: len as u64, key: registration.key(), writable };
        Ok(Region(self.rma.regions.insert((registration, key)) as u64))
    }

    fn deregister(&mut self, region: Region) {
        self.rma.regions.try_remove(region.0 as usize);
    }

    fn pack_key(&mut self, region: Region, _: PeerId, out: &mut Vec<u8>) {
        if let Some((_, key)) = self.rma.regions.get(region.0 as usize) {
            postcard::to_io(key, out).expect("a key can be encoded");
        }
    }

    fn unpack_key(&mut self, peer: PeerId, packed: &[u8]) -> Result<RemoteKey, Error> {
        let link = self.links.get(peer).ok_or_else(|| Error::new("the link has ended"))?;
        match postcard::take_from_bytes::<Key>(packed) {
            Ok((key, [])) if key.address.checked_add(key.len).is_some() => {
                Ok(RemoteKey(self.rma.keys.insert((link.ours, key)) as u64))
            }
            _ => Err(Error::new("the peer sent a malformed key")),
        }
    }

    fn release_key(&mut self, key: RemoteKey) {
        self.rma.keys.try_remove(key.0 as usize);
    }

    unsafe fn read(
        &mut self,
        key: RemoteKey,
        offset: usize,
        into: *mut u8,
        len: usize,
        token: Token,
    ) -> Result<Transfer, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.start(false, key, offset, (into, len), token) }
    }

    unsafe fn write(
        &mut self,
        key: RemoteKey,
        offset: usize,
        from: *const u8,
        len: usize,
        token: Token,
    ) -> Result<Transfer, Error> {
        // SAFETY: the caller's promise, and a write only reads the memory.
        unsafe { self.start(true, key, offset, (from.cast_mut(), len), token) }
    }
}
