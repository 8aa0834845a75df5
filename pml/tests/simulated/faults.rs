//! Messages that are wrong, and peers that are slow to be known.

use rankwire_pml::{Buffer, Failure, Mode, TypeCode};
use rankwire_ptl::PeerId;

use crate::memory::Memory;
use crate::network::{Net, Shape, settle};
use crate::{envelope, for_each_seed, receive, send};

#[test]
fn fragments_that_overlap_fail_their_receive_and_those_in_any_order_complete_it() {
    const DATA: u128 = 6;
    let cases: [(&[(u128, usize)], bool); 5] = [
        (&[(4000, 4000), (2000, 2000), (0, 2000)], true),
        (&[(0, 4000), (0, 4000)], false),
        (&[(4000, 4000), (4000, 4000)], false),
        (&[(3000, 4000), (0, 4000)], false),
        (&[(1000, 4000), (4000, 4000)], false),
    ];
    for_each_seed(20, |seed| {
        for (fragments, is_whole) in cases {
            let (net, mut ranks) = Net::start(2, Shape::ROOMY, seed);
            let (mut sent, mut into) = (Memory::message(0, 8000, false), Memory::blank(8000, false));
            send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt);
            settle(&mut ranks);
            // The sender takes no more turns, so these are the only fragments.
            let id = receive(&mut ranks, 1, 0, 0, &mut into);
            for &(offset, len) in fragments {
                let header = DATA | u128::from(id.to_bits()) << 8 | offset << 64;
                net.lock().forge(0, 1, header.to_le_bytes(), vec![1; len]);
            }
            settle(&mut ranks[1..]);
            match ranks[1].take(id).unwrap().failure.as_deref() {
                None => assert!(is_whole, "{fragments:?} left a gap"),
                Some(Failure::Lost { cause, .. }) => {
                    assert!(!is_whole && cause.to_string().contains("twice"))
                }
                Some(other) => panic!("{other:?}"),
            }
        }
    });
}

#[test]
fn a_message_of_another_type_fails_its_receive_on_every_path_and_is_not_lost_to_one_that_is_dropped() {
    let [sent_code, expected] = ["i32", "f64"].map(TypeCode::named);
    for_each_seed(400, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (_net, mut ranks) = Net::start(2, Shape::random(&mut rng), seed);
        let (from, len) = (rng.usize(..2), 1 + (rng.usize(..20_000) >> rng.usize(..12)));
        let mut sent = Memory::message(1, len, rng.bool());
        let [mut into, mut again] = [(); 2].map(|()| Memory::blank(len, rng.bool()));
        let typed = |memory: &mut Memory, code| Buffer { code, ..memory.buffer() };
        // SAFETY: the memory outlives the requests.
        let id = unsafe {
            ranks[from].send(PeerId(1), envelope(from, 0), typed(&mut sent, sent_code), Mode::Prompt);
            (0..rng.usize(..20)).for_each(|_| _ = ranks[rng.usize(..2)].progress(0, None));
            ranks[1].receive(None, envelope(from, 0), typed(&mut into, expected))
        };
        settle(&mut ranks);
        let failure = ranks[1].outcome(id).unwrap().failure;
        assert_eq!(failure.as_deref(), Some(&Failure::Mistyped { len, sent: sent_code, expected }));
        ranks[1].forsake(id, None);
        let code = if rng.bool() { sent_code } else { TypeCode::ANY };
        // SAFETY: as above.
        let id = unsafe { ranks[1].receive(None, envelope(from, 0), typed(&mut again, code)) };
        assert!(ranks[1].take(id).unwrap().failure.is_none() && again.holds(1, len));
    });
}

#[test]
fn an_address_that_is_not_at_hand_is_left_for_the_owner_to_look_up() {
    let (net, mut ranks) = Net::start(2, Shape::ROOMY, 1);
    let (mut sent, mut into) = (Memory::message(0, 8, false), Memory::blank(8, false));
    net.lock().are_addresses_known = false;
    send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt);
    let id = receive(&mut ranks, 1, 0, 0, &mut into);
    settle(&mut ranks);
    assert_eq!((ranks[0].take_news().look_ups, ranks[1].is_done(id)), (vec![PeerId(1)], Some(false)));
    net.lock().are_addresses_known = true;
    ranks[0].looked_up(PeerId(1), Ok(()));
    settle(&mut ranks);
    assert!(ranks[1].take(id).is_some() && into.holds(0, 8));
}

#[test]
fn a_short_send_to_a_rank_that_has_finalized_ends_alike_whether_or_not_they_had_talked() {
    for (had_talked, len) in [(false, 8), (true, 8), (false, 100_000), (true, 100_000)] {
        let (_net, mut ranks) = Net::start(2, Shape { has_referee: true, ..Shape::ROOMY }, 1);
        let mut sent = Memory::message(0, len, false);
        if had_talked {
            ranks[0].connect(PeerId(1));
            settle(&mut ranks);
        }
        ranks[1].close(None);
        settle(&mut ranks);
        ranks[1].shut_down();
        let id = send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt).unwrap();
        settle(&mut ranks);
        let news = ranks[0].take_news();
        assert!(news.losses.is_empty() && news.silent.len() == usize::from(!had_talked));
        news.silent.iter().for_each(|(peer, _)| ranks[0].excuse(*peer));
        let failure = ranks[0].take(id).unwrap().failure;
        assert_eq!(failure.map(|it| *it), (len != 8).then_some(Failure::Closed(PeerId(1))));
    }
}
