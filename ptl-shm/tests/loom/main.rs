//! The transport's own queue and wake-up code, on loom's model of memory.

#![allow(dead_code, unused_imports, reason = "the models use only part of each module")]

mod area;
#[path = "../../src/claim.rs"]
mod claim;
#[path = "../../src/cores.rs"]
mod cores;
#[path = "../../src/inbox.rs"]
mod inbox;
#[path = "../../src/record.rs"]
mod record;
#[path = "../../src/ring/mod.rs"]
mod ring;
#[path = "../../src/sleep.rs"]
mod sleep;
#[path = "../../src/stores.rs"]
mod stores;

/// `membarrier` makes a full fence of both sides.
mod barrier {
    pub use loom::sync::atomic::fence;

    pub fn light() {
        if super::REGISTERED.get() {
            fence(std::sync::atomic::Ordering::SeqCst);
        }
    }

    pub fn heavy() -> bool {
        fence(std::sync::atomic::Ordering::SeqCst);
        true
    }
}

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread::{spawn, yield_now};
use rankwire_ptl::{Demand, Header, Outlet, Stamp, Stance};

use area::Area;
use cores::Cores;
use inbox::{Entry, Room, Ticket};
use sleep::{Sleeper, Waker};

thread_local! {
    /// Loom runs all of a model's threads on the test's own.
    static REGISTERED: Cell<bool> = const { Cell::new(false) };
}

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 10_000;
    builder.check(body);
}

fn ring(lines: usize) -> (ring::Producer, ring::Consumer) {
    let area = Area::new(0..lines + 4, 64);
    (ring::Producer::new(area.clone(), lines * 64, Default::default()), ring::Consumer::new(area, lines * 64))
}

fn receive(consumer: &mut ring::Consumer) -> (Header, Vec<u8>) {
    loop {
        match consumer.peek() {
            Some(arrival) => return consumer.pop(arrival, |header, payload| (*header, payload.to_vec())),
            None => yield_now(),
        }
    }
}

