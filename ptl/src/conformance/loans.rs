//! Cases on memory that is lent to a module, for sending or for receiving.

use super::frames::sizes;
use super::rig::{assert_same, slot};
use super::{Frame, Rig, Setup};
use crate::{Lent, Sent};

/// Lends the largest frames from rank 0 to rank 1, which is not polled, until the link stays busy.
fn fill_with_loans(rig: &mut Rig) -> Vec<Frame> {
    let (len, mut frames, mut refusals) = (rig.max_payload(0), Vec::new(), 0);
    while refusals < 3 {
        let frame = Frame::numbered(frames.len(), len);
        if rig[0].lend(1, &frame) == Lent::Copied(Sent::Busy) {
            refusals += 1;
            rig[0].poll(true);
        } else {
            frames.push(frame);
        }
        assert!(frames.len() * len < 256 << 20, "the link takes loans without bound");
    }
    frames
}

/// Lends frames of many sizes, with copied ones between them, and checks what arrives.
fn lend_and_send(rig: &mut Rig) {
    let sizes = sizes(rig.max_payload(0)).into_iter().filter(|len| *len > 1100 || len % 100 == 0);
    let frames = sizes.flat_map(|len| [len, len % 50]).enumerate();
    let frames: Vec<_> = frames.map(|(number, len)| Frame::numbered(number, len)).collect();
    for (index, pair) in frames.chunks(2).enumerate() {
        rig.lend(0, 1, &pair[0]);
        rig.send(0, 1, &pair[1], index % 2 == 0);
    }
    rig.expect(0, 1, &frames);
    rig.until("all loans end", |rig| rig.nodes.iter().all(|node| node.sink.outstanding() == 0));
    assert!(rig[0].sink.returns.iter().all(|(_, result)| result.is_ok()));
}

/// Lent and copied frames share one order, and memory is not read after its return.
pub fn lent_frames_keep_their_order_and_come_back(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    lend_and_send(&mut rig);
    let frames = fill_with_loans(&mut rig);
    rig.expect(0, 1, &frames);
    rig.until("all loans end", |rig| rig[0].sink.outstanding() == 0);
}

/// The end of the peer returns every loan once.
pub fn loans_come_back_when_the_link_fails(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    let frames = fill_with_loans(&mut rig);
    rig[1].close();
    rig.until("all loans end", |rig| !rig[0].sink.is_up(slot(1)) && rig[0].sink.outstanding() == 0);
    assert_eq!(rig[0].lend(1, &frames[0]), Lent::Copied(Sent::Busy));
    rig.settle();
}

/// `disconnect` returns every loan once, with no help from the peer, which gets only whole frames.
pub fn loans_come_back_after_a_disconnect(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    let frames = fill_with_loans(&mut rig);
    rig[0].disconnect(1);
    rig[0].until("all loans end", |node| node.sink.outstanding() == 0);
    rig.until("the link fails", |rig| !rig[1].sink.is_up(slot(0)));
    let came = rig[1].sink.frames(slot(0));
    assert_same(came, &frames[..came.len()]);
}

/// Payloads reach the places that the sink names, in the link's order.
pub fn placements_land_whole_and_in_order(setup: &Setup) {
    let mut rig = Rig::pair(setup);
    rig[1].sink.placing = true;
    lend_and_send(&mut rig);
}

/// A placement ends once when either end drops the link, and is whole only if its bytes came.
pub fn placements_end_with_their_link(setup: &Setup) {
    for closer in [0, 1] {
        let mut rig = Rig::pair(setup);
        rig[1].sink.placing = true;
        let frames = fill_with_loans(&mut rig);
        while rig[1].poll(true).moved && rig[1].sink.outstanding() == 0 {}
        rig[closer].disconnect(1 - closer);
        rig.until("the link fails and all loans end", |rig| {
            !rig[1 - closer].sink.is_up(slot(closer))
                && rig.nodes.iter().all(|node| node.sink.outstanding() == 0)
        });
        let came = rig[1].sink.frames(slot(0));
        assert_same(came, &frames[..came.len()]);
    }
}
