//! The launcher that a lone process starts when it first spawns.
//!
//! It takes that process for rank 0 of its job, shares its output, and has the control channel as its standard input.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::control::Control;
use crate::environment::Socket;
use crate::error::Error;

/// A running `rankwire run --adopt`.
#[derive(Debug)]
pub(crate) struct Escort(Child);

impl Escort {
    /// Starts the launcher of the job with this `id`.
    pub(crate) fn start(id: u64) -> Result<(Self, Control), Error> {
        let command = installed_command().unwrap_or_else(|| "rankwire".into());
        Self::run(&command, id).map_err(|cause| Error::NoLauncher(command, cause))
    }

    fn run(command: &Path, id: u64) -> io::Result<(Self, Control)> {
        let (ours, theirs) = UnixStream::pair()?;
        let child = Command::new(command)
            .args(["run", "--adopt", &id.to_string(), "--"])
            .args(std::env::args_os())
            .stdin(OwnedFd::from(theirs))
            .spawn()?;
        Ok((Self(child), Control::new(Socket::keep(ours))))
    }

    /// Waits until every spawned process has ended, and gives the job's exit code if that says failure.
    pub(crate) fn wait(mut self) -> Option<i32> {
        // A program that reaps all of its children has taken the status.
        self.0.wait().ok().filter(|status| !status.success()).map(|status| status.code().unwrap_or(1))
    }
}

/// The command beside the file that holds this code, as in a build folder, or in `../bin`, as in an installed copy.
fn installed_command() -> Option<PathBuf> {
    // SAFETY: all zeros are a valid `Dl_info`, which the call fills, with a name that lasts while this code is loaded.
    let file = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(installed_command as *const libc::c_void, &mut info);
        CStr::from_ptr(info.dli_fname.as_ref()?)
    };
    let file = Path::new(OsStr::from_bytes(file.to_bytes())).canonicalize().ok()?;
    ["rankwire", "../bin/rankwire"]
        .map(|name| file.with_file_name(name))
        .into_iter()
        .find(|path| path.is_file())
}
