//! Keeps bound jobs off each other's CPUs.
//!
//! A rank's seat on a CPU is an abstract socket name, which any user's job can see and which goes with the agent.
//! All first seats are taken before any second one.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, bind, socket};

use crate::placement::{Binding, Machine};

/// The CPUs of one host's ranks.
#[derive(Default)]
pub struct Seats {
    /// Empty if ranks are not bound.
    pub masks: Vec<Vec<usize>>,
    /// The CPUs on which another job was first.
    pub shared: BTreeSet<u32>,
    _names: Vec<OwnedFd>,
}

impl Seats {
    /// `before` counts the ranks of agents in other network namespaces of this kernel, whose names we do not see.
    pub fn take(binding: &Binding, machine: &Machine, before: usize, ranks: usize) -> Result<Self, String> {
        let (mut names, mut shared, mut strangers) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let masks = binding.masks(machine, before, ranks, &mut |cpu, seat| match reserve(cpu, seat) {
            Ok(name) => {
                names.push(name);
                shared.extend(strangers.contains(&cpu).then_some(cpu as u32));
                Ok(true)
            }
            Err(Errno::EADDRINUSE) => {
                strangers.insert(cpu);
                Ok(false)
            }
            Err(errno) => Err(format!("CPU {cpu} cannot be reserved: {errno}")),
        })?;
        Ok(Self { masks, shared, _names: names })
    }
}

/// The socket does not listen, so nothing can connect to it.
fn reserve(cpu: usize, seat: usize) -> nix::Result<OwnedFd> {
    let name = socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    bind(name.as_raw_fd(), &UnixAddr::new_abstract(format!("rankwire-cpu.{cpu}.{seat}").as_bytes())?)?;
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placement::binding::Request;

    #[test]
    fn jobs_take_free_cpus_and_share_evenly() {
        // No real job has these, nor does another run of this test.
        let (folder, base) = (tempfile::tempdir().unwrap(), 10_000 + 3 * fastrand::usize(..1 << 24));
        (0..3).for_each(|cpu| std::fs::create_dir(folder.path().join(format!("cpu{}", base + cpu))).unwrap());
        let machine = Machine::copied(folder.path()).unwrap();
        let take = |ranks, width| {
            let binding = Binding::new(Request { cpus_per_rank: Some(width), ..Request::default() }).unwrap();
            Seats::take(&binding, &machine, 0, ranks).unwrap()
        };
        let (first, second) = (take(1, 1), take(1, 2));
        assert_eq!((&second.masks, second.shared.len()), (&vec![vec![base + 1, base + 2]], 0));
        drop(first);
        let third = take(3, 1);
        assert_eq!(third.masks, [[base], [base], [base + 1]]);
        assert_eq!(third.shared, [base as u32 + 1].into());
    }
}
