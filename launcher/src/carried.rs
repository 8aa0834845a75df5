//! The libraries and headers inside a command from `cargo install`. The build script puts them there.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rankwire_swap::STANDARD;

/// Each file's path in a build folder, and its bytes.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));

pub fn exist() -> bool {
    !FILES.is_empty()
}

/// Gives a folder like a build's, which is written at the first call. Programs are linked to it, so it is no cache.
pub fn unpack(command: &Path) -> Result<PathBuf, String> {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|data| data.is_absolute());
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
    let folder = data.ok_or("cannot unpack the C libraries: set HOME or XDG_DATA_HOME")?.join("rankwire");
    let folder = folder.join(concat!(env!("CARGO_PKG_VERSION"), "-", env!("CARRIED_DIGEST")));
    if !folder.exists() {
        // A parallel make, or the agents of hosts that share a home, may all be here. One rename wins.
        let draft = folder.with_file_name(format!(".draft-{:x}", fastrand::u64(..)));
        let written = write(&draft, command).and_then(|()| fs::rename(&draft, &folder));
        let _ = fs::remove_dir_all(draft);
        if let Some(error) = written.err().filter(|_| !folder.exists()) {
            let folder = folder.display();
            return Err(format!("cannot unpack the C libraries in {folder}: {error}; set XDG_DATA_HOME"));
        }
    }
    Ok(folder)
}

fn write(folder: &Path, command: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join("include"))?;
    FILES.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?;
    symlink(STANDARD, folder.join("libmpi_abi.so"))?;
    symlink(command, folder.join("rankwire"))
}
