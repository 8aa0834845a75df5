//! Where the headers and libraries that go with this command are.

use std::path::{Path, PathBuf};

use rankwire_swap::STANDARD;

use crate::carried;

pub struct Installation {
    pub include: PathBuf,
    pub lib: PathBuf,
}

impl Installation {
    /// The error says what is missing, and how to get it.
    pub fn find() -> Result<Self, String> {
        let command = std::env::current_exe().map_err(|error| format!("cannot find my own path: {error}"))?;
        let folder = if carried::exist() {
            carried::unpack(&command)?
        } else {
            command.parent().unwrap_or(&command).into()
        };
        Self::near(&folder).ok_or_else(|| {
            format!(
                "mpi.h and {STANDARD} are not installed with {}.\n\
                 To get them, run `cargo build --release` in a clone of rankwire and use target/release/rankwire,\n\
                 or run `mpi-abi/package rankwire.tar.gz` there and unpack that archive anywhere.",
                command.display()
            )
        })
    }

    /// Looks in `folder`, as in a build or after `cargo install`, and then beside it, as in an unpacked archive.
    fn near(folder: &Path) -> Option<Self> {
        let built = Self { include: folder.join("include"), lib: folder.to_owned() };
        let unpacked = folder.parent().map(|top| Self { include: top.join("include"), lib: top.join("lib") });
        let complete =
            |found: &Self| found.include.join("mpi.h").exists() && found.lib.join(STANDARD).exists();
        [built].into_iter().chain(unpacked).find(complete)
    }
}