#[test]
fn a_ring_delivers_in_order_and_old_payload_is_no_flag() {
    model(|| {
        let (mut producer, mut consumer) = ring(2);
        // The payload's last word starts the second line, and is the flag that the next lap puts there.
        let forged = (Stamp::default().after(192).0 + 1).to_le_bytes().repeat(6);
        let frames = [([1; 16], forged), ([2; 16], vec![2; 8]), ([3; 16], vec![3; 8])];
        let sent = frames.clone();
        let sender = spawn(move || {
            for (header, payload) in sent {
                while !producer.push(&header, &payload) {
                    yield_now();
                }
            }
        });
        for frame in frames {
            assert_eq!(receive(&mut consumer), frame);
            consumer.release();
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_shuttle_keeps_its_place_among_frames_and_is_overwritten_only_once_read() {
    model(|| {
        let (rings, shuttles) = ([0; 2].map(|_| Area::new(0..4, 32)), [0; 2].map(|_| Area::new([0], 32)));
        let [mut asker, mut answerer] = [0, 1].map(|me| {
            let outlet = std::sync::Arc::<Outlet>::default();
            let mut producer = ring::Producer::new(rings[me].clone(), 128, outlet.clone());
            let mut consumer = ring::Consumer::new(rings[1 - me].clone(), 128);
            let (own, other) = (shuttles[me].clone(), shuttles[1 - me].clone());
            // SAFETY: nothing is pushed through the outlet itself.
            producer.shuttles = Some(unsafe { ring::Shuttles::new(own, other, outlet) });
            consumer.shuttles = producer.shuttles.clone();
            (producer, consumer)
        });
        let frame = |number: u8| ([number; 16], vec![number; 8]);
        // The first goes in a shuttle, and the second in the ring. The answer is written over the first.
        let answering = spawn(move || {
            [1, 2].into_iter().for_each(|number| assert_eq!(receive(&mut answerer.1), frame(number)));
            assert!(answerer.0.push(&[3; 16], &[3; 8]));
        });
        assert!(asker.0.push(&[1; 16], &[1; 8]) && asker.0.push(&[2; 16], &[2; 8]));
        assert_eq!(receive(&mut asker.1), frame(3));
        answering.join().unwrap();
        assert_eq!(shuttles[0].word(8).load(Relaxed), u64::from_le_bytes([3; 8]));
    });
}

#[test]
fn what_an_unfinished_frame_shows_has_been_written() {
    const LEN: usize = 11 * 64;
    model(|| {
        let (mut producer, consumer) = ring(16);
        let sender = spawn(move || assert!(producer.push(&[1; 16], &[2; LEN])));
        if let Some(arrival) = consumer.peek().filter(|arrival| !arrival.is_whole()) {
            assert_eq!((consumer.header(arrival), arrival.len()), ([1; 16], LEN));
            assert!(matches!(consumer.written(arrival, 5 * 64 - 8), [.., 2]));
        }
        sender.join().unwrap();
        assert!(consumer.peek().is_some_and(|arrival| arrival.is_whole() && arrival.len() == LEN));
    });
}

#[test]
fn a_frame_is_seen_or_wakes_the_receiver() {
    for (registered, unfenced) in [(false, false), (false, true), (true, false), (true, true)] {
        REGISTERED.set(registered);
        model(move || {
            let (mut producer, consumer) = ring(2);
            let word = Area::new([0], 8);
            let (mut sleeper, waker) = (Sleeper::new(word.clone(), 1), Waker::new(word, registered));
            sleeper.received(usize::from(unfenced));
            let sender = spawn(move || producer.push(&[1; 16], &[]) && waker.must_wake());
            sleeper.arm();
            let seen = consumer.peek().is_some();
            assert!(sender.join().unwrap() || seen);
        });
    }
}

#[test]
fn a_frame_is_seen_or_has_its_idle_receiver_counted_once() {
    for (first_core, last_core) in [(0, 0), (0, 1), (1, 0)] {
        model(move || {
            let (mut producer, consumer) = ring(2);
            let (word, cores) = (Area::new([0], 8), Cores::new(Area::new([0, 2], 16), 1));
            let (mut sleeper, mut waker) = (Sleeper::new(word.clone(), 0), Waker::new(word, false));
            sleeper.take_seat(cores.clone(), 0);
            waker.cores = Some(cores.clone());
            let sender = spawn(move || assert!(producer.push(&[1; 16], &[]) && !waker.must_wake()));
            assert_eq!(sleeper.share_core(Stance::Idle, || 0), Demand::Unsettled);
            sleeper.share_core(Stance::Idle, || first_core);
            let seen = consumer.peek().is_some();
            sender.join().unwrap();
            assert!(seen || cores.demand(first_core) == Demand::One);
            sleeper.share_core(Stance::Busy, || last_core);
            assert_eq!(
                [last_core, 1 - last_core].map(|core| cores.demand(core)),
                [Demand::One, Demand::Nobody]
            );
            drop(sleeper);
            assert_eq!(cores.demand(last_core), Demand::Nobody);
        });
    }
}

#[test]
fn room_in_a_ring_is_seen_or_wakes_the_sender() {
    model(|| {
        let (mut producer, mut consumer) = ring(1);
        let word = Area::new([0], 8);
        let (mut sleeper, waker) = (Sleeper::new(word.clone(), 0), Waker::new(word, false));
        assert!(producer.push(&[1; 16], &[]) && !producer.push(&[2; 16], &[]));
        let receiver = spawn(move || {
            receive(&mut consumer);
            consumer.release() && waker.must_wake()
        });
        sleeper.arm();
        let seen = producer.await_room(0);
        assert!(receiver.join().unwrap() || seen);
    });
}

#[test]
fn an_inbox_shows_only_whole_frames() {
    model(|| {
        let area = Area::new(0..5, 32);
        let (writer, mut reader) =
            (inbox::Writer::new(area.clone(), 64, Ticket(3)), inbox::Reader::new(area, 64));
        let receiver = spawn(move || {
            if reader.refresh() {
                assert_eq!(reader.peek(), Some(Entry::Frame(Ticket(3), 8)));
                reader.pop(8, |header, payload| assert_eq!((header, payload), (&[1; 16], &[2; 8][..])));
            }
        });
        assert!(writer.push(&[1; 16], &[2; 8]));
        receiver.join().unwrap();
    });
}

#[test]
fn senders_to_an_inbox_do_not_mix() {
    model(|| {
        let area = Area::new(0..6, 64);
        let mut reader = inbox::Reader::new(area.clone(), 128);
        let senders = [1, 2].map(|number: u8| {
            let writer = inbox::Writer::new(area.clone(), 128, Ticket(number.into()));
            spawn(move || writer.push(&[number; 16], &[number; 8]))
        });
        let mut received = Vec::new();
        let mut drain = || {
            reader.refresh();
            while let Some(entry) = reader.peek() {
                let Entry::Frame(Ticket(number), len) = entry else { panic!("{entry:?}") };
                let expected = ([number as u8; 16], vec![number as u8; 8]);
                assert_eq!(reader.pop(len, |header, payload| (*header, payload.to_vec())), expected);
                received.push(number);
            }
        };
        drain();
        let sent = senders.map(|sender| sender.join().unwrap());
        drain();
        assert!(sent.contains(&true));
        assert_eq!([1, 2].map(|number| received.contains(&number)), sent);
    });
}

#[test]
fn room_in_an_inbox_is_seen_or_wakes_the_sender() {
    model(|| {
        let (area, word) = (Area::new(0..5, 64), Area::new([0], 8));
        let writer = inbox::Writer::new(area.clone(), 64, Ticket(70));
        let mut reader = inbox::Reader::new(area, 64);
        let (mut sleeper, waker) = (Sleeper::new(word.clone(), 0), Waker::new(word, false));
        assert!(writer.push(&[1; 16], &[]) && !writer.push(&[2; 16], &[]));
        let receiver = spawn(move || {
            reader.pop(0, |_, _| ());
            reader.release().is_some_and(|waiters| waiters.contains(Ticket(70))) && waker.must_wake()
        });
        sleeper.arm();
        let seen = writer.await_room(0) == Room::Free;
        assert!(receiver.join().unwrap() || seen);
    });
}

#[test]
fn each_chunk_is_copied_once_before_a_read_ends() {
    model(|| {
        let [slot, _] = claim::Slot::all(&Area::new(0..4, 24));
        let chunks = Area::new([0], 24);
        let copy = |slot: &claim::Slot, chunks: &Area, index: u32| {
            chunks.word(8 * index as usize).fetch_add(slot.0.word(claim::REQUEST).load(Relaxed), Relaxed);
        };
        let (their_slot, their_chunks) = (slot.clone(), chunks.clone());
        let owner = spawn(move || {
            while let Some(index) = their_slot.claim_back() {
                copy(&their_slot, &their_chunks, index);
                their_slot.finish(true);
            }
        });
        slot.0.word(claim::REQUEST).store(7, Relaxed);
        slot.post(3);
        let mut index = 0;
        let first = loop {
            copy(&slot, &chunks, index);
            index += 1;
            if let Err(first) = slot.claim_front() {
                break first;
            }
        };
        while slot.outcome(3 - first).is_none() {
            yield_now();
        }
        assert_eq!([0, 8, 16].map(|at| chunks.word(at).load(Relaxed)), [7; 3]);
        owner.join().unwrap();
    });
}
