//! Ranks that are processes: copies across address spaces, denials and deaths.
//!
//! Each test starts itself again as rank 1, which dials rank 0.

use std::process::{Child, Command, Stdio};

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rankwire_ptl::conformance::{Frame, Node, Rig, deny_calls};
use rankwire_ptl::{Peer, PeerId, RemoteKey, Secret, Sent};

use crate::regions::{LONG, domain, finish_read, share, start_read};

const ADDRESS: &str = "SHM_TEST_ADDRESS";
const PARENT: PeerId = PeerId(0);
const CHILD: PeerId = PeerId(1);

struct Rank(Child);

impl Rank {
    fn wait_until_stopped(&self) {
        let status = waitpid(Pid::from_raw(self.0.id() as i32), Some(WaitPidFlag::WUNTRACED));
        assert!(matches!(status, Ok(WaitStatus::Stopped(..))), "{status:?}");
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn join_job(peer: &mut Peer) {
    (peer.identity.job, peer.local.job, peer.secret) = (1, 1, Secret([9; 32]));
}

/// In the child, runs `before`, links, runs `child`, and serves until it is killed. In the parent,
/// returns ranks 0 and 2, with the link from the child up and a ring granted to it if `rings` allows.
fn start(test: &str, rings: &str, before: fn(), child: fn(&mut Node)) -> (Rig, Rank) {
    let mut rig = Rig::new(&crate::setup().set("ring_after", "1").set("rings", rings), 3);
    if let Ok(address) = std::env::var(ADDRESS) {
        before();
        let node = &mut rig[1];
        node.edit_peer(0, join_job);
        node.edit_peer(0, |peer| peer.addresses[0].1 = address.parse::<u64>().unwrap().to_le_bytes().into());
        node.connect(0);
        send(node, 0, Vec::new());
        receive(node, PARENT);
        node.poll(true);
        child(node);
        node.until("the parent ends", |node| !node.sink.is_up(PARENT));
        std::process::exit(0);
    }
    // SAFETY: the call takes no pointers. Under Yama it admits the child, as `Site::agent_pid` does.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(std::process::id()), 0, 0, 0) };
    rig[1].close();
    rig[0].edit_peer(1, join_job);
    let address = u64::from_le_bytes(rig[0].module().address().try_into().unwrap());
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&format!("processes::{test}"), "--exact", "--nocapture"]).env(ADDRESS, address.to_string());
    let rank = Rank(command.stdout(Stdio::null()).spawn().unwrap());
    receive(&mut rig[0], CHILD);
    send(&mut rig[0], 1, Vec::new());
    (rig, rank)
}

fn send(node: &mut Node, to: usize, payload: Vec<u8>) {
    let frame = Frame { header: [0; 16], payload };
    node.until("a frame leaves", |node| node.send(to, &frame, false) == Sent::Gone);
}

/// Waits for the one frame that is under way.
fn receive(node: &mut Node, from: PeerId) -> Vec<u8> {
    node.until("a frame arrives", |node| !node.sink.frames(from).is_empty());
    node.sink.take_frames(from).remove(0).payload
}

fn send_key(node: &mut Node, memory: &'static [u8]) {
    let (_, packed) = share(node, memory);
    send(node, 0, packed);
}

fn receive_key(node: &mut Node) -> RemoteKey {
    let packed = receive(node, CHILD);
    domain(node).unpack_key(CHILD, &packed).unwrap()
}

fn source() -> &'static [u8] {
    Frame::numbered(5, LONG).payload.leak()
}

extern "C" fn stop(_: libc::c_int) {
    // SAFETY: `raise` may be called in a handler.
    unsafe { libc::raise(libc::SIGSTOP) };
}

/// Stops the process as this thread begins to write to another's memory.
fn trap_copies() {
    let step = |code: u32, skip, k| libc::sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_process_vm_writev as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_TRAP),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program is valid for the call, and the handler only raises a signal.
    unsafe {
        libc::signal(libc::SIGSYS, stop as *const () as libc::sighandler_t);
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program), 0);
    }
}

