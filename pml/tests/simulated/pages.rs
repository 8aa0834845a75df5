//! Sends whose pages the link carries instead of a copy.

use fastrand::Rng;
use rankwire_pml::Mode;
use rankwire_ptl::{Error, PeerId};

use crate::memory::Memory;
use crate::network::{Net, Shape, settle};
use crate::{for_each_seed, receive, send};

const SHOWING: Shape = Shape { pages_from: Some(5000), ..Shape::ROOMY };
const LEN: usize = 50_000;

#[test]
fn a_buffer_that_is_reused_after_its_send_spoils_no_receive() {
    let (mut received, mut failed) = (0, 0);
    for_each_seed(500, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (net, mut ranks) = Net::start(2, SHOWING, seed);
        let (mut sent, mut into) = (Memory::message(1, LEN, false), Memory::blank(LEN, rng.bool()));
        let sending = send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt).unwrap();
        let receiving = receive(&mut ranks, 1, 0, 0, &mut into);
        while ranks[0].take(sending).is_none() {
            ranks[rng.usize(..2)].progress(0, None);
            if net.lock().bytes_as_pages != 0 && rng.u8(..16) == 0 {
                ranks[0].lose(PeerId(1), Error::new("given up"));
            }
        }
        sent.spoil();
        settle(&mut ranks);
        if ranks[1].take(receiving).unwrap().failure.is_none() {
            assert!(into.holds(1, LEN));
            received += 1;
        } else {
            failed += 1;
        }
    });
    assert!(received > 0 && failed > 0);
}

#[test]
fn pages_are_shown_only_where_they_pay_and_a_fence_covers_them() {
    let shown = |shape, count, len, strided| {
        let (net, mut ranks) = Net::start(2, shape, 1);
        let mut sent = Memory::message(1, len, strided);
        let mut buffers: Vec<_> = (0..count).map(|_| Memory::blank(len, false)).collect();
        for into in &mut buffers {
            send(&mut ranks, 0, 1, 0, &mut sent, Mode::Prompt);
            receive(&mut ranks, 1, 0, 0, into);
        }
        settle(&mut ranks);
        assert!(buffers.iter().all(|into| into.holds(1, len)));
        net.lock().bytes_as_pages
    };
    assert_eq!(shown(SHOWING, 1, LEN, false), LEN - 1);
    assert_eq!(shown(SHOWING, 1, LEN, true), 0);
    assert_eq!(shown(Shape { rails: 2, ..SHOWING }, 1, LEN, false), 0);
    assert_eq!(shown(SHOWING, 1, 5000, false), 0);
    assert_eq!(shown(SHOWING, 3, 5000, false), 3 * 4999);
    assert_eq!(shown(SHOWING, 3, 4999, false), 0);
}
