//! Accesses as active messages.
//!
//! A short put or accumulate asks for no answer, and may be held back, so that it leaves with the flush that confirms
//! it. Accumulates go in pieces that arrive whole, which keeps them in order.

use rankwire_pml::{ActiveMessage, Buffer, Port};
use rankwire_ptl::PeerId;

use crate::access::{Access, Operation, Spread};
use crate::origin::{Origin, Purpose};
use crate::stretches::{self, MOST_DESCRIBED};
use crate::update::Action;
use crate::wire::{Body, Header, LONGEST_PIECE, Place};

/// A longer write asks for its own answer: no transport would join it with the flush's message.
const SHORT: usize = 16 << 10;

/// Sends the messages of one access.
pub struct Sender<'a, 'b> {
    pub origin: &'a mut Origin,
    pub port: &'a mut Port<'b>,
    pub peer: PeerId,
    pub join: Option<usize>,
}

impl Sender<'_, '_> {
    /// # Safety
    /// The operation's buffers stay valid until its entries have ended.
    pub unsafe fn send(&mut self, access: &Access<'_>) {
        let whole = self.port.longest_whole() - ActiveMessage::MAX_HEADER;
        let (element, most) = match (&access.operation, access.spread) {
            (Operation::Put(_) | Operation::Get(_), Spread::Run(_))
            | (Operation::CompareAndSwap { .. }, _) => (1, access.len),
            (Operation::Get(_), Spread::Items(_)) => (1, MOST_DESCRIBED),
            (Operation::Put(_), Spread::Items(_)) => (1, LONGEST_PIECE.min(whole / 2)),
            (Operation::Accumulate { update, .. }, _) => (update.size(), LONGEST_PIECE.min(whole / 2)),
        };
        let (mut at, mut table) = (0, Vec::new());
        while at < access.len {
            let mut len = most.min(access.len - at);
            table.clear();
            let offset = match access.spread {
                Spread::Run(offset) => offset.wrapping_add_unsigned(at),
                Spread::Items(datatype) => {
                    len = stretches::describe(datatype, at..at + len, whole / 2, &mut table);
                    0
                }
            };
            len -= len % element;
            assert!(len != 0, "an access is made of whole elements");
            let place = Place {
                displacement: access.displacement as i64,
                offset: offset as i64,
                table: table.len() as u32,
            };
            let confirms = access.len > SHORT && at + len == access.len;
            // SAFETY: the caller's promise.
            unsafe { self.send_piece(&access.operation, (at, len), place, &mut table, confirms) };
            at += len;
        }
    }

    /// # Safety
    /// As for [`Sender::send`].
    #[inline]
    unsafe fn send_piece(
        &mut self,
        operation: &Operation,
        (at, len): (usize, usize),
        place: Place,
        table: &mut Vec<u8>,
        confirms: bool,
    ) {
        let (body, data, into) = match operation {
            Operation::Put(data) => (Body::Put(place), Some(data), None),
            Operation::Get(into) => (Body::Get(place, len as u64), None, Some(into)),
            Operation::Accumulate { update, result, .. } if update.action == Action::Keep => match result {
                Some(_) => (Body::AtomicGet(place, len as u32, update.code()), None, result.as_ref()),
                None => return,
            },
            Operation::Accumulate { update, operand, result } => {
                let body = if result.is_some() { Body::GetAccumulate } else { Body::Accumulate };
                (body(place, update.code()), Some(operand), result.as_ref())
            }
            Operation::CompareAndSwap { new, expected, result } => {
                // SAFETY: the caller's promise.
                unsafe { new.append_to(0, len, table) };
                (Body::CompareAndSwap(place), Some(expected), Some(result))
            }
        };
        let into = into.map(|into| into.part(at, len));
        let payload = match data {
            Some(data) if table.is_empty() => {
                // SAFETY: the caller's promise.
                return unsafe { self.lend(body, data.part(at, len), into, confirms) };
            }
            Some(data) => {
                // SAFETY: the caller's promise.
                unsafe { data.append_to(at, len, table) };
                table
            }
            None => table,
        };
        let (peer, origin) = (self.peer, &mut *self.origin);
        if into.is_some() || confirms || self.port.standing(peer).is_some() {
            let hold = !confirms && origin.partner(peer).outstanding != 0;
            origin.ask(
                (peer, Purpose::Access, self.join),
                (body, hold, payload),
                into.unwrap_or(Buffer::EMPTY),
                self.port,
            );
        } else {
            origin.partner(peer).is_unconfirmed = true;
            let header = Header { window: origin.common.id, ticket: None, body };
            header.address(peer, true, |message| self.port.send(message, payload));
        }
    }

    /// Sends `data` from where it is. The message is answered if it fetches `into` a buffer or `confirms`.
    ///
    /// # Safety
    /// As for [`Sender::send`].
    #[inline]
    pub unsafe fn lend(&mut self, body: Body, data: Buffer, into: Option<Buffer>, confirms: bool) {
        let (peer, origin, port) = (self.peer, &mut *self.origin, &mut *self.port);
        let may_lag = data.len + ActiveMessage::MAX_HEADER > port.longest_whole();
        let is_answered = into.is_some() || confirms || may_lag;
        let ticket = is_answered.then(|| origin.pending.vacant_key() as u32);
        let header = Header { window: origin.common.id, ticket, body };
        let partner = origin.partner(peer);
        let hold = !is_answered || (data.len <= SHORT && partner.outstanding != 0);
        partner.is_unconfirmed = !is_answered;
        header.address(peer, hold, |message| {
            // SAFETY: the caller's promise.
            let has_left = unsafe { port.try_send(message, &data) };
            if has_left && !is_answered {
                return;
            }
            let ticket = origin.open(peer, Purpose::Access, into.unwrap_or(Buffer::EMPTY), self.join);
            origin.pending[ticket].awaits_answer = is_answered;
            if !has_left {
                origin.pending[ticket].loans = 1;
                // SAFETY: the caller's promise, as the entry counts the loan.
                unsafe { port.lend(message, data, origin.token(ticket)) };
            }
        });
    }
}