/// Memory whose last page stops the process when it is touched.
fn with_trap(len: usize) -> &'static [u8] {
    // SAFETY: the mapping is new and never unmapped, and no access to its last page completes.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let readable = (len - 1).next_multiple_of(page);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = libc::mmap(std::ptr::null_mut(), readable + page, libc::PROT_READ, flags, -1, 0);
        assert_eq!(libc::mprotect(start.add(readable), page, libc::PROT_NONE), 0);
        libc::signal(libc::SIGSEGV, stop as *const () as libc::sighandler_t);
        std::slice::from_raw_parts(start.add(readable + 1 - len).cast(), len)
    }
}

/// Makes this thread's cross-process copies fail, as a container's filter does.
fn deny_copies() {
    deny_calls(&[libc::SYS_process_vm_readv, libc::SYS_process_vm_writev], libc::EPERM);
}

/// In the child: offers memory, takes one turn at the parent's read of it, and stops.
fn help_once(node: &mut Node, memory: &'static [u8]) {
    send_key(node, memory);
    receive(node, PARENT);
    node.poll(false);
    // SAFETY: the call takes no pointers.
    unsafe { libc::raise(libc::SIGSTOP) };
}

/// In the parent: starts a read, and leaves it alone until the child has stopped.
///
/// # Safety
/// `into` outlives the node's loan of it.
unsafe fn await_help(node: &mut Node, child: &Rank, into: &mut [u8]) {
    let key = receive_key(node);
    // SAFETY: the caller's promise.
    unsafe { start_read(node, key, into) }.unwrap();
    node.poll(false);
    send(node, 1, Vec::new());
    child.wait_until_stopped();
}

#[test]
fn both_processes_share_a_copy() {
    let mut copy = vec![0; LONG];
    let (mut rig, child) = start("both_processes_share_a_copy", "1", || (), |node| help_once(node, source()));
    assert_eq!(rig[0].module().describe(CHILD).unwrap(), "single copy");
    // SAFETY: `copy` outlives the rig.
    unsafe { await_help(&mut rig[0], &child, &mut copy) };
    finish_read(&mut rig[0]).unwrap();
    assert!(copy == source() && rig[0].counter("bytes_copied") < LONG as u64);
}

#[test]
fn a_reader_redoes_what_a_denied_owner_claimed() {
    let child = |node: &mut Node| {
        deny_copies();
        help_once(node, source());
    };
    let mut copy = vec![0; LONG];
    let (mut rig, child) = start("a_reader_redoes_what_a_denied_owner_claimed", "1", || (), child);
    // SAFETY: `copy` outlives the rig.
    unsafe { await_help(&mut rig[0], &child, &mut copy) };
    finish_read(&mut rig[0]).unwrap();
    assert!(copy == source() && rig[0].counter("bytes_copied") == LONG as u64);
}

#[test]
fn a_denial_at_the_start_means_two_copies() {
    let child = |node: &mut Node| {
        assert!(!domain(node).serves(PARENT, LONG));
        let path = node.module().describe(PARENT).unwrap();
        send(node, 0, path.into());
    };
    let (mut rig, _child) = start("a_denial_at_the_start_means_two_copies", "1", deny_copies, child);
    assert!(receive(&mut rig[0], CHILD).starts_with(b"two copies (the kernel denies"));
    rig[0].until("we stop offering keys", |node| !domain(node).serves(CHILD, LONG));
}

