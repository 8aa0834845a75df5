//! What a handler of active messages acts through.

use rankwire_ptl::{Error, MemoryDomain, PeerId, Profile, RemoteKey, Sent, Token, Transfer};

use crate::buffer::Buffer;
use crate::envelope::{Context, Envelope};
use crate::failure::Failure;
use crate::frame::{self, INLINE, Kind, MAX_HEADER};
use crate::handle::RequestId;
use crate::layer::Pml;
use crate::ledger::{Errand, Ledger};
use crate::request::{Fate, Keep, Role, State};

/// The address and the header of an active message.
#[derive(Clone, Copy)]
pub struct ActiveMessage<'a> {
    /// Its receiver, which may be this rank.
    pub peer: PeerId,
    /// At most [`ActiveMessage::MAX_HEADER`] bytes, which are copied.
    pub header: &'a [u8],
    /// Whether it may be held back for batching, until the next wait.
    pub hold: bool,
}

impl ActiveMessage<'_> {
    /// The longest header. One of up to 13 bytes costs no copy of the payload.
    pub const MAX_HEADER: usize = MAX_HEADER;
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct RemotePlace {
    pub peer: PeerId,
    pub module: usize,
    pub key: RemoteKey,
    pub offset: usize,
}

pub(crate) enum Scope<'a> {
    /// Inside the poll of this module, when no module can be called.
    Intake(&'a mut Ledger, usize),
    Layer(&'a mut Pml),
}

/// A handler's way to the layer. Its messages go to the handler of the same number.
pub struct Port<'a> {
    pub(crate) scope: Scope<'a>,
    pub(crate) handler: u8,
}

/// The longest active message that a module carries whole, with its header.
pub(crate) fn longest_whole(profile: &Profile) -> usize {
    profile.eager_limit.max(Profile::MIN_PAYLOAD)
}

