//! The queues, with both ends on one thread.

use std::collections::VecDeque;

use crate::area::{self, Area};
use crate::limits::MIN_INBOX;
use crate::record::{INLINE, Label};
use crate::ring::{Consumer, Layout, Producer};

#[test]
fn short_and_long_frames_pass_whole_and_in_order_lap_after_lap() {
    const SIZE: usize = 8 << 10;
    let len = Layout::new(SIZE).footprint();
    let area = Area::map(&area::create(len).unwrap(), len, false).unwrap();
    let (mut producer, mut consumer) = (Producer::new(area.clone(), SIZE), Consumer::new(area, SIZE));
    let (mut random, mut due, mut refused) = (fastrand::Rng::with_seed(1), VecDeque::new(), 0);
    for _ in 0..40_000 {
        let longest = if random.u8(..10) == 0 { SIZE / 2 } else { 2 * INLINE };
        for _ in 0..random.u8(..20) {
            let (header, mut payload) = (random.u128(..).to_le_bytes(), vec![0; random.usize(..=longest)]);
            random.fill(&mut payload);
            let is_sent = if random.bool() {
                producer.push_filled(&header, payload.len(), &|out| out.copy_from_slice(&payload))
            } else {
                producer.push(Label::of(payload.len()), &header, &payload)
            };
            assert!(is_sent || !due.is_empty(), "a drained ring has no room");
            refused += usize::from(!is_sent);
            due.extend(is_sent.then_some((header, payload)));
        }
        for _ in 0..random.u8(..20) {
            let frame =
                consumer.peek().map(|label| consumer.pop(label.len(), |head, bytes| (*head, bytes.to_vec())));
            assert_eq!(frame, due.pop_front());
            if consumer.owes_room() {
                consumer.release();
            }
        }
    }
    assert!(refused > 1000);
}

#[test]
fn the_owner_of_an_inbox_takes_its_pages_before_any_peer_can() {
    use std::os::unix::fs::MetadataExt;
    let taken =
        |place| crate::segment::Segment::create(MIN_INBOX, place).unwrap().metadata().unwrap().blocks() * 512;
    assert!(taken(true) >= crate::inbox::footprint(MIN_INBOX) as u64 && taken(false) == 0);
}
