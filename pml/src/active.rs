//! Active messages. Their payloads move as those of any others do, between requests that nobody matches.

use rankwire_datatype::TypeCode;
use rankwire_ptl::{Error, PeerId, Token};

use crate::envelope::{Context, Envelope};
use crate::failure::Failure;
use crate::frame::Breach;
use crate::handle::RequestId;
use crate::handler::{ActiveMessage, Handler};
use crate::layer::Pml;
use crate::ledger::{Errand, Ledger};
use crate::request::{Fate, Role, State};

impl Pml {
    /// Gives a number its handler, for good. If it has one, the new one is given back.
    pub fn add_handler(&mut self, number: u32, handler: Box<dyn Handler>) -> Result<(), Box<dyn Handler>> {
        if self.ledger.handlers.contains_key(&number) {
            return Err(handler);
        }
        self.ledger.handlers.insert(number, handler);
        Ok(())
    }

    /// Starts to send an active message. The request is done when its payload is free again.
    ///
    /// # Safety
    /// The payload stays readable and unchanged until then.
    pub unsafe fn send_active(&mut self, message: ActiveMessage<'_>) -> RequestId {
        let id = self.ledger.queue_active(message);
        self.serve();
        id
    }
}

impl Ledger {
    fn queue_active(&mut self, message: ActiveMessage<'_>) -> RequestId {
        let ActiveMessage { peer, handler, header, payload } = message;
        assert!(header.len() <= ActiveMessage::MAX_HEADER, "the header of an active message is too long");
        let envelope = Envelope { context: Context(handler), ..Envelope::default() };
        let id = self.open_send(Role::Active, peer, envelope, payload);
        self.requests[id.slot()].header = self.spares.copy_of(header);
        if peer == self.config.me {
            self.requests[id.slot()].state = State::Dependent;
            self.errands.push_back(Errand::ActiveToSelf(id.slot()));
        } else {
            self.queue_send(id);
        }
        id
    }

    /// Asks a handler where `len` bytes land, and opens the receive that takes them.
    pub fn open_active(
        &mut self,
        peer: PeerId,
        number: u32,
        header: &[u8],
        len: usize,
    ) -> Result<u32, Breach> {
        let handler = self.handlers.get_mut(&number).ok_or("an active message names no handler")?;
        let ((buffer, token), envelope) = (handler.place(peer, header, len), Envelope::default());
        let slot = self.requests.open(Role::Receive, State::Dependent, peer, envelope, buffer).slot();
        self.requests[slot].fate = Fate::Handled(number, token);
        self.requests[slot].accept(peer, envelope, TypeCode::ANY, len, 0);
        Ok(slot)
    }

    pub fn send_active_to_self(&mut self, send: u32) {
        let request = &mut self.requests[send];
        let (peer, number, len) = (request.peer, request.envelope.context.0, request.len);
        let header = std::mem::take(&mut request.header);
        match self.open_active(peer, number, &header, len) {
            Ok(slot) => self.copy_between(send, slot),
            Err(cause) => self.fail(send, Failure::Lost { peer, cause: Error::new(cause) }),
        }
        self.spares.give(header);
    }

    /// Tells a handler that a receive has ended, and queues its replies.
    pub fn end_active(&mut self, slot: u32, number: u32, token: Token) {
        let outcome = self.requests.discard(slot).failure.map_or(Ok(()), |failure| Err(*failure));
        let mut handler = self.handlers.remove(&number).expect("a handler stays for good");
        handler.landed(token, outcome, &mut |message, keep| {
            let id = self.queue_active(message);
            self.detach(id.slot(), keep);
        });
        self.handlers.insert(number, handler);
    }
}
