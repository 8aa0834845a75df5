//! Many processes that all dial each other at once, and sleep whenever they cannot go on.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use rankwire_ptl::conformance::{Frame, Recorder};
use rankwire_ptl::{Arm, Component, Directory, Error, Identity, Peer, PeerId, Secret, Sent, Site, Values};
use rankwire_ptl_shm::Shm;

const RANK: &str = "SHM_TEST_RANK";

#[derive(Default)]
struct Peers(OnceLock<Vec<Arc<Peer>>>);

impl Directory for Peers {
    fn peer(&self, id: PeerId) -> Result<Arc<Peer>, Error> {
        Ok(self.0.wait()[id.index()].clone())
    }

    fn identify(&self, identity: Identity) -> Option<Arc<Peer>> {
        self.0.wait().get(identity.rank as usize).cloned()
    }
}

fn frame(from: u32, to: u32, round: usize) -> Frame {
    Frame::numbered((from as usize) << 20 | (to as usize) << 8 | round, [8, 3000, 100][round % 3])
}

/// Talks to the parent in lines: its address out, all addresses in, "done" out, end of file in.
fn run_rank(rank: u32, size: u32, rounds: usize) {
    let peers = Arc::new(Peers::default());
    let mut site = Site::new(peers.clone(), size);
    site.crowded = true;
    let mut module = Shm.open(&Values::new("shm", Shm.parameters()), &site).unwrap().remove(0);
    eprintln!("{}", u64::from_le_bytes(module.address().try_into().unwrap()));
    let mut input = std::io::stdin().lines();
    let addresses = input.next().unwrap().unwrap();
    let identity = |rank| Identity { job: 1, rank };
    let describe = |(other, address): (u32, &str)| {
        let mut peer = Peer::new(PeerId(other), identity(other), identity(rank), Secret([3; 32]));
        peer.addresses.push(("shm".into(), address.parse::<u64>().unwrap().to_le_bytes().into()));
        Arc::new(peer)
    };
    let peers = peers.0.get_or_init(|| (0..).zip(addresses.split(' ')).map(describe).collect());
    let others = || (0..size).filter(move |&other| other != rank);
    others().for_each(|other| module.connect(&peers[other as usize]));

    let (mut sink, deadline) = (Recorder::default(), Instant::now() + Duration::from_secs(120));
    let (mut sent, mut received) = (vec![0; size as usize], vec![0; size as usize]);
    loop {
        assert!(Instant::now() < deadline, "rank {rank} is stuck: sent {sent:?}, received {received:?}");
        let moved = module.poll(&mut sink, true).moved;
        for other in others() {
            let (sent, received) = (&mut sent[other as usize], &mut received[other as usize]);
            while *sent < rounds && sink.is_up(PeerId(other)) {
                let Frame { header, payload } = frame(rank, other, *sent);
                if module.send(PeerId(other), &header, &payload, false) == Sent::Busy {
                    break;
                }
                *sent += 1;
            }
            for came in sink.take_frames(PeerId(other)) {
                assert!(came == frame(other, rank, *received));
                *received += 1;
            }
        }
        if others().all(|other| sent[other as usize] == rounds && received[other as usize] == rounds) {
            break;
        }
        if !moved {
            if let Arm::Sleep(until) = module.arm() {
                let time = until.unwrap_or(deadline).saturating_duration_since(Instant::now());
                let timeout = nix::poll::PollTimeout::try_from(time + Duration::from_millis(1)).unwrap();
                let _ = poll(&mut [PollFd::new(module.descriptor(), PollFlags::POLLIN)], timeout);
            }
            module.disarm();
        }
    }
    eprintln!("done");
    assert!(input.next().is_none());
}

fn run(test: &str, size: u32, rounds: usize) {
    if let Ok(rank) = std::env::var(RANK) {
        return run_rank(rank.parse().unwrap(), size, rounds);
    }
    let start = |rank: u32| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([&format!("all_to_all::{test}"), "--exact", "--include-ignored", "--nocapture"]);
        command
            .env(RANK, rank.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        (BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap), child)
    };
    let mut ranks: Vec<_> = (0..size).map(start).collect();
    let addresses: Vec<_> = ranks.iter_mut().map(|(lines, _)| lines.next().unwrap()).collect();
    for (_, child) in &mut ranks {
        writeln!(child.stdin.as_ref().unwrap(), "{}", addresses.join(" ")).unwrap();
    }
    for (lines, _) in &mut ranks {
        let report: Vec<_> = lines.take_while(|line| line != "done").collect();
        assert!(report.is_empty(), "{}", report.join("\n"));
    }
    assert!(ranks.iter_mut().all(|(_, child)| child.wait().unwrap().success()));
}

#[test]
fn of_24_ranks() {
    run("of_24_ranks", 24, 60);
}

#[test]
#[ignore = "needs 1 GiB of memory and half a minute"]
fn of_256_ranks() {
    run("of_256_ranks", 256, 3);
}
