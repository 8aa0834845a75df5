//! Two rings and their shuttles, with both ends on one thread.

use std::collections::VecDeque;
use std::sync::Arc;

use rankwire_ptl::{Header, Outlet, Stamp};

use crate::area::{self, Area};
use crate::record::{self, LINE, ONE_LINE};
use crate::ring::{Consumer, Producer, Shuttles, footprint};

const SIZE: usize = 8 << 10;

struct End {
    outlet: Arc<Outlet>,
    producer: Producer,
    consumer: Consumer,
    /// What the other end has sent.
    due: VecDeque<(Header, Vec<u8>)>,
}

fn ends(has_shuttles: bool) -> [End; 2] {
    let map = |len| Area::map(&area::create(len).unwrap(), 0, len, false).unwrap();
    let (rings, shuttles) = ([footprint(SIZE); 2].map(map), [Shuttles::FOOTPRINT; 2].map(map));
    [0, 1].map(|me| {
        let outlet = Arc::<Outlet>::default();
        let mut producer = Producer::new(rings[me].clone(), SIZE, outlet.clone());
        let mut consumer = Consumer::new(rings[1 - me].clone(), SIZE);
        let (own, other) = (shuttles[me].clone(), shuttles[1 - me].clone());
        // SAFETY: the producer has a clone and closes the outlet, and the consumer is dropped with it.
        producer.shuttles = has_shuttles.then(|| unsafe { Shuttles::new(own, other, outlet.clone()) });
        consumer.shuttles = producer.shuttles.clone();
        End { outlet, producer, consumer, due: VecDeque::new() }
    })
}

impl End {
    /// Takes the next frame, and says whether it came in a shuttle.
    fn receive(&mut self) -> Option<bool> {
        let arrival = self.consumer.peek();
        assert_eq!(arrival.is_some(), !self.due.is_empty());
        let frame = self.consumer.pop(arrival?, |header, payload| (*header, payload.to_vec()));
        assert_eq!(Some(frame), self.due.pop_front());
        self.consumer.release();
        arrival.map(|arrival| arrival.is_shuttled())
    }
}

/// Sends payloads of these lengths, and says which of them came in shuttles.
fn pass(ends: &mut [End; 2], from: usize, lengths: &[usize]) -> Vec<bool> {
    for &len in lengths {
        assert!(ends[from].producer.push(&[0; 16], &vec![1; len]));
        ends[1 - from].due.push_back(([0; 16], vec![1; len]));
    }
    std::iter::from_fn(|| ends[1 - from].receive()).collect()
}

#[test]
fn short_and_long_frames_pass_whole_and_in_order_lap_after_lap() {
    for has_shuttles in [false, true] {
        let (mut ends, mut random) = (ends(has_shuttles), fastrand::Rng::with_seed(1));
        for _ in 0..40_000 {
            let [first, second] = &mut ends;
            let (from, to) = if random.bool() { (first, second) } else { (second, first) };
            let longest = if random.u8(..20) == 0 { SIZE / 3 } else { ONE_LINE };
            let most = if random.bool() { 4 } else { 20 };
            for _ in 0..random.u8(..most) {
                // Each line that a payload covers starts with the flag that the next lap would put there.
                let (len, lap) = (random.usize(..=longest), from.outlet.stamp().after(SIZE as u64));
                let flag = |at: usize| lap.after((at / LINE * LINE) as u64).0 + 1;
                let forged = |at: usize| flag(record::payload_at(len) + at).to_le_bytes()[at % 8];
                let frame = (random.u128(..).to_le_bytes(), (0..len).map(forged).collect::<Vec<_>>());
                if random.bool() && len <= Outlet::LONGEST && from.outlet.has_room() {
                    // SAFETY: the producer is ours, and the rest was just checked.
                    unsafe { from.outlet.push(&frame.0, &frame.1) };
                } else if random.bool() {
                    if !from.producer.push_filled(&frame.0, len, &|out| out.copy_from_slice(&frame.1)) {
                        continue;
                    }
                } else if !from.producer.push(&frame.0, &frame.1) {
                    continue;
                }
                to.due.push_back(frame);
            }
            for _ in 0..random.u8(..most) {
                let mut check = |header: &Header, payload: &[u8]| {
                    assert_eq!(to.due.pop_front(), Some((*header, payload.to_vec())));
                };
                match to.consumer.peek().filter(|arrival| arrival.is_short()) {
                    Some(arrival) if random.bool() => to.consumer.pop(arrival, check),
                    _ => {
                        _ = to
                            .consumer
                            .pop_run(|run, _| run.iter().for_each(|(head, bytes)| check(head, bytes)))
                    }
                }
                to.receive();
            }
        }
        let outlet = ends[0].outlet.clone();
        assert!(outlet.traffic().0 > 10_000);
        drop(ends);
        assert!(!outlet.has_room() && outlet.next_shuttle() == 0);
    }
}

#[test]
fn answers_go_back_in_the_shuttle_that_their_core_has_read() {
    for lengths in [&[8][..], &[2000], &[8, 2000], &[2000, 8], &[2000, 2000]] {
        let mut ends = ends(true);
        let mut exchange = |turn: usize| pass(&mut ends, turn % 2, lengths).iter().all(|&shuttled| shuttled);
        (0..200).for_each(|turn| _ = exchange(turn));
        assert!((0..200).all(exchange), "{lengths:?}");
    }
}

#[test]
fn a_stream_with_short_answers_keeps_to_the_ring() {
    let mut ends = ends(true);
    let shuttled = (0..640).filter(|_| [pass(&mut ends, 0, &[2000]), pass(&mut ends, 1, &[0])][0] == [true]);
    assert_eq!(shuttled.count(), 10);
}

#[test]
fn no_two_unread_frames_have_one_stamp() {
    // The next frame, and those after one and two trips, with the trips' count wrapping round.
    let mut stamp = Stamp::default().after(LINE as u64);
    for _ in 0..8 {
        let unread = [stamp, stamp.after_trip(), stamp.after_trip().after_trip()];
        let mut all: Vec<_> =
            unread.iter().flat_map(|it| [it.0, it.in_shuttle(2).0, it.after(64).0]).collect();
        all.sort_unstable();
        all.dedup();
        assert_eq!(all.len(), 9);
        stamp = stamp.after_trip();
    }
}
