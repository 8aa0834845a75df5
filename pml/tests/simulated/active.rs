//! Active messages.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rankwire_pml::{ActiveMessage, Buffer, Failure, Handler, Mode, Pml};
use rankwire_ptl::{PeerId, Token};

use crate::memory::Memory;
use crate::network::{Net, Shape, settle};
use crate::{envelope, for_each_seed, send};

const ECHO: u32 = 7;

/// A header has a message's number, and whether it is an echo.
struct Landing {
    from: PeerId,
    header: [u8; 2],
    memory: Option<Memory>,
    outcome: Option<Result<(), Failure>>,
}

/// Lands each payload in memory of its own, and sends it back from there.
#[derive(Clone, Default)]
struct Echo(Arc<Mutex<Vec<Landing>>>);

// SAFETY: the memory is kept until it has landed, and then by the reply.
unsafe impl Handler for Echo {
    fn place(&mut self, from: PeerId, header: &[u8], len: usize) -> (Buffer, Token) {
        let (mut all, mut memory) = (self.0.lock().unwrap(), Memory::blank(len, len.is_multiple_of(3)));
        let buffer = memory.buffer();
        all.push(Landing { from, header: header.try_into().unwrap(), memory: Some(memory), outcome: None });
        (buffer, Token(all.len() as u64 - 1))
    }

    fn landed(&mut self, token: Token, outcome: Result<(), Failure>, reply: &mut rankwire_pml::Reply<'_>) {
        let landing = &mut self.0.lock().unwrap()[token.0 as usize];
        let ([number, is_echo], mut memory) = (landing.header, landing.memory.take().unwrap());
        if outcome.is_ok() {
            assert!(memory.holds(number.into(), memory.len));
            if is_echo == 0 {
                let payload = memory.buffer();
                let message =
                    ActiveMessage { peer: landing.from, handler: ECHO, header: &[number, 1], payload };
                reply(message, Some(Box::new(memory)));
            }
        }
        landing.outcome = Some(outcome);
    }
}

fn echoes(ranks: &mut [Pml]) -> Vec<Echo> {
    let add = |pml: &mut Pml| {
        let echo = Echo::default();
        assert!(pml.add_handler(ECHO, Box::new(echo.clone())).is_ok());
        assert!(pml.add_handler(ECHO, Box::new(echo.clone())).is_err());
        echo
    };
    ranks.iter_mut().map(add).collect()
}

fn start(pml: &mut Pml, to: usize, number: u8, memory: &mut Memory) -> rankwire_pml::RequestId {
    let (peer, payload) = (PeerId(to as u32), memory.buffer());
    // SAFETY: the tests keep the memory until the request is done.
    unsafe { pml.send_active(ActiveMessage { peer, handler: ECHO, header: &[number, 0], payload }) }
}

#[test]
fn they_come_in_order_at_any_length_with_any_credit_and_are_never_matched() {
    for_each_seed(200, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (_net, mut ranks) = Net::start(2, Shape::random(&mut rng), seed);
        let (echoes, mut sends, mut plain) = (echoes(&mut ranks), Vec::new(), Memory::message(0, 10, false));
        for number in 0..40 {
            let mut memory = Memory::message(number, rng.usize(..30_000) >> rng.usize(..12), rng.bool());
            let to = usize::from(rng.u8(..5) != 0);
            sends.push((to, start(&mut ranks[0], to, number as u8, &mut memory), memory));
            (0..rng.usize(..3)).for_each(|_| _ = ranks[rng.usize(..2)].progress(0, None));
        }
        send(&mut ranks, 0, 1, 0, &mut plain, Mode::Prompt);
        settle(&mut ranks);
        assert!(sends.iter().all(|(_, id, _)| ranks[0].take(*id).unwrap().failure.is_none()));
        let headers = |rank: usize, is_echo| -> Vec<_> {
            let all = echoes[rank].0.lock().unwrap();
            assert!(all.iter().all(|landing| landing.outcome == Some(Ok(()))));
            all.iter()
                .filter(|landing| landing.header[1] == is_echo)
                .map(|landing| landing.header[0])
                .collect()
        };
        for rank in 0..2 {
            assert!(
                headers(rank, 0).into_iter().eq((0..40).filter(|&number| sends[number as usize].0 == rank))
            );
        }
        assert_eq!(headers(0, 1).len(), 40);
        assert_eq!(ranks[1].peek(None, envelope(0, 0)).unwrap().unwrap().len, 10);
        assert!(ranks[1].depths().unexpected == 1 && ranks[1].requests().is_empty());
    });
}

#[test]
fn a_handler_hears_of_each_payload_that_its_dead_sender_cut_short() {
    let mut cut = 0;
    for_each_seed(200, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (_net, mut ranks) = Net::start(2, Shape::random(&mut rng), seed);
        let (echoes, mut memory) = (echoes(&mut ranks), Memory::message(1, 50_000, false));
        start(&mut ranks[0], 1, 1, &mut memory);
        (0..rng.usize(..40)).for_each(|_| _ = ranks[rng.usize(..2)].progress(0, None));
        ranks[0].shut_down();
        settle(&mut ranks);
        for landing in echoes[1].0.lock().unwrap().iter() {
            cut += usize::from(landing.outcome.as_ref().expect("a payload never landed").is_err());
        }
    });
    assert!(cut > 0);
}

#[test]
fn one_with_no_handler_breaks_the_protocol() {
    let (_net, mut ranks) = Net::start(2, Shape::ROOMY, 1);
    start(&mut ranks[0], 1, 0, &mut Memory::message(0, 0, false));
    settle(&mut ranks);
    assert!(ranks[1].take_news().losses[0].1.to_string().contains("names no handler"));
}
