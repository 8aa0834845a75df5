//! Copies to and from a peer's private memory.

use std::io;

pub const DENIED: Reach = Reach::None("the kernel denies access to the peer's memory");

/// Lets the job's other ranks reach our memory under Yama, which otherwise admits only ancestors.
pub fn admit_descendants_of(agent: u32) {
    // SAFETY: the call takes no pointers. It fails where there is no Yama, and is not needed there.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(agent), 0, 0, 0) };
}

pub fn is_denial(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    FromPeer,
    ToPeer,
}

/// How we get at a peer's private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Not at all, for this reason.
    None(&'static str),
    /// The peer is in this process.
    Threads,
    Process(libc::pid_t),
}

impl Reach {
    /// Tries the pid that the kernel gave for the peer's socket, on a word whose value we know.
    pub fn probe(pid: Option<libc::pid_t>, address: u64, nonce: u64) -> Self {
        let Some(pid) = pid else { return Self::None("the peer is in another pid namespace") };
        if pid as u32 == std::process::id() {
            return Self::Threads;
        }
        let (reach, mut found) = (Self::Process(pid), !nonce);
        // SAFETY: `found` has room for the word.
        let read = unsafe { reach.copy(Way::FromPeer, (&raw mut found).cast(), address, size_of::<u64>()) };
        if read.is_ok() && found == nonce { reach } else { DENIED }
    }

    /// Copies `len` bytes between `local` and the peer's address `remote`.
    ///
    /// # Safety
    /// `local` is valid for `len` bytes, to be written or read as `way` says. If the peer is in this
    /// process, so is its range.
    pub unsafe fn copy(self, way: Way, local: *mut u8, remote: u64, len: usize) -> io::Result<()> {
        let remote = remote as *mut u8;
        let pid = match self {
            Self::None(reason) => return Err(io::Error::other(reason)),
            Self::Process(pid) => pid,
            Self::Threads => {
                let (from, to) = if way == Way::FromPeer { (remote, local) } else { (local, remote) };
                // SAFETY: the caller vouches for both ranges.
                unsafe { to.copy_from(from, len) };
                return Ok(());
            }
        };
        let mut done = 0;
        while done < len {
            let rest =
                |at: *mut u8| libc::iovec { iov_base: at.wrapping_add(done).cast(), iov_len: len - done };
            let (ours, theirs) = (rest(local), rest(remote));
            // SAFETY: the caller vouches for our range, and the kernel checks the peer's.
            let moved = unsafe {
                match way {
                    Way::FromPeer => libc::process_vm_readv(pid, &raw const ours, 1, &raw const theirs, 1, 0),
                    Way::ToPeer => libc::process_vm_writev(pid, &raw const ours, 1, &raw const theirs, 1, 0),
                }
            };
            match moved {
                ..0 => return Err(io::Error::last_os_error()),
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                _ => done += moved as usize,
            }
        }
        Ok(())
    }
}
