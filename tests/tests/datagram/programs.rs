//! The programs that both transports run. Each checks its own results.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rankwire::{Result, World};
use rankwire_tests::wait_until;

/// Names a folder through which ranks signal each other without calling the library.
pub const FOLDER: &str = "TEST_FOLDER";

/// Runs programs one after the other, and prints how long each took.
pub fn run_all(programs: &[(&str, Program)]) {
    let world = rankwire::init().unwrap();
    for (name, program) in programs {
        let start = Instant::now();
        program(&world).unwrap_or_else(|error| panic!("{name}: {error}"));
        if world.rank() == 0 {
            println!("{name} passed in {:.1?}", start.elapsed());
        }
    }
    world.finalize().unwrap();
}

pub type Program = fn(&World) -> Result<()>;

/// Memory comes first, because a process's peak never falls.
pub const ALL: &[(&str, Program)] = &[
    ("bounded_memory", bounded_memory),
    ("every_size", every_size),
    ("overlap", overlap),
    ("idle_sleep", idle_sleep),
    ("last_first", last_first),
];

/// The options that `ALL` needs.
pub const OPTIONS: &str = "--set pml.budget=1MiB";

fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// Each rank sends each other one the lengths around a datagram, an eager message and a window.
pub fn every_size(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for len in [0, 1, 1415, 1416, 4051, 4052, 65_536, 65_537, 1_500_001] {
        for step in 1..size {
            let (to, from) = ((rank + step) % size, (rank + size - step) % size);
            let send = world.isend(to, 1, pattern(len + rank, len))?;
            assert!(world.recv_vec::<u8>(from, 1)?.0 == pattern(len + from, len), "{len} bytes changed");
            send.wait()?;
        }
    }
    Ok(())
}

/// Rank 1 takes the last of 100,000 messages of 1 KiB first.
fn last_first(world: &World) -> Result<()> {
    const LAST: u32 = 99_999;
    let tag = |number| if number == LAST { 3 } else { 2 };
    if world.rank() == 0 {
        let sends = (0..=LAST).map(|number| world.isend(1, tag(number), vec![number; 256]));
        rankwire::wait_all(sends.collect::<Result<Vec<_>>>()?)?;
        world.recv_vec::<u8>(1, 4)?;
    } else if world.rank() == 1 {
        let mut message = [0u32; 256];
        for number in std::iter::once(LAST).chain(0..LAST) {
            world.recv(0, tag(number), &mut message[..])?;
            assert_eq!(message, [number; 256]);
        }
        world.send(0, 4, &[0u8][..])?;
    }
    Ok(())
}

/// A long message arrives while its sender stays out of the library, and then its receiver.
fn overlap(world: &World) -> Result<()> {
    const LEN: usize = 4 << 20;
    let folder = PathBuf::from(std::env::var_os(FOLDER).unwrap());
    for absent in (0..2).filter(|_| world.rank() < 2) {
        let done = folder.join(format!("overlap-{absent}"));
        let request = match world.rank() {
            0 => world.isend(1, 5, pattern(absent, LEN))?,
            _ => world.irecv(0, 5, vec![0u8; LEN])?,
        };
        if world.rank() == absent {
            wait_until("the other rank is done", || done.exists());
        }
        assert!(request.wait()?.0 == pattern(absent, LEN));
        std::fs::write(done, "").unwrap();
    }
    Ok(())
}

/// A rank that waits for a message comes to use next to no processor time, however slow the machine.
fn idle_sleep(world: &World) -> Result<()> {
    const SPAN: Duration = Duration::from_secs(1);
    let rested = PathBuf::from(std::env::var_os(FOLDER).unwrap()).join("rested");
    if world.rank() == 0 {
        std::thread::spawn(move || {
            wait_until("the waiting rank rests", || {
                let before = processor_time();
                sleep(SPAN);
                processor_time() - before < SPAN / 50
            });
            std::fs::write(rested, "").unwrap();
        });
        world.recv_vec::<u8>(1, 6)?;
    } else if world.rank() == 1 {
        wait_until("the other rank has rested", || rested.exists());
        world.send(0, 6, &[0u8][..])?;
    }
    Ok(())
}

/// Neither end piles up the 48 MiB that rank 0 sends before rank 1 is ready for them.
fn bounded_memory(world: &World) -> Result<()> {
    let (before, mut message) = (usage().ru_maxrss, [7u8; 16 << 10]);
    if world.rank() == 1 {
        sleep(Duration::from_secs(1));
    }
    for _ in 0..3 << 10 {
        if world.rank() == 0 {
            world.send(1, 7, &message[..])?;
        } else if world.rank() == 1 {
            world.recv(0, 7, &mut message[..])?;
        }
    }
    let grown = usage().ru_maxrss - before;
    assert!(grown < 16 << 10, "the rank grew by {grown} KiB");
    Ok(())
}

fn processor_time() -> Duration {
    let usage = usage();
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}

fn usage() -> libc::rusage {
    // SAFETY: the structure is plain numbers, and the call only fills it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    }
}
