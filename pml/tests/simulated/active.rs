//! Active messages.

use fastrand::Rng;
use rankwire_pml::{ActiveMessage, Breach, Buffer, Failure, Handler, Mode, Pml, Port};
use rankwire_ptl::{PeerId, Token};

use crate::memory::Memory;
use crate::network::{Net, Shape, settle};
use crate::{envelope, for_each_seed, send};

const ECHO: u8 = 7;

/// A message on its way in or out. Its header has its number, whether it is an echo, and any padding.
struct Loan {
    /// Whom it came from.
    from: Option<PeerId>,
    header: Vec<u8>,
    memory: Memory,
    outcome: Option<Result<(), Failure>>,
}

/// Lands each payload in memory of its own, and sends it back.
#[derive(Default)]
struct Echo {
    loans: Vec<Loan>,
    gone: Vec<PeerId>,
}

impl Echo {
    fn open(&mut self, from: Option<PeerId>, header: &[u8], mut memory: Memory) -> (Buffer, Token) {
        let buffer = memory.buffer();
        self.loans.push(Loan { from, header: header.into(), memory, outcome: None });
        (buffer, Token(self.loans.len() as u64 - 1))
    }

    fn start(&mut self, peer: PeerId, header: &[u8], memory: Memory, port: &mut Port<'_>) {
        let (message, (payload, token)) =
            (ActiveMessage { peer, header, hold: false }, self.open(None, header, memory));
        // SAFETY: the handler keeps the memory for good.
        unsafe {
            if port.try_send(message, &payload) {
                port.defer(token)
            } else {
                port.lend(message, payload, token)
            }
        }
    }
}

// SAFETY: it keeps all memory for good.
unsafe impl Handler for Echo {
    fn receive(
        &mut self,
        peer: PeerId,
        header: &[u8],
        bytes: &[u8],
        port: &mut Port<'_>,
    ) -> Result<(), Breach> {
        let (buffer, token) = self.place(peer, header, bytes.len(), false).unwrap();
        // SAFETY: the buffer was made for these bytes.
        unsafe { buffer.write(0, bytes) };
        self.ended(token, Ok(()), port);
        Ok(())
    }

    fn place(&mut self, peer: PeerId, header: &[u8], len: usize, is_whole: bool) -> Option<(Buffer, Token)> {
        let is_strided = len.is_multiple_of(3);
        (!is_whole || !is_strided).then(|| self.open(Some(peer), header, Memory::blank(len, is_strided)))
    }

    fn ended(&mut self, token: Token, outcome: Result<(), Failure>, port: &mut Port<'_>) {
        let loan = &mut self.loans[token.0 as usize];
        assert!(loan.outcome.replace(outcome.clone()).is_none());
        if let (Some(peer), Ok(())) = (loan.from, outcome) {
            let (number, len) = (loan.header[0], loan.memory.len);
            assert!(loan.memory.holds(number.into(), len));
            if loan.header[1] == 0 {
                self.start(peer, &[number, 1], Memory::message(number.into(), len, false), port);
            }
        }
    }

    fn gone(&mut self, peer: PeerId, _: &Failure, _: &mut Port<'_>) {
        self.gone.push(peer);
    }

    fn is_listening(&self) -> bool {
        true
    }
}

fn echo<R>(pml: &mut Pml, work: impl FnOnce(&mut Echo, &mut Port<'_>) -> R) -> R {
    pml.with_handler(ECHO, work)
}

fn start(pml: &mut Pml, to: usize, number: u8, memory: Memory) {
    let mut header = vec![0; 2 + usize::from(number) * 3 / 2];
    header[0] = number;
    echo(pml, |echo, port| echo.start(PeerId(to as u32), &header, memory, port));
}

#[test]
fn they_come_in_order_at_any_length_with_any_credit_and_are_never_matched() {
    for_each_seed(200, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (_net, mut ranks) = Net::start(2, Shape::random(&mut rng), seed);
        let (mut targets, mut plain) = (Vec::new(), Memory::message(0, 10, false));
        echo(&mut ranks[1], |_, _| ());
        for number in 0..40 {
            let memory = Memory::message(number, rng.usize(..30_000) >> rng.usize(..12), rng.bool());
            targets.push(usize::from(rng.u8(..5) != 0));
            start(&mut ranks[0], targets[number], number as u8, memory);
            (0..rng.usize(..3)).for_each(|_| _ = ranks[rng.usize(..2)].progress(0, None));
        }
        send(&mut ranks, 0, 1, 0, &mut plain, Mode::Prompt);
        settle(&mut ranks);
        let mut headers = |rank: usize, is_echo| -> Vec<_> {
            echo(&mut ranks[rank], |echo, _| {
                assert!(echo.loans.iter().all(|loan| loan.outcome == Some(Ok(()))));
                let landed =
                    echo.loans.iter().filter(|loan| loan.from.is_some() && loan.header[1] == is_echo);
                landed.map(|loan| loan.header[0]).collect()
            })
        };
        for rank in 0..2 {
            assert!(
                headers(rank, 0).into_iter().eq((0..40).filter(|&number| targets[number as usize] == rank))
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
        echo(&mut ranks[1], |_, _| ());
        start(&mut ranks[0], 1, 1, Memory::message(1, 50_000, false));
        (0..rng.usize(..40)).for_each(|_| _ = ranks[rng.usize(..2)].progress(0, None));
        ranks[0].shut_down();
        settle(&mut ranks);
        for (rank, other) in [(0, 1), (1, 0)] {
            echo(&mut ranks[rank], |echo, _| {
                assert!(echo.loans.is_empty() || echo.gone.contains(&PeerId(other)));
                for loan in &echo.loans {
                    cut += usize::from(loan.outcome.as_ref().expect("a loan never ended").is_err());
                }
            });
        }
    });
    assert!(cut > 0);
}

#[test]
fn one_with_no_handler_breaks_the_protocol() {
    let (_net, mut ranks) = Net::start(2, Shape::ROOMY, 1);
    start(&mut ranks[0], 1, 0, Memory::message(0, 0, false));
    settle(&mut ranks);
    assert!(ranks[1].take_news().losses[0].1.to_string().contains("names no handler"));
}
