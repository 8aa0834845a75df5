//! Cancels, goodbyes, deaths, and peers that break the protocol.

use fastrand::Rng;
use rankwire_pml::{Context, Envelope, Failure, Mode, Rank, Reach, Tag};
use rankwire_ptl::PeerId;

use crate::memory::Memory;
use crate::network::{Net, Shape, settle};
use crate::{for_each_seed, receive, send};

const MODES: [Mode; 3] = [Mode::Prompt, Mode::Batched, Mode::Synchronous];

#[test]
fn a_send_is_either_cancelled_or_received() {
    let mut fates = [0; 2];
    for_each_seed(300, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (_net, mut ranks) = Net::start(2, Shape::random(&mut rng), seed);
        for tag in 0..10 {
            let (len, to) = (rng.usize(..9000), rng.usize(..2));
            let (mut sent, mut into) = (Memory::message(tag, len, false), Memory::blank(len, false));
            let Some(id) = send(&mut ranks, 0, to, tag, &mut sent, MODES[rng.usize(..3)]) else { continue };
            let early = rng.bool().then(|| receive(&mut ranks, to, 0, tag, &mut into));
            (0..rng.usize(..6)).for_each(|turn| _ = ranks[turn % 2].progress(0, None));
            ranks[0].cancel(id);
            settle(&mut ranks);
            let cancelled = ranks[0].take(id).expect("a cancelled send ends with no receive").cancelled;
            let id = early.unwrap_or_else(|| receive(&mut ranks, to, 0, tag, &mut into));
            settle(&mut ranks);
            ranks[to].cancel(id);
            assert_eq!(ranks[to].take(id).unwrap().cancelled, cancelled);
            assert!(into.holds(tag, if cancelled { 0 } else { len }));
            fates[usize::from(cancelled)] += 1;
        }
    });
    assert!(fates[0] > 0 && fates[1] > 0);
}

#[test]
fn what_was_sent_before_a_close_reaches_a_late_receiver() {
    for_each_seed(200, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (_net, mut ranks) = Net::start(2, Shape::random(&mut rng), seed);
        let lengths: Vec<_> = (0..12).map(|_| rng.usize(..9000) >> rng.usize(..8)).collect();
        for (tag, &len) in lengths.iter().enumerate() {
            let mut sent = Memory::message(tag, len, false);
            if let Some(id) = send(&mut ranks, 0, 1, tag, &mut sent, MODES[rng.usize(..3)]) {
                ranks[0].detach(id, Some(Box::new(sent)));
            }
        }
        let close = ranks[0].close(None);
        let mut gone = false;
        for (tag, &len) in lengths.iter().enumerate().rev() {
            let mut into = Memory::blank(len, false);
            let id = receive(&mut ranks, 1, 0, tag, &mut into);
            while ranks[1].is_done(id) == Some(false) || rng.bool() {
                ranks[rng.usize(..2)].progress(0, None);
                if ranks[0].take(close).is_some() {
                    ranks[0].shut_down();
                    gone = true;
                }
            }
            assert_eq!(ranks[1].take(id).unwrap().failure, None);
            assert!(into.holds(tag, len));
        }
        settle(&mut ranks);
        assert!(gone || ranks[0].take(close).is_some());
        assert!(ranks[1].take_news().losses.is_empty());
    });
}

#[test]
fn ranks_that_never_receive_each_others_sends_still_close() {
    let (_net, mut ranks) = Net::start(2, Shape::ROOMY, 1);
    let mut sent = Memory::message(1, 100_000, false);
    let sends = [0, 1].map(|from| send(&mut ranks, from, 1 - from, 0, &mut sent, Mode::Prompt).unwrap());
    let closes = [0, 1].map(|rank| ranks[rank].close(None));
    settle(&mut ranks);
    for rank in 0..2 {
        assert!(ranks[rank].take(closes[rank]).is_some());
        assert_eq!(
            ranks[rank].take(sends[rank]).unwrap().failure,
            Some(Box::new(Failure::Closed(PeerId(1 - rank as u32))))
        );
    }
}

#[test]
fn a_death_fails_what_depends_on_it_and_nothing_else() {
    for_each_seed(300, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (_net, mut ranks) = Net::start(3, Shape::random(&mut rng), seed);
        let mut transfers = Vec::new();
        for tag in 0..30 {
            let (from, len) = (rng.usize(..3), rng.usize(..30_000) >> rng.usize(..8));
            let to = (from + rng.usize(1..3)) % 3;
            let (mut sent, mut into) =
                (Memory::message(tag, len, rng.bool()), Memory::blank(len, rng.bool()));
            let sending = send(&mut ranks, from, to, tag, &mut sent, MODES[rng.usize(..3)]);
            let receiving = rng.bool().then(|| receive(&mut ranks, to, from, tag, &mut into));
            transfers.push((tag, from, to, sending, receiving, sent, into));
            (0..rng.usize(..3)).for_each(|_| _ = ranks[rng.usize(..3)].progress(0, None));
        }
        ranks[2].shut_down();
        (0..2).for_each(|rank| ranks[rank].connect(PeerId(2)));
        settle(&mut ranks);
        // A link that never carried a frame fails only when it is needed; the launcher tells the rest.
        (0..2).for_each(|rank| ranks[rank].lose(PeerId(2), rankwire_ptl::Error::new("killed")));
        for (tag, from, to, sending, receiving, _, into) in &mut transfers {
            let is_excused = |failure: &Failure| matches!(failure, Failure::Lost { peer: PeerId(2), .. });
            if *to != 2 {
                let id = receiving.unwrap_or_else(|| receive(&mut ranks, *to, *from, *tag, into));
                settle(&mut ranks);
                match ranks[*to].take(id).expect("a receive hangs").failure {
                    None => assert!(into.holds(*tag, into.len)),
                    Some(failure) => assert!(*from == 2 && is_excused(&failure), "{failure:?}"),
                }
            }
            if let Some(id) = sending.filter(|_| *from != 2) {
                let failure = ranks[*from].take(id).expect("a send hangs").failure;
                assert!(failure.is_none_or(|failure| *to == 2 && is_excused(&failure)));
            }
        }
        let closes = [0, 1].map(|rank| ranks[rank].close(None));
        settle(&mut ranks);
        for rank in 0..2 {
            assert!(ranks[rank].take(closes[rank]).is_some());
            assert_eq!(ranks[rank].take_news().losses.len(), 1);
            assert!(ranks[rank].forget(PeerId(2)));
        }
    });
}