#[test]
fn a_later_denial_fails_one_read_and_tells_the_owner() {
    let child = |node: &mut Node| {
        deny_copies();
        send(node, 0, Vec::new());
        let packed = receive(node, PARENT);
        let key = domain(node).unpack_key(PARENT, &packed).unwrap();
        // SAFETY: the memory is never freed.
        let result = unsafe { start_read(node, key, vec![0; 100].leak()) };
        send(node, 0, result.unwrap_err().to_string().into());
    };
    let (mut rig, _child) = start("a_later_denial_fails_one_read_and_tells_the_owner", "1", || (), child);
    receive(&mut rig[0], CHILD);
    assert!(domain(&mut rig[0]).serves(CHILD, LONG));
    let (_, packed) = share(&mut rig[0], &[1; 100]);
    send(&mut rig[0], 1, packed);
    assert!(receive(&mut rig[0], CHILD).starts_with(b"cannot copy"));
    rig[0].until("we stop offering keys", |node| !domain(node).serves(CHILD, LONG));
}

#[test]
fn a_claim_lasts_until_its_claimant_is_dead() {
    for disconnect in [false, true] {
        let (child, mut copy) = (|node: &mut Node| help_once(node, source()), vec![0; LONG]);
        let (mut rig, child) = start("a_claim_lasts_until_its_claimant_is_dead", "1", trap_copies, child);
        // SAFETY: `copy` outlives the rig.
        unsafe { await_help(&mut rig[0], &child, &mut copy) };
        if disconnect {
            rig[0].disconnect(1);
        }
        while rig[0].poll(true).moved {}
        assert_eq!(rig[0].sink.outstanding(), 1);
        drop(child);
        assert!(finish_read(&mut rig[0]).is_err());
        assert_eq!(rig[0].sink.failures.len(), usize::from(!disconnect));
    }
}

#[test]
fn a_sender_stopped_or_killed_in_mid_write_blocks_nobody() {
    for rings in ["0", "1"] {
        let child = |node: &mut Node| {
            send(node, 0, Vec::new());
            receive(node, PARENT);
            send(node, 0, b"whole".into());
            node.module().send(PARENT, &[0; 16], with_trap(9000), false);
        };
        let (mut rig, child) =
            start("a_sender_stopped_or_killed_in_mid_write_blocks_nobody", rings, || (), child);
        receive(&mut rig[0], CHILD);
        rig.link(2, 0);
        send(&mut rig[0], 1, Vec::new());
        child.wait_until_stopped();
        let frame = Frame::numbered(1, 300);
        assert_eq!(rig[2].send(0, &frame, false), Sent::Gone);
        rig.expect(2, 0, &[frame]);
        drop(child);
        rig.until("the link fails", |rig| !rig[0].sink.is_up(CHILD));
        rig.expect(1, 0, &[Frame { header: [0; 16], payload: b"whole".into() }]);
        // The room that it had reserved comes back.
        for frame in (0..100).map(|number| Frame::numbered(number, 16 << 10)) {
            rig.send(2, 0, &frame, false);
            rig.expect(2, 0, &[frame]);
        }
    }
}

/// The parent, with a placement that the child has stopped in the middle of.
fn start_landing(test: &str) -> (Rig, Rank) {
    let child = |node: &mut Node| _ = node.module().send(PARENT, &[0; 16], with_trap(16 << 10), false);
    let (mut rig, child) = start(test, "1", || (), child);
    child.wait_until_stopped();
    rig[0].sink.placing = true;
    rig[0].until("the frame is placed", |node| node.sink.outstanding() == 1);
    (rig, child)
}

#[test]
fn a_landing_ends_with_its_sender() {
    let (mut rig, child) = start_landing("a_landing_ends_with_its_sender");
    drop(child);
    rig[0].until("the link fails", |node| !node.sink.is_up(CHILD));
    assert_eq!((rig[0].sink.outstanding(), rig[0].sink.frames(CHILD)), (0, &[][..]));
}

#[test]
fn a_landing_ends_in_the_turn_after_a_disconnect() {
    let (mut rig, _child) = start_landing("a_landing_ends_in_the_turn_after_a_disconnect");
    rig[0].disconnect(1);
    rig[0].poll(false);
    assert_eq!((rig[0].sink.outstanding(), rig[0].sink.frames(CHILD)), (0, &[][..]));
}
