//! Payloads that go as pages, and what makes them go as copies after all.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use rankwire_ptl::conformance::{Frame, Node, Rig, Setup, deny_calls};
use rankwire_ptl::{Lent, PeerId, Sent};
use rankwire_ptl_tcp::Tcp;

/// They never change, as shown pages must not.
static FRAMES: LazyLock<[Frame; 4]> =
    LazyLock::new(|| [1 << 20, 1, 300_001, (1 << 20) - 1].map(|len| Frame::numbered(len, len)));

fn total() -> u64 {
    FRAMES.iter().map(|frame| frame.payload.len() as u64).sum()
}

fn offer(node: &mut Node, to: u32, frame: &'static Frame) -> Lent {
    let token = node.sink.token();
    // SAFETY: the payload is never freed or changed.
    let lent = unsafe { node.module().lend_pages(PeerId(to), &frame.header, &frame.payload, token) };
    if lent == Lent::Borrowed {
        node.sink.expect_return(token, Vec::new());
    }
    lent
}

/// Shows all frames from rank 0, checks that they arrive, and says how many of their bytes were spliced.
fn show(rig: &mut Rig, to: usize) -> u64 {
    let before = rig[0].counter("bytes_spliced");
    for frame in &*FRAMES {
        rig.until("the link has room", |rig| {
            offer(&mut rig[0], to as u32, frame) != Lent::Copied(Sent::Busy)
        });
    }
    rig.expect(0, to, &*FRAMES);
    rig[0].counter("bytes_spliced") - before
}

fn narrow() -> Setup {
    Setup::new(Tcp).set("sndbuf", "64k").set("rcvbuf", "64k")
}

/// Counts a signal from now on, and lets it interrupt calls.
fn count(signal: Signal) -> &'static AtomicUsize {
    static COUNTS: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];
    extern "C" fn note(signal: libc::c_int) {
        COUNTS[signal as usize].fetch_add(1, Ordering::Relaxed);
    }
    let action = SigAction::new(SigHandler::Handler(note), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler touches only an atomic.
    unsafe { sigaction(signal, &action) }.unwrap();
    &COUNTS[signal as usize]
}

#[test]
fn pages_arrive_whole_however_little_the_socket_takes() {
    for setup in [Setup::new(Tcp), narrow()] {
        assert_eq!(show(&mut Rig::pair(&setup), 1), total());
    }
}

#[test]
fn a_peer_that_does_not_read_holds_the_pipe_only_until_its_link_ends() {
    let mut rig = Rig::new(&narrow(), 4);
    (1..4).for_each(|rank| rig.link(0, rank));
    assert_eq!(offer(&mut rig[0], 1, &FRAMES[0]), Lent::Borrowed);
    let spliced = rig[0].counter("bytes_spliced");
    assert_eq!(offer(&mut rig[0], 2, &FRAMES[0]), Lent::Borrowed);
    assert_eq!(rig[0].counter("bytes_spliced"), spliced);
    rig[0].disconnect(1);
    rig.expect(0, 2, &FRAMES[..1]);
    assert_eq!(show(&mut rig, 3), total());
}

#[test]
fn what_cannot_be_spliced_is_copied() {
    // The call, how it fails, and whether that is only the fault of this memory.
    let refusals = [
        (libc::SYS_vmsplice, libc::EFAULT, true),
        (libc::SYS_vmsplice, libc::EPERM, false),
        (libc::SYS_splice, libc::ENOSYS, false),
        (libc::SYS_pipe2, libc::EMFILE, false),
    ];
    for (call, errno, tries_again) in refusals {
        let case = move || {
            let mut rig = Rig::pair(&narrow());
            deny_calls(&[call], errno);
            assert_eq!(show(&mut rig, 1), 0);
            assert_eq!(rig[0].module().pages_from(PeerId(1)).is_some(), tries_again);
        };
        std::thread::spawn(case).join().unwrap();
    }
    let mut rig = Rig::pair(&Setup::new(Tcp).set("zero_copy", "false"));
    assert_eq!((rig[0].module().pages_from(PeerId(1)), show(&mut rig, 1)), (None, 0));
}

#[test]
fn signals_do_not_break_a_link() {
    let (signals, target, is_done) = (count(Signal::SIGUSR1), pthread_self(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                pthread_kill(target, Signal::SIGUSR1).unwrap();
                std::thread::sleep(std::time::Duration::from_micros(20));
            }
        });
        let outcome = std::panic::catch_unwind(|| {
            let mut rig = Rig::pair(&Setup::new(Tcp));
            while signals.load(Ordering::Relaxed) < 2000 {
                assert_eq!(show(&mut rig, 1), total());
            }
        });
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn a_broken_link_raises_no_sigpipe_and_swallows_none() {
    let (signals, sigpipe) = (count(Signal::SIGPIPE), SigSet::from(Signal::SIGPIPE));
    let break_link = || {
        let mut rig = Rig::pair(&Setup::new(Tcp));
        // The frame's prefix still leaves, and draws the reset that the pages meet.
        rig[1].close();
        rig[0].until("the link breaks", |node| offer(node, 1, &FRAMES[0]) == Lent::Copied(Sent::Busy));
        rig[0].until("that is reported", |node| !node.sink.failures.is_empty());
    };
    break_link();
    assert_eq!(signals.load(Ordering::Relaxed), 0);
    sigpipe.thread_block().unwrap();
    raise(Signal::SIGPIPE).unwrap();
    break_link();
    assert_eq!(signals.load(Ordering::Relaxed), 0);
    sigpipe.thread_unblock().unwrap();
    assert_eq!(signals.load(Ordering::Relaxed), 1);
}