#[test]
fn a_peer_that_no_rail_reaches_is_an_error_that_lists_each() {
    let (net, mut ranks) = Net::start(2, Shape { rails: 2, ..Shape::ROOMY }, 1);
    net.lock().dead_rails = 0b11;
    let id = send(&mut ranks, 0, 1, 0, &mut Memory::blank(0, false), Mode::Prompt).unwrap();
    settle(&mut ranks);
    let Failure::Lost { cause, .. } = *ranks[0].take(id).unwrap().failure.unwrap() else {
        panic!("not a loss")
    };
    assert_eq!(cause.to_string(), "sim on rail0: the link ended; sim on rail1: the link ended");
}

#[test]
fn alarms_fail_wildcards_once_and_collectives_for_good() {
    let (_net, mut ranks) = Net::start(2, Shape::ROOMY, 1);
    let failure = Failure::Closed(PeerId(9));
    let any = Envelope { context: Context(0), source: Rank::ANY, tag: Tag::ANY };
    ranks[1].alarm(Context(0), Reach::NextWildcard, failure.clone());
    assert_eq!(ranks[1].peek(None, any), Err(failure.clone()));
    assert_eq!(ranks[1].peek(None, any), Ok(None));

    let (mut sent, mut into) = (Memory::message(1, 100_000, false), Memory::blank(0, false));
    let waiting = receive(&mut ranks, 1, 0, 1, &mut into);
    ranks[1].alarm(Context(0), Reach::Everything, failure.clone());
    assert_eq!(ranks[1].take(waiting).unwrap().failure, Some(Box::new(failure)));
    let id = send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt).unwrap();
    settle(&mut ranks);
    assert!(ranks[0].take(id).is_some(), "a sender waits on a context that is broken");
}

#[test]
fn forged_frames_cause_no_panic_and_no_write_outside_a_buffer() {
    let mut losses = 0;
    for_each_seed(2000, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (net, mut ranks) = Net::start(2, Shape::random(&mut rng), seed);
        let mut memories: Vec<_> =
            (0..8).map(|tag| Memory::message(tag, rng.usize(..6000), rng.bool())).collect();
        for (tag, memory) in memories.iter_mut().enumerate() {
            if tag % 2 == 0 {
                send(&mut ranks, 0, 1, tag, memory, MODES[rng.usize(..3)]);
            } else {
                receive(&mut ranks, 0, 1, tag, memory);
            }
        }
        settle(&mut ranks);
        for _ in 0..20 {
            let mut word = || match rng.u8(..6) {
                0 => rng.u64(..),
                1 => rng.u64(..7000),
                2 => 1 | rng.u64(..8) << 32,
                _ => rankwire_pml::RequestId::LOWEST_BITS | rng.u64(..8),
            };
            let (handle, second, payload) = (word(), word(), [word(), word(), word()]);
            let kind = rng.u64(..20);
            let first = if kind <= 4 || kind >= 15 { kind } else { kind | handle << 8 };
            let mut payload = payload.map(u64::to_le_bytes).concat();
            payload.resize([0, 8, 16, 24, rng.usize(..7000)][rng.usize(..5)], 1);
            net.lock().forge(1, 0, (u128::from(first) | u128::from(second) << 64).to_le_bytes(), payload);
            ranks[0].progress(u64::from(rng.bool()), None);
        }
        let close = ranks[0].close(None);
        ranks[1].shut_down();
        settle(&mut ranks);
        assert!(ranks[0].take(close).is_some());
        losses += ranks[0].take_news().losses.len();
        assert!(memories.iter().all(Memory::guard_is_intact));
    });
    assert!(losses > 0);
}

#[test]
fn a_send_that_has_arrived_succeeds_though_its_receiver_closes_before_its_loans_end() {
    for_each_seed(5, |seed| {
        let (net, mut ranks) = Net::start(2, Shape { rails: 2, ..Shape::ROOMY }, seed);
        let (mut sent, mut into) = (Memory::message(0, 200_000, false), Memory::blank(200_000, false));
        net.lock().keeps_loans = true;
        let id = send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt).unwrap();
        receive(&mut ranks, 1, 0, 0, &mut into);
        settle(&mut ranks);
        ranks[1].close(None);
        settle(&mut ranks);
        assert!(into.holds(0, 200_000) && ranks[0].is_done(id) == Some(false));
        net.lock().keeps_loans = false;
        settle(&mut ranks);
        assert_eq!(ranks[0].take(id).unwrap().failure, None);
    });
}
