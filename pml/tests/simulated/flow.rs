//! Credits, deep queues and striping.

use rankwire_pml::Mode;

use crate::memory::Memory;
use crate::network::{Net, Shape, settle};
use crate::{envelope, for_each_seed, receive, send};

#[test]
fn the_last_of_100_000_sends_can_be_received_first() {
    const COUNT: usize = 100_000;
    let (_net, mut ranks) = Net::start(2, Shape::ROOMY, 1);
    let mut sent = Memory::message(7, 1024, false);
    let sends: Vec<_> = (0..COUNT).map(|tag| send(&mut ranks, 0, 1, tag, &mut sent, Mode::Batched)).collect();
    let mut into = Memory::blank(1024, false);
    for tag in (0..COUNT).rev() {
        let id = receive(&mut ranks, 1, 0, tag, &mut into);
        settle(&mut ranks);
        assert_eq!(ranks[1].take(id).unwrap().len, 1024);
    }
    assert!(into.holds(7, 1024));
    assert!(sends.into_iter().flatten().all(|id| ranks[0].take(id).is_some()));
}

#[test]
fn a_message_finds_its_receive_among_100_000() {
    const COUNT: usize = 100_000;
    let (_net, mut ranks) = Net::start(2, Shape::ROOMY, 1);
    let mut empty = Memory::blank(0, false);
    let receives: Vec<_> = (0..COUNT).map(|tag| receive(&mut ranks, 1, 0, tag, &mut empty)).collect();
    (0..COUNT).rev().for_each(|tag| _ = send(&mut ranks, 0, 1, tag, &mut empty, Mode::Prompt));
    settle(&mut ranks);
    assert!((0..).zip(receives).all(|(tag, id)| ranks[1].take(id).unwrap().tag.0 == tag));
}

#[test]
fn blocking_sends_go_through_up_to_the_budget_and_resume_after_receives() {
    let budget = 8 << 20;
    let (_net, mut ranks) = Net::start(2, Shape { budget, ..Shape::ROOMY }, 1);
    let mut sent = Memory::message(1, 1024, false);
    let mut count = 0;
    let blocked = loop {
        let id = send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt);
        settle(&mut ranks);
        match id {
            Some(id) if ranks[0].take(id).is_none() => break id,
            _ => count += 1,
        }
    };
    assert!((budget * 2 / 3..budget).contains(&(count * 1024)), "{count} messages were taken");
    let mut into = Memory::blank(1024, false);
    for _ in 0..count {
        let id = receive(&mut ranks, 1, 0, 0, &mut into);
        assert!(ranks[1].take(id).is_some() && into.holds(1, 1024));
    }
    settle(&mut ranks);
    assert!(ranks[0].take(blocked).is_some());
}

#[test]
fn a_message_with_no_receive_waits_while_its_bytes_come() {
    let mut early = 0;
    for_each_seed(100, |seed| {
        let (net, mut ranks) = Net::start(2, Shape::ROOMY, seed);
        let (mut sent, mut into) = (Memory::message(1, 4000, false), Memory::blank(4000, seed % 2 == 0));
        send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt);
        while net.lock().arrivals[1].is_empty() {
            ranks.iter_mut().for_each(|pml| _ = pml.progress(0, None));
        }
        let is_seen = ranks[1].peek(None, envelope(0, 0)).unwrap().is_some_and(|found| found.len == 4000);
        let id = receive(&mut ranks, 1, 0, 0, &mut into);
        early += usize::from(ranks[1].is_done(id) == Some(false));
        settle(&mut ranks);
        assert!(is_seen && ranks[1].take(id).unwrap().failure.is_none() && into.holds(1, 4000));
    });
    assert!(early > 0);
}

#[test]
fn a_long_message_is_striped_over_the_rails_that_work() {
    let (net, mut ranks) = Net::start(2, Shape { rails: 3, capacity: 4, ..Shape::ROOMY }, 1);
    net.lock().dead_rails = 0b001;
    let (mut sent, mut into) = (Memory::message(1, 1 << 20, false), Memory::blank(1 << 20, false));
    send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt);
    receive(&mut ranks, 1, 0, 0, &mut into);
    settle(&mut ranks);
    assert!(into.holds(1, 1 << 20));
    let bytes = net.lock().bytes_by_rail.clone();
    assert!(bytes[0] == 0 && bytes[1] > 400_000 && bytes[2] > 400_000, "{bytes:?}");
}

#[test]
fn first_credits_come_out_of_the_budget_and_a_sender_with_none_still_gets_through() {
    const SENDERS: usize = 40;
    for budget in [0, 256 << 10] {
        let (_net, mut ranks) = Net::start(SENDERS as u32 + 1, Shape { budget, ..Shape::ROOMY }, 1);
        let (mut sent, mut into) = (Memory::message(1, 4000, false), Memory::blank(4000, false));
        let senders = || (1..=SENDERS).flat_map(|from| [from; 3]);
        let sends: Vec<_> =
            senders().map(|from| send(&mut ranks, from, 0, 0, &mut sent, Mode::Prompt)).collect();
        settle(&mut ranks);
        let is_held =
            |(from, id): &(usize, Option<_>)| id.is_none_or(|id| ranks[*from].is_done(id) == Some(true));
        let held = senders().zip(sends).filter(is_held).count() * 4000;
        assert!((budget / 2..=budget).contains(&held), "{held} bytes wait at the receiver");
        for from in senders() {
            let id = receive(&mut ranks, 0, from, 0, &mut into);
            settle(&mut ranks);
            assert!(ranks[0].take(id).is_some() && into.holds(1, 4000));
        }
    }
}
