//! The system calls on one rank's open file. Each error names the path and the cause.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind::Interrupted};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl, posix_fallocate};
use nix::sys::statfs::{NFS_SUPER_MAGIC, fstatfs};

use crate::error::{Error, Result};
use crate::lock;
use crate::mode::{Direction, Mode};

/// Removes a file.
pub fn delete(path: &Path) -> Result {
    fs::remove_file(path).map_err(|cause| Error::system("delete", path, cause))
}

pub struct Descriptor {
    file: fs::File,
    /// As the program gave it.
    pub path: PathBuf,
    /// What the file system prefers to read and write at a time.
    pub block_size: u64,
    /// An NFS client caches data and sizes, and brings them up to date only at a lock.
    pub always_locks: bool,
    /// Something was changed since the last [`Descriptor::sync`].
    is_dirty: AtomicBool,
    /// The kernel's locks belong to the open file, and so do not keep this process's threads apart.
    locker: Mutex<()>,
}

/// An access that failed. All before `offset` was done, and nothing after it.
pub struct Fault {
    pub offset: u64,
    pub error: Error,
}

/// A lock on a range of the file, against all ranks and threads, until it is dropped.
pub struct Lock<'a> {
    descriptor: &'a Descriptor,
    _threads: MutexGuard<'a, ()>,
}

impl Descriptor {
    /// With `permissions`, this rank is the one that creates the file if the mode says so.
    pub fn open(path: &Path, mode: Mode, permissions: Option<u32>) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.read(mode.read).write(mode.write);
        if let Some(permissions) = permissions.filter(|_| mode.create) {
            options.create(true).create_new(mode.exclusive).mode(permissions);
        }
        let open = || {
            let file = options.open(path)?;
            let metadata = file.metadata()?;
            if metadata.is_dir() {
                return Err(io::Error::from(Errno::EISDIR));
            }
            let always_locks = fstatfs(&file)?.filesystem_type() == NFS_SUPER_MAGIC;
            let (is_dirty, locker) = Default::default();
            Ok(Self {
                file,
                path: path.into(),
                block_size: metadata.blksize(),
                always_locks,
                is_dirty,
                locker,
            })
        };
        open().map_err(|cause| Error::system("open", path, cause))
    }

    /// Fills as much of `bytes` as the file has, and says how much that is.
    pub fn read(&self, bytes: &mut [u8], offset: u64) -> std::result::Result<usize, Fault> {
        let mut done = 0;
        while done < bytes.len() {
            match self.file.read_at(&mut bytes[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(cause) if cause.kind() == Interrupted => {}
                Err(cause) => return Err(self.fault("read", offset + done as u64, cause)),
            }
        }
        Ok(done)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> std::result::Result<(), Fault> {
        self.is_dirty.store(true, Relaxed);
        let mut done = 0;
        while done < bytes.len() {
            match self.file.write_at(&bytes[done..], offset + done as u64) {
                Ok(0) => {
                    return Err(self.fault("write", offset + done as u64, io::ErrorKind::WriteZero.into()));
                }
                Ok(len) => done += len,
                Err(cause) if cause.kind() == Interrupted => {}
                Err(cause) => return Err(self.fault("write", offset + done as u64, cause)),
            }
        }
        Ok(())
    }

    #[cold]
    fn fault(&self, verb: &str, offset: u64, cause: io::Error) -> Fault {
        Fault { offset, error: Error::system(format_args!("{verb} at byte {offset} of"), &self.path, cause) }
    }

    /// Waits for a lock on `offsets`, which are not empty. Readers share it.
    pub fn lock(&self, offsets: Range<u64>, direction: Direction) -> Result<Lock<'_>> {
        let threads = lock(&self.locker);
        let kind = if direction == Direction::Read { libc::F_RDLCK } else { libc::F_WRLCK };
        self.set_lock(kind, offsets.start, offsets.end - offsets.start)
            .map_err(|cause| Error::system("lock a range of", &self.path, cause))?;
        Ok(Lock { descriptor: self, _threads: threads })
    }

    /// A lock, if the file system needs one for the ranks to see each other's data.
    pub fn lock_if_cached(&self, offsets: Range<u64>, direction: Direction) -> Result<Option<Lock<'_>>> {
        (self.always_locks && !offsets.is_empty()).then(|| self.lock(offsets, direction)).transpose()
    }

    /// A `len` of zero reaches to any end.
    fn set_lock(&self, kind: i32, start: u64, len: u64) -> nix::Result<()> {
        let (l_type, l_whence) = (kind as i16, libc::SEEK_SET as i16);
        let range = libc::flock { l_type, l_whence, l_start: start as i64, l_len: len as i64, l_pid: 0 };
        uninterrupted(|| fcntl(&self.file, FcntlArg::F_OFD_SETLKW(&range)).map(drop))
    }

    /// The file's size. `direction` is one that it was opened for.
    pub fn len(&self, direction: Direction) -> Result<u64> {
        let _lock = self.lock_if_cached(0..1, direction)?;
        let metadata =
            self.file.metadata().map_err(|cause| Error::system("find the size of", &self.path, cause));
        Ok(metadata?.len())
    }

    pub fn set_len(&self, len: u64) -> Result {
        self.is_dirty.store(true, Relaxed);
        let failed = |cause| Error::system(format_args!("give a size of {len} bytes to"), &self.path, cause);
        self.file.set_len(len).map_err(failed)
    }

    /// Takes room on the disk for the first `len` bytes.
    pub fn allocate(&self, len: u64) -> Result {
        if len == 0 {
            return Ok(());
        }
        self.is_dirty.store(true, Relaxed);
        uninterrupted(|| posix_fallocate(&self.file, 0, len as i64))
            .map_err(|cause| Error::system(format_args!("allocate {len} bytes for"), &self.path, cause))
    }

    /// Waits until what this rank has changed is on the disk.
    pub fn sync(&self) -> Result {
        if !self.is_dirty.swap(false, Relaxed) {
            return Ok(());
        }
        match self.file.sync_all() {
            // A device such as /dev/null has no disk behind it.
            Err(cause) if cause.raw_os_error() != Some(libc::EINVAL) => {
                self.is_dirty.store(true, Relaxed);
                Err(Error::system("sync", &self.path, cause))
            }
            _ => Ok(()),
        }
    }

    /// Reports what closing the file would. A network file system writes its cache back at each close of a
    /// descriptor, and this closes a duplicate, as other threads may still hold the original.
    pub fn close(&self) -> Result {
        let close = || match nix::unistd::close(OwnedFd::from(self.file.try_clone()?)) {
            Ok(()) | Err(Errno::EINTR) => Ok(()),
            Err(cause) => Err(io::Error::from(cause)),
        };
        close().map_err(|cause| Error::system("close", &self.path, cause))
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        // The process holds one lock at a time. What an unlock fails to write back fails the next sync or close too.
        let _ = self.descriptor.set_lock(libc::F_UNLCK, 0, 0);
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}

fn uninterrupted(call: impl Fn() -> nix::Result<()>) -> nix::Result<()> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            ended => return ended,
        }
    }
}
