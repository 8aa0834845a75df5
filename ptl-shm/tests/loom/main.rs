//! The transport's own queue and wake-up code, on loom's model of memory.

#![allow(dead_code, unused_imports, reason = "the models use only part of each module")]

mod area;
#[path = "../../src/claim.rs"]
mod claim;
#[path = "../../src/inbox.rs"]
mod inbox;
#[path = "../../src/record.rs"]
mod record;
#[path = "../../src/region.rs"]
mod region;
#[path = "../../src/ring/mod.rs"]
mod ring;
#[path = "../../src/sleep.rs"]
mod sleep;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use loom::thread::{spawn, yield_now};
use rankwire_ptl::{Access, Header};

use area::Area;
use inbox::{Room, Ticket};
use record::Label;
use sleep::{Sleeper, Waker};

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 10_000;
    builder.check(body);
}

/// A ring with this many slots, and four lines of data for each.
fn ring(slots: usize) -> (ring::Producer, ring::Consumer) {
    let area = Area::new(0..2 + 5 * slots, 64);
    (ring::Producer::new(area.clone(), slots * 256), ring::Consumer::new(area, slots * 256))
}

fn push(producer: &mut ring::Producer, number: u8, len: usize) -> bool {
    producer.push(Label::of(len), &[number; 16], &vec![number; len])
}

fn receive(consumer: &mut ring::Consumer) -> (Header, Vec<u8>) {
    loop {
        let copy = |header: &Header, payload: &[u8]| (*header, payload.to_vec());
        match consumer.pop_inline(copy) {
            Some(frame) => return frame.unwrap_or_else(|label| consumer.pop(label.len(), copy)),
            None => yield_now(),
        }
    }
}

#[test]
fn a_ring_delivers_in_order_lap_after_lap() {
    const FRAMES: [(u8, usize); 3] = [(1, 48), (2, 8), (3, 8)];
    model(|| {
        let (mut producer, mut consumer) = ring(2);
        let sender = spawn(move || {
            for (number, len) in FRAMES {
                while !push(&mut producer, number, len) {
                    yield_now();
                }
            }
        });
        for (number, len) in FRAMES {
            assert_eq!(receive(&mut consumer), ([number; 16], vec![number; len]));
            consumer.release();
        }
        sender.join().unwrap();
    });
}

#[test]
fn what_an_unfinished_frame_shows_has_been_written() {
    const LEN: usize = 11 * 64;
    model(|| {
        let (mut producer, consumer) = ring(4);
        let sender = spawn(move || assert!(push(&mut producer, 2, LEN)));
        if let Some(label) = consumer.peek().filter(|label| !label.is_finished()) {
            assert_eq!((consumer.header(), label.len()), ([2; 16], LEN));
            assert!(matches!(consumer.written(LEN, 5 * 64 - 8), [.., 2]));
        }
        sender.join().unwrap();
        assert_eq!(consumer.peek(), Some(Label::of(LEN)));
    });
}

#[test]
fn a_frame_is_seen_or_wakes_the_receiver_unless_that_is_to_look_again() {
    for unfenced in [false, true] {
        model(move || {
            let (mut producer, consumer) = ring(2);
            let word = Area::new([0], 8);
            let (mut sleeper, waker) = (Sleeper::new(word.clone(), unfenced), Waker::new(word));
            sleeper.unfence();
            let sender = spawn(move || push(&mut producer, 1, 0) && waker.must_wake());
            let began = std::time::Instant::now();
            let looks_again = sleeper.arm().is_some() || began.elapsed().as_millis() >= 1;
            let seen = consumer.peek().is_some();
            assert!(sender.join().unwrap() || seen || unfenced && looks_again);
        });
    }
}

#[test]
fn room_in_a_ring_is_seen_or_wakes_the_sender() {
    model(|| {
        let (mut producer, mut consumer) = ring(1);
        let word = Area::new([0], 8);
        let (mut sleeper, waker) = (Sleeper::new(word.clone(), false), Waker::new(word));
        assert!(push(&mut producer, 1, 0) && !push(&mut producer, 2, 0));
        let receiver = spawn(move || {
            receive(&mut consumer);
            consumer.release() && waker.must_wake()
        });
        sleeper.arm();
        let seen = producer.await_room(0);
        assert!(receiver.join().unwrap() || seen);
    });
}

/// Takes what an inbox has, and checks that each frame is made of its number.
fn drain(reader: &mut inbox::Reader, numbers: &mut Vec<u8>) {
    reader.refresh();
    while let Some(entry) = reader.take().unwrap() {
        let (header, payload) = reader.show(entry, |header, payload| (*header, payload.to_vec()));
        assert_eq!((header, payload), ([header[0]; 16], vec![header[0]; 8]));
        assert_eq!(entry.ticket.0, u32::from(header[0] / 10));
        numbers.push(header[0]);
    }
}