impl Port<'_> {
    #[inline]
    fn ledger(&mut self) -> &mut Ledger {
        match &mut self.scope {
            Scope::Intake(ledger, _) => ledger,
            Scope::Layer(pml) => &mut pml.ledger,
        }
    }

    /// The longest message, with its header, that is sure to arrive whole and in order.
    #[inline]
    pub fn longest_whole(&mut self) -> usize {
        self.ledger().longest_whole
    }

    /// Why nothing more can be sent to a peer, if so.
    #[inline]
    pub fn standing(&mut self, peer: PeerId) -> Option<Failure> {
        self.ledger().standing(peer)
    }

    /// As [`Pml::promise`].
    pub fn promise(&mut self) -> RequestId {
        self.ledger().promise()
    }

    /// As [`Pml::fulfil`].
    pub fn fulfil(&mut self, id: RequestId, failure: Option<Failure>) {
        self.ledger().fulfil(id, failure);
    }

    /// Has [`Handler::ended`](crate::Handler::ended) called with `token`, outside any module's poll.
    pub fn defer(&mut self, token: Token) {
        let handler = self.handler;
        self.ledger().errands.push_back(Errand::Ended(handler, token, None));
    }

    /// Sends a message whole if its link takes it now. Otherwise it declines.
    ///
    /// # Safety
    /// The payload is readable.
    #[inline]
    pub unsafe fn try_send(&mut self, message: ActiveMessage<'_>, payload: &Buffer) -> bool {
        let Scope::Layer(pml) = &mut self.scope else { return false };
        let ActiveMessage { peer, header, hold } = message;
        let Some(module) =
            pml.ledger.remotes.get(peer).filter(|it| it.is_clear()).and_then(|remote| remote.primary)
        else {
            return false;
        };
        pml.is_whole(module, header, payload)
            // SAFETY: the caller's promise.
            && unsafe { pml.emit_active((peer, module, hold), self.handler, header, payload) }
    }

    /// Sends a message, with a copy of its payload if it has to wait. It is dropped if the peer is gone.
    pub fn send(&mut self, message: ActiveMessage<'_>, bytes: &[u8]) {
        // SAFETY: the payload is a slice.
        if unsafe { self.try_send(message, &Buffer::of(bytes)) } {
            return;
        }
        let (ActiveMessage { peer, header, .. }, handler) = (message, self.handler);
        let ledger = self.ledger();
        let is_linked = ledger.remotes.get(peer).is_some_and(|remote| remote.direct != 0);
        if is_linked && bytes.is_empty() && header.len() <= INLINE {
            return ledger.reply(peer, frame::active(Kind::ActiveEager, handler, header).0, None);
        }
        let copy = ledger.spares.copy_of(bytes);
        self.queue(message, Buffer::of(&copy), Fate::Detached, Some(Keep::Spare(copy)));
    }

    /// Sends a message whose payload is on loan until [`Handler::ended`](crate::Handler::ended) has `token`.
    ///
    /// # Safety
    /// The payload stays readable until then.
    pub unsafe fn lend(&mut self, message: ActiveMessage<'_>, payload: Buffer, token: Token) {
        self.queue(message, payload, Fate::Handled(self.handler, token), None);
    }

    fn queue(&mut self, message: ActiveMessage<'_>, payload: Buffer, fate: Fate, keep: Option<Keep>) {
        assert!(message.header.len() <= MAX_HEADER, "the header of an active message is too long");
        let envelope = Envelope { context: Context(self.handler.into()), ..Envelope::default() };
        let ledger = self.ledger();
        let id = ledger.open_send(Role::Active, message.peer, envelope, payload);
        let send = &mut ledger.requests[id.slot()];
        (send.header, send.fate, send.keep) = (ledger.spares.copy_of(message.header), fate, keep);
        if message.peer == ledger.config.me {
            send.state = State::Dependent;
            ledger.errands.push_back(Errand::ActiveToSelf(id.slot()));
        } else {
            ledger.queue_send(id);
        }
    }

    /// The module that the message at hand came by, or else the one that carries ours to `peer`.
    pub fn module(&self, peer: PeerId) -> Option<usize> {
        match &self.scope {
            Scope::Intake(_, module) => Some(*module),
            Scope::Layer(pml) => pml.ledger.remotes.get(peer)?.primary,
        }
    }

    /// A module's memory domain. There is none inside [`Handler::receive`](crate::Handler::receive).
    pub fn domain(&mut self, module: usize) -> Option<&mut dyn MemoryDomain> {
        let Scope::Layer(pml) = &mut self.scope else { return None };
        pml.modules.get_mut(module)?.domain()
    }

    /// Writes a contiguous buffer to a peer's memory, or reads that into it, by the transport's own means. After
    /// [`Transfer::Started`], it is on loan until [`Handler::ended`](crate::Handler::ended) has `token`.
    ///
    /// # Safety
    /// The buffer stays valid for that until then.
    pub unsafe fn transfer(
        &mut self,
        RemotePlace { peer, module, key, offset }: RemotePlace,
        buffer: &Buffer,
        is_write: bool,
        token: Token,
    ) -> Result<Transfer, Error> {
        let unable = || Error::new("the transport cannot reach the peer's memory");
        let Scope::Layer(pml) = &mut self.scope else { return Err(unable()) };
        let domain = pml.modules.get_mut(module).and_then(|module| module.domain()).ok_or_else(unable)?;
        let ledger = &mut pml.ledger;
        let slot = ledger.open_send(Role::Active, peer, Envelope::default(), buffer.clone()).slot();
        let (ours, ptr, len) = (Token(slot.into()), buffer.ptr, buffer.len);
        // SAFETY: the caller's promise. The request is not done while it counts the loan.
        let started = unsafe {
            if is_write {
                domain.write(key, offset, ptr, len, ours)
            } else {
                domain.read(key, offset, ptr, len, ours)
            }
        };
        let request = &mut ledger.requests[slot];
        if started == Ok(Transfer::Started) {
            (request.state, request.loans, request.fate) =
                (State::Reading, 1, Fate::Handled(self.handler, token));
            ledger.remote(peer).sending += 1;
            pml.pending = true;
        } else {
            request.fate = Fate::Detached;
            ledger.complete(slot);
        }
        started
    }
}

impl Pml {
    /// Whether an active message goes as one frame.
    #[inline]
    pub(crate) fn is_whole(&self, module: usize, header: &[u8], payload: &Buffer) -> bool {
        let prefix = if header.len() > INLINE { header.len() } else { 0 };
        prefix + payload.len <= longest_whole(self.modules[module].profile())
    }

    /// Hands a whole active message to a module. Returns whether it was taken.
    ///
    /// # Safety
    /// The payload is readable.
    pub(crate) unsafe fn emit_active(
        &mut self,
        (peer, module, hold): (PeerId, usize, bool),
        handler: u8,
        header: &[u8],
        payload: &Buffer,
    ) -> bool {
        let (frame, prefix) = frame::active(Kind::ActiveEager, handler, header);
        let (link, len) = (&mut self.modules[module], prefix.len() + payload.len);
        let sent = if prefix.is_empty() && payload.layout.is_none() {
            // SAFETY: the caller's promise.
            link.send(peer, &frame, unsafe { payload.slice(0, len) }, hold)
        } else {
            let pack = |out: &mut [u8]| {
                let (front, back) = out[..len].split_at_mut(prefix.len());
                front.copy_from_slice(prefix);
                // SAFETY: the caller's promise.
                unsafe { payload.read(0, back) }
            };
            link.send_filled(peer, &frame, len, &pack).unwrap_or_else(|| {
                self.packed.resize(self.packed.len().max(len), 0);
                pack(&mut self.packed);
                link.send(peer, &frame, &self.packed[..len], hold)
            })
        };
        self.held |= hold && sent == Sent::Queued;
        self.count_frame(peer, module, sent)
    }
}
