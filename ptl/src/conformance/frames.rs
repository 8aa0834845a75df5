//! Cases on frames that are copied.

use super::rig::{assert_same, slot};
use super::{Frame, Node, Rig, Setup};
use crate::{HEADER_LEN, Sent};

/// Every length to 1100, those just below and above each power of two, and a spread up to `max`.
pub(super) fn sizes(max: usize) -> Vec<usize> {
    let near = |edge: usize| [64, 40, 32, 24, HEADER_LEN + 1, HEADER_LEN, 8, 1, 0].map(|less| edge - less);
    let edges = (11..usize::BITS).map(|shift| 1 << shift).take_while(|edge| *edge < max).chain([max]);
    let edges = edges.flat_map(|edge| near(edge).into_iter().chain([edge + 1]));
    (0..1100).chain(edges).chain((0..max).step_by(max / 23)).filter(|len| *len <= max).collect()
}

/// Sends frames of `len` bytes to a rank that is not polled, until the link stays busy.
pub(super) fn fill(node: &mut Node, to: usize, len: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    loop {
        let frame = Frame::numbered(frames.len(), len);
        if node.send(to, &frame, false) == Sent::Busy {
            node.poll(true);
            if node.send(to, &frame, false) == Sent::Busy {
                return frames;
            }
        }
        frames.push(frame);
        assert!(frames.len() * (len + HEADER_LEN) < 256 << 20, "the link takes frames without bound");
    }
}

/// Frames of all sizes cross in both directions at once, whole and in order.
pub fn every_size_arrives_in_order_both_ways(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    let mut frames = [0, 1].map(|rank| {
        let sizes = sizes(rig.max_payload(rank)).into_iter().enumerate();
        sizes.map(|(index, len)| Frame::numbered(2 * index + rank, len)).collect::<Vec<_>>()
    });
    frames[1].reverse();
    for index in 0..frames[0].len().max(frames[1].len()) {
        for (from, frames) in frames.iter().enumerate() {
            if let Some(frame) = frames.get(index) {
                rig.send(from, 1 - from, frame, false);
            }
        }
    }
    rig.expect(0, 1, &frames[0]);
    rig.expect(1, 0, &frames[1]);
}

/// Held frames keep their place, and each of three calls releases them.
pub fn held_frames_leave_on_flush_poll_or_a_plain_send(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    for round in 0..12 {
        let frames: Vec<_> =
            (0..1 + round * round).map(|index| Frame::numbered(round + index, index)).collect();
        for (index, frame) in frames.iter().enumerate() {
            rig.send(0, 1, frame, round % 3 != 0 || index + 1 < frames.len());
        }
        if round % 3 == 1 {
            rig[0].module().flush();
        }
        if round % 3 == 2 && !rig[0].poll(false).pending {
            rig[1].until("the frames arrive", |node| node.sink.frames(slot(0)).len() == frames.len());
        }
        rig.expect(0, 1, &frames);
    }
}

/// After [`Sent::Gone`], or a turn with nothing pending, only the receiver needs to run.
pub fn a_frame_that_is_gone_needs_no_more_calls(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    let max = rig.max_payload(0);
    for (number, len) in [0, 8, 256, max / 2, max, 1].into_iter().enumerate() {
        let frame = Frame::numbered(number, len);
        if rig.send(0, 1, &frame, false) == Sent::Queued && rig[0].poll(false).pending {
            rig.settle();
        }
        rig[1].until("the frame arrives", |node| !node.sink.frames(slot(0)).is_empty());
        assert_same(&rig[1].sink.take_frames(slot(0)), &[frame]);
    }
}

/// A link whose receiver does not run fills up, takes nothing when busy, and recovers.
pub fn a_full_link_is_busy_and_loses_nothing(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    for len in [200, rig.max_payload(0).min(rig.max_payload(1))] {
        let frames = [0, 1].map(|from| fill(&mut rig[from], 1 - from, len));
        rig.expect(0, 1, &frames[0]);
        rig.expect(1, 0, &frames[1]);
        rig.exchange(0, 1);
    }
}

/// Frames that a module leaves for its next turn are not slept on.
pub fn a_sink_that_has_enough_misses_nothing(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    rig[1].sink.sated = true;
    let frames: Vec<_> = (0..300).map(|number| Frame::numbered(number, number % 40)).collect();
    for frame in &frames {
        rig.send(0, 1, frame, true);
    }
    rig.expect(0, 1, &frames);
}