fn write(writer: &inbox::Writer, number: u8) -> bool {
    writer.push(Label::of(8), &[number; 16], &[number; 8])
}

#[test]
fn an_inbox_shows_only_whole_frames_and_those_of_one_sender_in_order() {
    model(|| {
        let area = Area::new(0..6, 32);
        let (writer, mut reader) =
            (inbox::Writer::new(area.clone(), 128, Ticket(3)), inbox::Reader::new(area, 128));
        let (sender, mut numbers) =
            (spawn(move || assert!(write(&writer, 31) && write(&writer, 32))), Vec::new());
        (0..2).for_each(|_| drain(&mut reader, &mut numbers));
        sender.join().unwrap();
        drain(&mut reader, &mut numbers);
        assert_eq!(numbers, [31, 32]);
    });
}

#[test]
fn senders_to_an_inbox_do_not_mix() {
    model(|| {
        let (area, mut numbers) = (Area::new(0..6, 64), Vec::new());
        let mut reader = inbox::Reader::new(area.clone(), 128);
        let senders = [1, 2].map(|ticket: u8| {
            let writer = inbox::Writer::new(area.clone(), 128, Ticket(ticket.into()));
            spawn(move || write(&writer, 10 * ticket))
        });
        drain(&mut reader, &mut numbers);
        let sent = senders.map(|sender| sender.join().unwrap());
        drain(&mut reader, &mut numbers);
        assert!(sent.contains(&true));
        assert_eq!([10, 20].map(|number| numbers.contains(&number)), sent);
    });
}

#[test]
fn room_in_an_inbox_is_seen_or_wakes_the_sender() {
    model(|| {
        let (area, word) = (Area::new(0..5, 64), Area::new([0], 8));
        let (writer, mut reader) =
            (inbox::Writer::new(area.clone(), 64, Ticket(7)), inbox::Reader::new(area, 64));
        let (mut sleeper, waker) = (Sleeper::new(word.clone(), false), Waker::new(word));
        assert!(write(&writer, 71) && !write(&writer, 72));
        let receiver = spawn(move || {
            drain(&mut reader, &mut Vec::new());
            reader.release().is_some_and(|waiters| waiters.contains(Ticket(7))) && waker.must_wake()
        });
        sleeper.arm();
        let seen = writer.await_room(0) == Room::Free;
        assert!(receiver.join().unwrap() || seen);
    });
}

#[test]
fn each_chunk_is_copied_once_before_a_read_ends() {
    const REQUEST: claim::Request =
        claim::Request { region: 1, offset: 2, len: 3, chunk: 4, buffer: 5, is_write: true };
    model(|| {
        let (table, chunks) = (Area::new([0], 64), Area::new([0], 24));
        let (their_table, their_chunks) = (table.clone(), chunks.clone());
        let owner = spawn(move || {
            let slot = claim::Slot::new(&their_table, 0);
            assert_eq!(slot.claim_back(8), None, "a request from before was served");
            while let Some((index, request)) = slot.claim_back(9) {
                assert_eq!(request, REQUEST);
                their_chunks.word(8 * usize::from(index)).fetch_add(1, Relaxed);
                slot.finish(true);
            }
        });
        let (slot, mut index) = (claim::Slot::new(&table, 0), 0);
        slot.post(9, REQUEST, 3);
        let first = loop {
            if let Err(first) = slot.claim_front() {
                break first;
            }
            chunks.word(8 * index).fetch_add(1, Relaxed);
            index += 1;
        };
        while slot.outcome(3 - first).is_none() {
            yield_now();
        }
        assert_eq!([0, 8, 16].map(|at| chunks.word(at).load(Relaxed)), [1; 3]);
        owner.join().unwrap();
    });
}

#[test]
fn no_pinned_copy_outlasts_the_closing_of_its_region() {
    model(|| {
        let [table, pin, memory] = [(); 3].map(|()| Area::new([0], 24));
        let mut regions = region::Regions::new(table.clone(), 0);
        let key = regions.open(0, 8, Access::ReadWrite).unwrap();
        let (window, their_pin, target) =
            (region::Window::look_up(&table, key).unwrap(), pin.clone(), memory.clone());
        let writer = spawn(move || window.pinned(&table, &their_pin, || target.word(0).store(1, Relaxed)));
        regions.close(key).unwrap();
        area::fence(SeqCst);
        while region::is_pinned(&pin, key) {
            yield_now();
        }
        let at_the_close = memory.word(0).load(Relaxed);
        assert_eq!(writer.join().unwrap().is_some(), at_the_close == 1);
    });
}
