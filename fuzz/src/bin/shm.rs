//! Shared memory: offers, notices, and queues that a peer has overwritten.

#[path = "../../../ptl-shm/src/area.rs"]
mod area;
#[path = "../../../ptl-shm/src/claim.rs"]
mod claim;
#[path = "../../../ptl-shm/src/inbox.rs"]
mod inbox;
#[path = "../../../ptl-shm/src/limits.rs"]
mod limits;
#[path = "../../../ptl-shm/src/offer.rs"]
mod offer;
#[path = "../../../ptl-shm/src/reach.rs"]
mod reach;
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

use inbox::Ticket;
use limits::MIN_INBOX;
use offer::{Local, Notice};
use rankwire_fuzz::{Input, Pair, Target};
use record::{Control, LINE, Label, MAX_PAYLOAD};
use segment::Segment;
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
    let lengths = [0, Segment::file_len(MIN_INBOX), ring::Layout::new(RING_SIZE).footprint(), 1 << 20];
    let files = (0..input.byte() % 4).map(|_| area::create(input.pick(&lengths)).unwrap()).collect();
    if input.flag() {
        let max_payload = input.pick(&[256, MAX_PAYLOAD]);
        if let Some(Notice::Ring(file, size)) = Notice::parse(Message { bytes: input.0.to_vec(), files })
            && let Ok(area) = segment::map_ring(&file, size, max_payload, false)
        {
            assert!(ring::Producer::new(area, size).push(
                Label::of(max_payload),
                &[0; 16],
                &PAYLOAD[..max_payload]
            ));
        }
        return;
    }
    let mut bytes: Vec<_> = (0..8).flat_map(|_| (input.number() as u32).to_le_bytes()).collect();
    bytes.resize(input.pick(&[32, 31, 33]), 0);
    let local = Local::new(area::create(0).unwrap(), MIN_INBOX, MAX_PAYLOAD, true).unwrap();
    // A socket that is not connected has no process whose memory could be probed.
    if let Ok(remote) = local.take(&Socket::new().unwrap(), &Pair(0).other(), &bytes, files) {
        assert!(remote.inbox.push(Label::of(remote.max_payload), &[0; 16], &PAYLOAD[..remote.max_payload]));
        remote.bell.ring();
        region::Window::look_up(&remote.tables.regions, rankwire_ptl::Region(input.number()));
        claim::Slot::new(&remote.tables.claims, input.number() as usize).claim_back(input.number() as u32);
    }
}

/// Both ends of an inbox and of a ring, with stray writes among their steps.
fn queues(mut input: Input) {
    let map = |len| area::Area::map(&area::create(len).unwrap(), len, false).unwrap();
    let areas = [ring::Layout::new(RING_SIZE).footprint(), inbox::footprint(RING_SIZE)].map(map);
    let mut producer = ring::Producer::new(areas[0].clone(), RING_SIZE);
    let mut consumer = ring::Consumer::new(areas[0].clone(), RING_SIZE);
    let writer = inbox::Writer::new(areas[1].clone(), RING_SIZE, Ticket(1));
    let mut reader = inbox::Reader::new(areas[1].clone(), RING_SIZE);
    while let Some(step) = input.step(7) {
        let len = input.number() as usize % (RING_SIZE / 2);
        let (label, payload) = (Label::of(len), &PAYLOAD[..len]);
        match step {
            0 => _ = writer.push(label, &[0; 16], payload) || writer.await_room(len) == inbox::Room::Free,
            1 => _ = producer.push(label, &[0; 16], payload) || producer.await_room(len),
            2 => {
                reader.refresh();
                if let Ok(Some(entry)) = reader.take() {
                    assert_eq!(
                        reader.show(entry, |header, bytes| (Control::parse(header), bytes.len())).1,
                        entry.label.len()
                    );
                }
                reader.release();
            }
            3 => {
                match consumer.peek().map(|label| (label.is_finished(), label.len())) {
                    Some((true, len)) => consumer.pop(len, |_, bytes| assert_eq!(bytes.len(), len)),
                    Some((false, len)) => assert!(consumer.written(len, len / 2).len() <= len - len / 2),
                    None => {}
                }
                consumer.release();
            }
            4 => reader.evict(Ticket(len as u32)),
            _ => areas[usize::from(input.flag())]
                .view(len % 68 * LINE, LINE)
                .write(input.pick(&[0, 8, record::INLINE_AT]), &input.number().to_le_bytes()),
        }
    }
}
