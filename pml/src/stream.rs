//! The fragments of sends that have their CTS.
//!
//! A link may carry a fragment's pages instead of a copy. They must then stay unchanged until the peer has
//! them, so a *fence* follows, and the message's last byte waits for the answer. A send that fails before
//! then gives its buffer back, but without that byte no receive succeeds with what the buffer holds later.

use rankwire_ptl::{Lent, PeerId, Sent, Token};

use crate::frame::{self, Breach, Kind};
use crate::handle::RequestId;
use crate::layer::Pml;
use crate::ledger::Ledger;
use crate::remote::members;
use crate::request::{Pages, State};

/// The most bytes that go to one peer in one turn, so that others get theirs.
const TURN_BYTES: usize = 2 << 20;
/// A longer message with a layout is cut into fragments of one to two times this, so that the peer unpacks one
/// while the next is packed.
pub(crate) const PACKED: usize = 128 << 10;
/// How many times longer a send must be to go as pages, if no other hides the wait for its fence.
const ALONE: usize = 8;

impl Ledger {
    pub fn on_passed(&mut self, peer: PeerId, id: RequestId) -> Result<(), Breach> {
        let waits = self.requests.get(id).is_some_and(|send| {
            send.is_send() && (send.peer, send.state, send.pages) == (peer, State::Streaming, Pages::Fenced)
        });
        if !waits {
            return Err("it answered a fence that was not sent");
        }
        self.requests[id.slot()].pages = Pages::Private;
        self.remote(peer).streams.push_front(id.slot());
        self.attend(peer);
        Ok(())
    }

    /// Sets the peer's first stream aside, until the peer has what it was shown.
    fn fence(&mut self, peer: PeerId, slot: u32) {
        self.requests[slot].pages = Pages::Fenced;
        self.remote(peer).streams.pop_front();
        self.reply(peer, frame::about(Kind::Fence, self.requests.id(slot), 0), None);
    }
}

impl Pml {
    /// Hands the fragments of the peer's streams to its links in turn, until all are full.
    pub(crate) fn stream(&mut self, peer: PeerId, primary: usize) -> bool {
        let mut rails = self.ledger.remote(peer).up;
        let size =
            members(rails).map(|module| self.modules[module].profile().frag_size.max(1)).min().unwrap_or(0);
        // A fence covers only the link that it takes.
        let pages_from = self.modules[primary].pages_from(peer).filter(|_| rails == 1 << primary);
        let (mut total, mut moved) = (0, false);
        while total < TURN_BYTES
            && let remote = self.ledger.remote(peer)
            && let Some(&slot) = remote.streams.front()
            && let Some(rail) = members(rails).find(|&rail| rail > remote.last_rail).or(members(rails).next())
        {
            let scale = if remote.sending == 1 { ALONE } else { 1 };
            let send = &self.ledger.requests[slot];
            let rest = send.len - send.moved.prefix;
            let pays = |from| send.buffer.layout.is_none() && send.len >= scale * from;
            let as_pages =
                rest > 1 && pages_from.is_some_and(|from| send.pages == Pages::Shown || pays(from));
            if send.pages == Pages::Shown && !as_pages {
                self.ledger.fence(peer, slot);
                moved |= self.drain(peer, primary);
                continue;
            }
            let packed = (send.len / 8).clamp(PACKED, 2 * PACKED);
            let size = if send.buffer.layout.is_some() { size.min(packed) } else { size };
            match self.send_fragment(peer, slot, rail, size.min(rest - usize::from(as_pages)), as_pages) {
                Some(len) => total += len,
                None => rails &= !(1 << rail),
            }
        }
        moved || total != 0
    }

    fn send_fragment(
        &mut self,
        peer: PeerId,
        slot: u32,
        rail: usize,
        len: usize,
        as_pages: bool,
    ) -> Option<usize> {
        let ledger = &mut self.ledger;
        let remote = ledger.remotes.get_mut(peer)?;
        let send = &mut ledger.requests[slot];
        let header = frame::about(Kind::Data, send.partner, send.moved.prefix);
        let lent = if let Some(layout) = &send.buffer.layout {
            // SAFETY: the send is not done, so its buffer is readable.
            let pack =
                |out: &mut [u8]| unsafe { layout.pack(send.buffer.ptr, send.moved.prefix, &mut out[..len]) };
            let module = &mut self.modules[rail];
            Lent::Copied(module.send_filled(peer, &header, len, &pack).unwrap_or_else(|| {
                if remote.staged.len() != len {
                    remote.staged.resize(len, 0);
                    pack(&mut remote.staged);
                }
                module.send(peer, &header, &remote.staged, false)
            }))
        } else {
            let (module, token) = (&mut self.modules[rail], Token(slot.into()));
            // SAFETY: the buffer is contiguous, and stays readable while the send counts a loan.
            unsafe {
                let payload = send.buffer.slice(send.moved.prefix, len);
                if as_pages {
                    module.lend_pages(peer, &header, payload, token)
                } else {
                    module.lend(peer, &header, payload, token)
                }
            }
        };
        let sent = match lent {
            Lent::Copied(Sent::Busy) => return None,
            Lent::Copied(sent) => sent,
            Lent::Borrowed => {
                send.loans += 1;
                Sent::Queued
            }
        };
        send.moved.prefix += len;
        if as_pages {
            send.pages = Pages::Shown;
        }
        remote.last_rail = rail;
        remote.staged.clear();
        if send.moved.prefix == send.len {
            remote.streams.pop_front();
            remote.staged = Vec::new();
            ledger.settle(slot);
        }
        self.count_frame(peer, rail, sent);
        Some(len)
    }
}
