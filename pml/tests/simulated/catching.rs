//! Receives that take a message with no request.

use fastrand::Rng;
use rankwire_pml::{Envelope, Found, Mode, Rank, Tag};
use rankwire_ptl::PeerId;

use crate::memory::Memory;
use crate::network::{Net, Shape, settle};
use crate::{envelope, send};

#[test]
fn a_caught_message_is_the_one_that_a_posted_receive_would_get() {
    check(Some(PeerId(0)));
    check(None);
}

fn check(peer: Option<PeerId>) {
    let (_net, mut ranks) = Net::start(2, Shape::ROOMY, 1);
    let (mut rng, mut caught) = (Rng::with_seed(1), 0);
    for round in 0..10_000 {
        let mut waiting = Vec::new();
        for number in 3 * round..3 * round + rng.usize(1..=3) {
            let (tag, len) = (rng.usize(..2), rng.usize(..1000));
            let mode = if rng.u8(..20) == 0 { Mode::Synchronous } else { Mode::Prompt };
            let mut memory = Memory::message(number, len, false);
            waiting.push((number, tag, send(&mut ranks, 0, 1, tag, &mut memory, mode), memory));
        }
        while !waiting.is_empty() {
            let tag = rng.bool().then(|| waiting[rng.usize(..waiting.len())].1);
            let oldest = waiting.iter().position(|message| tag.is_none_or(|tag| tag == message.1));
            let (number, sent_tag, sending, sent) = waiting.remove(oldest.unwrap());
            let pattern = tag.map_or(Envelope { tag: Tag::ANY, ..envelope(0, 0) }, |tag| envelope(0, tag));
            let pattern = if peer.is_some() { pattern } else { Envelope { source: Rank::ANY, ..pattern } };
            let mut into = Memory::blank(if rng.u8(..20) == 0 { 500 } else { 1000 }, false);
            let buffer = into.buffer();
            // SAFETY: the memory is contiguous, and is kept until the receive is done.
            let found = unsafe {
                let found = match peer {
                    Some(peer) => ranks[1].catch(peer, pattern, buffer.ptr, buffer.len),
                    None => ranks[1].catch_any(pattern, buffer.ptr, buffer.len),
                };
                found.inspect(|_| caught += 1).unwrap_or_else(|| {
                    let id = ranks[1].receive(peer, pattern, buffer);
                    settle(&mut ranks);
                    let outcome = ranks[1].take(id).unwrap();
                    assert_eq!(outcome.failure.is_some(), sent.len > into.len);
                    Found { source: outcome.source, tag: outcome.tag, len: outcome.len }
                })
            };
            assert_eq!((found.tag.0 as usize, found.len), (sent_tag, sent.len.min(into.len)));
            assert!(into.holds(number, found.len));
            assert!(sending.is_none_or(|id| ranks[0].take(id).is_some()));
        }
    }
    assert!(caught > 15_000, "{caught}");
}
