//! Active messages meet their handlers. A long payload moves as any other does, between requests that nobody matches.

use std::any::Any;

use rankwire_datatype::TypeCode;
use rankwire_ptl::{Error, PeerId, Token};

use crate::envelope::Envelope;
use crate::failure::Failure;
use crate::frame::Breach;
use crate::handler::{Affairs, Handler};
use crate::layer::Pml;
use crate::ledger::Ledger;
use crate::port::{Port, Scope};
use crate::request::{Fate, Role, State};

const NO_HANDLER: Breach = "an active message names no handler";

impl Pml {
    /// Runs `work` on the handler of a number, which is made if there is none, and stays for good. A peer's message
    /// for a number that has none breaks the protocol.
    #[inline]
    pub fn with_handler<H: Handler + Default, R>(
        &mut self,
        number: u8,
        work: impl FnOnce(&mut H, &mut Port<'_>) -> R,
    ) -> R {
        let mut handler = self.ledger.take_handler(number).unwrap_or_else(|| Box::new(H::default()));
        let ours = (&mut *handler as &mut dyn Any).downcast_mut().expect("a number has one kind of handler");
        let result = work(ours, &mut Port { scope: Scope::Layer(self), handler: number });
        self.ledger.put_handler(number, handler);
        self.serve_if_needed();
        result
    }

    /// What the handlers have under way.
    pub fn affairs(&self) -> Affairs {
        let mut affairs = Affairs::default();
        self.ledger.handlers.iter().flatten().for_each(|handler| handler.report(&mut affairs));
        affairs
    }

    fn call<R>(&mut self, number: u8, work: impl FnOnce(&mut dyn Handler, &mut Port<'_>) -> R) -> Option<R> {
        let mut handler = self.ledger.take_handler(number)?;
        let result = work(&mut *handler, &mut Port { scope: Scope::Layer(self), handler: number });
        self.ledger.put_handler(number, handler);
        Some(result)
    }

    pub(crate) fn tell_ended(&mut self, number: u8, token: Token, failure: Option<Box<Failure>>) {
        self.call(number, |handler, port| handler.ended(token, failure.map_or(Ok(()), |it| Err(*it)), port));
    }

    pub(crate) fn tell_gone(&mut self, peer: PeerId, failure: &Failure) {
        for number in 0..self.ledger.handlers.len() {
            self.call(number as u8, |handler, port| handler.gone(peer, failure, port));
        }
    }

    pub(crate) fn send_active_to_self(&mut self, send: u32) {
        let request = &mut self.ledger.requests[send];
        let (peer, number, payload) =
            (request.peer, request.envelope.context.0 as u8, request.buffer.clone());
        let header = std::mem::take(&mut request.header);
        let outcome = if payload.len > self.ledger.longest_whole {
            let slot = self.ledger.open_active(peer, number, &header, payload.len, false);
            slot.map(|slot| self.ledger.copy_between(send, slot))
        } else {
            let mut bytes = self.ledger.spares.take(payload.len);
            // SAFETY: the send is not done, so its buffer is readable.
            unsafe { payload.append_to(0, payload.len, &mut bytes) };
            let outcome = self.call(number, |handler, port| handler.receive(peer, &header, &bytes, port));
            self.ledger.spares.give(bytes);
            outcome.unwrap_or(Err(NO_HANDLER)).map(|()| self.ledger.complete(send))
        };
        if let Err(cause) = outcome {
            self.ledger.fail(send, Failure::Lost { peer, cause: Error::new(cause) });
        }
        self.ledger.spares.give(header);
    }
}

impl Ledger {
    #[inline]
    fn take_handler(&mut self, number: u8) -> Option<Box<dyn Handler>> {
        self.handlers.get_mut(usize::from(number))?.take()
    }

    #[inline]
    fn put_handler(&mut self, number: u8, handler: Box<dyn Handler>) {
        if self.handlers.len() <= number.into() {
            self.handlers.resize_with(usize::from(number) + 1, || None);
        }
        self.handlers[usize::from(number)] = Some(handler);
    }

    /// Gives a whole message, which came by `module`, to its handler.
    pub fn on_active(
        &mut self,
        (peer, module): (PeerId, usize),
        number: u8,
        header: &[u8],
        bytes: &[u8],
    ) -> Result<(), Breach> {
        let mut handler = self.take_handler(number).ok_or(NO_HANDLER)?;
        let mut port = Port { scope: Scope::Intake(self, module), handler: number };
        let outcome = handler.receive(peer, header, bytes, &mut port);
        self.put_handler(number, handler);
        outcome
    }

    /// Asks a handler where `len` bytes land, and opens the receive that takes them.
    pub fn open_active(
        &mut self,
        peer: PeerId,
        number: u8,
        header: &[u8],
        len: usize,
        is_whole: bool,
    ) -> Result<u32, Breach> {
        let handler =
            self.handlers.get_mut(usize::from(number)).and_then(Option::as_mut).ok_or(NO_HANDLER)?;
        let (buffer, token) =
            handler.place(peer, header, len, is_whole).ok_or("an active message has no place")?;
        assert!(!is_whole || (buffer.layout.is_none() && buffer.len >= len), "a whole message needs room");
        let envelope = Envelope::default();
        let slot = self.requests.open(Role::Receive, State::Dependent, peer, envelope, buffer).slot();
        self.requests[slot].fate = Fate::Handled(number, token);
        self.requests[slot].accept(peer, envelope, TypeCode::ANY, len, 0);
        Ok(slot)
    }
}
