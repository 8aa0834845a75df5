//! Puts and gets by the transport's own writes and reads, which need nothing of the target's process.
//!
//! The first access that would suit asks the target for a key. It goes as a message, as do all until the key has come.

use rankwire_pml::{Buffer, Failure, RemotePlace};
use rankwire_ptl::Transfer;

use crate::access::{Access, Operation, Spread};
use crate::common::Part;
use crate::messages::Sender;
use crate::origin::{Purpose, Reach};
use crate::wire::{Body, Grant, Place};

impl Sender<'_, '_> {
    /// Starts an access in this way, or declines.
    ///
    /// # Safety
    /// As for [`Sender::send`].
    pub unsafe fn try_native(&mut self, access: &Access<'_>) -> bool {
        let (buffer, is_write, offset) = match (&access.operation, access.spread) {
            (Operation::Put(buffer), Spread::Run(offset)) if buffer.layout.is_none() => {
                (buffer, true, offset)
            }
            (Operation::Get(buffer), Spread::Run(offset)) if buffer.layout.is_none() => {
                (buffer, false, offset)
            }
            _ => return false,
        };
        let Some((module, key, part)) = self.reach(access.len) else { return false };
        // The target explains an access that leaves its part.
        let Some(start) = part.offset_of(access.displacement as i64, access.hull()) else { return false };
        let remote =
            RemotePlace { peer: self.peer, module, key, offset: start.wrapping_add(offset) as usize };
        let token = self.origin.token(self.origin.pending.vacant_key());
        // SAFETY: the caller's promise. An entry counts the loan.
        match unsafe { self.port.transfer(remote, buffer, is_write, token) } {
            Ok(Transfer::Done) => {}
            Ok(Transfer::Started) => {
                let place =
                    Place { displacement: access.displacement as i64, offset: offset as i64, table: 0 };
                let ticket = self.origin.open(
                    self.peer,
                    Purpose::Native { is_write, place },
                    buffer.clone(),
                    self.join,
                );
                self.origin.pending[ticket].loans = 1;
            }
            Err(_) => return false,
        }
        true
    }

    /// The way to the target for `len` bytes, if it is open. Otherwise this takes the next step towards it.
    fn reach(&mut self, len: usize) -> Option<(usize, rankwire_ptl::RemoteKey, Part)> {
        let (peer, port) = (self.peer, &mut *self.port);
        let reach = &mut self.origin.partner(peer).reach;
        if let Reach::Granted(module, bytes) = reach {
            let open = postcard::from_bytes::<Grant<'_>>(bytes).ok().and_then(|grant| {
                let key = port.domain(*module)?.unpack_key(peer, grant.key).ok()?;
                Some(Reach::Open(
                    *module,
                    key,
                    Part { len: grant.len as usize, unit: grant.unit as usize, ..Part::EMPTY },
                ))
            });
            *reach = open.unwrap_or(Reach::Closed);
        }
        match *reach {
            Reach::Open(module, key, part) => {
                port.domain(module)?.serves(peer, len).then_some((module, key, part))
            }
            Reach::Unasked if port.module(peer).and_then(|module| port.domain(module))?.serves(peer, len) => {
                *reach = Reach::Closed;
                self.origin.ask((peer, Purpose::Key, None), (Body::Key, true, &[]), Buffer::EMPTY, port);
                None
            }
            _ => None,
        }
    }
}

impl crate::origin::Origin {
    /// A loan of one of our entries has ended. A transfer that failed goes again, as a message.
    pub fn ended(&mut self, ticket: usize, outcome: Result<(), Failure>, port: &mut rankwire_pml::Port<'_>) {
        let (window, token, pending) = (self.common.id, self.token(ticket), &mut self.pending[ticket]);
        pending.loans -= 1;
        match (outcome, pending.purpose) {
            (Ok(()), _) => self.settle(ticket, port),
            (Err(_), Purpose::Native { is_write, place }) if port.standing(pending.peer).is_none() => {
                let (body, data) = match is_write {
                    true => (Body::Put(place), std::mem::replace(&mut pending.buffer, Buffer::EMPTY)),
                    false => (Body::Get(place, pending.buffer.len as u64), Buffer::EMPTY),
                };
                (pending.purpose, pending.awaits_answer, pending.loans) = (Purpose::Access, true, 1);
                let header = crate::wire::Header { window, ticket: Some(ticket as u32), body };
                // SAFETY: the data is valid while its entry lives, which counts the loan.
                header.address(pending.peer, false, |message| unsafe { port.lend(message, data, token) });
            }
            (Err(failure), _) => self.fail(ticket, failure, port),
        }
    }

    /// Gives up all keys, once no transfer is under way.
    pub fn release_keys(&mut self, port: &mut rankwire_pml::Port<'_>) {
        for partner in self.partners.values_mut() {
            if let Reach::Open(module, key, _) = std::mem::replace(&mut partner.reach, Reach::Closed) {
                port.domain(module).into_iter().for_each(|domain| domain.release_key(key));
            }
        }
    }
}
