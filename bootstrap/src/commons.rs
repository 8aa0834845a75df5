//! A file in memory that the agent gives to all of its ranks. It starts empty, and only the ranks use it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::environment::inherited;

/// The variable that holds the descriptor's number.
pub const FD_VARIABLE: &str = "RANKWIRE_COMMONS_FD";

/// Makes the file. It cannot shrink, so no access to a mapping of it faults.
pub fn create() -> io::Result<OwnedFd> {
    let file = memfd_create(c"rankwire-commons", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL))?;
    Ok(file)
}

/// Takes the file that this process inherited, and keeps it from its children. A wrapper may have closed it, and
/// given the number to something else.
pub(crate) fn claim() -> Option<BorrowedFd<'static>> {
    let fd = inherited(&std::env::var(FD_VARIABLE).ok()?)?;
    let name = std::fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd())).ok()?;
    name.to_str()?.strip_prefix("/memfd:rankwire-commons")?;
    fcntl(fd, FcntlArg::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC)).ok()?;
    Some(fd)
}
