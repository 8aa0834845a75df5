//! Shared memory: offers, notices, and queues that a peer has overwritten.

#[path = "../../../ptl-shm/src/area.rs"]
mod area;
#[path = "../../../ptl-shm/src/barrier.rs"]
mod barrier;
#[path = "../../../ptl-shm/src/claim.rs"]
mod claim;
#[path = "../../../ptl-shm/src/cores.rs"]
mod cores;
#[path = "../../../ptl-shm/src/heap.rs"]
mod heap;
#[path = "../../../ptl-shm/src/inbox.rs"]
mod inbox;
#[path = "../../../ptl-shm/src/limits.rs"]
mod limits;
#[path = "../../../ptl-shm/src/offer.rs"]
mod offer;
#[path = "../../../ptl-shm/src/partner.rs"]
mod partner;
#[path = "../../../ptl-shm/src/record.rs"]
mod record;
#[path = "../../../ptl-shm/src/region.rs"]
mod region;
#[allow(unused_imports, reason = "the targets use only part of it")]
#[path = "../../../ptl-shm/src/ring/mod.rs"]
mod ring;
#[path = "../../../ptl-shm/src/segment.rs"]
mod segment;
#[path = "../../../ptl-shm/src/sleep.rs"]
mod sleep;
#[path = "../../../ptl-shm/src/socket.rs"]
mod socket;
#[path = "../../../ptl-shm/src/stores.rs"]
mod stores;

use std::sync::Arc;

use inbox::{Entry, Ticket};
use limits::MIN_INBOX;
use offer::{Local, Notice, Wishes};
use rankwire_fuzz::{Input, Pair, Target};
use rankwire_ptl::Outlet;
use record::{LINE, MAX_PAYLOAD};
use segment::{Lane, Segment};
use socket::{Message, Socket};

const RING_SIZE: usize = 4096;
static PAYLOAD: [u8; MAX_PAYLOAD] = [1; MAX_PAYLOAD];

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "shm-offers", heap_kib: 256, run: offers },
        Target { name: "shm-queues", heap_kib: 64, run: queues },
    ]);
}

/// An offer or a notice, with files of any size, and the first use of what it describes.
fn offers(mut input: Input) {
    let lengths = [0, Segment::file_len(MIN_INBOX), Lane::file_len(RING_SIZE), 1 << 20];
    let files = (0..input.byte() % 4).map(|_| area::create(input.pick(&lengths)).unwrap()).collect();
    if input.flag() {
        let max_payload = input.pick(&[256, MAX_PAYLOAD]);
        if let Some(Notice::Lane(file, size)) = Notice::parse(Message { bytes: input.0.to_vec(), files })
            && let Ok(lane) = Lane::map(&file, size, max_payload, false)
        {
            assert!(
                ring::Producer::new(lane.ring, size, Default::default())
                    .push(&[0; 16], &PAYLOAD[..max_payload])
            );
        }
        return;
    }
    let mut bytes: Vec<_> = (0..8).flat_map(|_| (input.number() as u32).to_le_bytes()).collect();
    bytes.resize(input.pick(&[32, 31, 33]), 0);
    let wishes = Wishes { single_copy: true, shuttles: true, cores: None };
    let local = Local::new(area::create(0).unwrap(), MIN_INBOX, MAX_PAYLOAD, wishes, false).unwrap();
    // A socket that is not connected has no process whose memory could be probed.
    if let Ok(remote) = local.take(&Socket::new().unwrap(), &Pair(0).other(), &bytes, files) {
        assert!(remote.inbox.push(&[0; 16], &PAYLOAD[..remote.max_payload]));
        remote.bell.ring();
        region::Window::look_up(&remote.regions, rankwire_ptl::Region(input.number()));
    }
}

/// Both ends of an inbox, and of two rings with their shuttles, with stray writes among their steps.
fn queues(mut input: Input) {
    let map = |len| area::Area::map(&area::create(len).unwrap(), 0, len, false).unwrap();
    let (ring, shuttle) = (ring::footprint(RING_SIZE), ring::Shuttles::FOOTPRINT);
    let areas = [ring, ring, shuttle, shuttle, inbox::footprint(RING_SIZE)].map(map);
    let writer = inbox::Writer::new(areas[4].clone(), RING_SIZE, Ticket(1));
    let mut reader = inbox::Reader::new(areas[4].clone(), RING_SIZE);
    let mut ends = [0, 1].map(|me| {
        let outlet = Arc::<Outlet>::default();
        let mut producer = ring::Producer::new(areas[me].clone(), RING_SIZE, outlet.clone());
        let mut consumer = ring::Consumer::new(areas[1 - me].clone(), RING_SIZE);
        let (own, other) = (areas[2 + me].clone(), areas[3 - me].clone());
        // SAFETY: the producer has a clone and closes the outlet, and the consumer is dropped with it.
        producer.shuttles = Some(unsafe { ring::Shuttles::new(own, other, outlet.clone()) });
        consumer.shuttles = producer.shuttles.clone();
        (outlet, producer, consumer)
    });
    while let Some(step) = input.step(7) {
        let len = input.number() as usize % (RING_SIZE / 2);
        let (outlet, producer, consumer) = &mut ends[usize::from(input.flag())];
        match step {
            0 => _ = writer.push(&[0; 16], &PAYLOAD[..len]) || writer.await_room(len) == inbox::Room::Free,
            // SAFETY: the producer is ours, and the guard checks the rest.
            1 if len <= Outlet::LONGEST && outlet.has_room() => unsafe {
                outlet.push(&[0; 16], &PAYLOAD[..len])
            },
            1 => _ = producer.push(&[0; 16], &PAYLOAD[..len]) || producer.await_room(len),
            2 => {
                reader.refresh();
                match reader.peek() {
                    Some(Entry::Frame(_, len)) => reader.pop(len, |_, bytes| assert_eq!(bytes.len(), len)),
                    Some(Entry::Switch(_)) => reader.pop(0, |_, _| ()),
                    Some(Entry::Corrupt) | None => {}
                }
                reader.release();
            }
            3 => {
                if len.is_multiple_of(2) {
                    consumer.pop_run(|frames, bytes| assert!(bytes <= frames.len() * LINE));
                } else if let Some(arrival) = consumer.peek() {
                    let len = arrival.len();
                    if arrival.is_whole() {
                        consumer.pop(arrival, |_, bytes| assert_eq!(bytes.len(), len));
                    } else {
                        assert!(consumer.written(arrival, len / 2).len() <= len - len / 2);
                    }
                }
                consumer.release();
            }
            4 => _ = (writer.push_switch(), reader.evict(Ticket(len as u32))),
            _ => areas[usize::from(input.byte()) % areas.len()]
                .view(len % 68 * LINE, LINE)
                .write(input.pick(&[0, record::WRITTEN_AT]), &input.number().to_le_bytes()),
        }
    }
}
