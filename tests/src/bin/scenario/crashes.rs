//! The last rank crashes, while the others wait for it.

use std::hint::black_box;

use rankwire::{Result, World};

pub fn play(world: &World, name: &str) -> Option<Result<()>> {
    let crash: fn() = match name {
        "fault" => fault,
        "fault-thread" => || _ = std::thread::spawn(fault).join(),
        "overflow" => || _ = descend(0),
        "overflow-thread" => || _ = std::thread::spawn(|| descend(0)).join(),
        _ => return None,
    };
    // SAFETY: the pointer is to a live structure.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
    Some(meet(world, crash))
}

fn meet(world: &World, crash: fn()) -> Result<()> {
    let last = world.size() - 1;
    if world.rank() < last {
        world.send(last, 0, &0_u8)?;
        return world.recv(last, 0, &mut 0_u8).map(drop);
    }
    (0..last).try_for_each(|peer| world.recv(peer, 0, &mut 0_u8).map(drop))?;
    crash();
    Ok(())
}

#[inline(never)]
fn fault() {
    // SAFETY: nothing is mapped in the first page, so the write changes no memory, and ends the process.
    unsafe { black_box(std::ptr::dangling_mut::<u8>()).write_volatile(1) };
}

fn descend(depth: u64) -> u64 {
    if black_box(true) { black_box(descend(depth + 1)) + depth } else { 0 }
}
