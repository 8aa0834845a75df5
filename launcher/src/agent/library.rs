//! Makes a program that was built against another MPI of the standard ABI load our library.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use elf::abi::{DT_NEEDED, DT_RPATH, SHT_DYNAMIC};
use elf::{ElfStream, endian::AnyEndian};

const NAME: &str = "libmpi_abi.so.1";

/// The C library beside the command, as in a build folder, or in `../lib`, as in an installed copy.
pub fn find(command: &Path) -> Option<PathBuf> {
    let folder = command.parent()?;
    [folder.join(NAME), folder.parent()?.join("lib").join(NAME)].into_iter().find(|library| library.exists())
}

/// Puts the library first in the loader's search. `files` are the program and what a wrapper may run.
///
/// An old-style `DT_RPATH` outranks `LD_LIBRARY_PATH`, and only preloading outranks that. Preloading is
/// kept for this case, because it also puts the library before a profiler's.
pub fn offer(
    library: &Path,
    mut files: impl Iterator<Item = PathBuf>,
    environment: &mut BTreeMap<OsString, OsString>,
) {
    let Some(folder) = library.parent() else { return };
    prepend(environment, "LD_LIBRARY_PATH", folder.as_os_str());
    if files
        .any(|file| pinned_library(&file).is_some_and(|pinned| library.canonicalize().ok() != Some(pinned)))
    {
        // LD_PRELOAD cannot hold a space. The folder stays open as long as the agent lives.
        match File::open(folder) {
            Ok(folder) if library.as_os_str().as_bytes().contains(&b' ') => {
                let fd = std::os::fd::IntoRawFd::into_raw_fd(folder);
                prepend(
                    environment,
                    "LD_PRELOAD",
                    format!("/proc/{}/fd/{fd}/{NAME}", std::process::id()).as_ref(),
                );
            }
            _ => prepend(environment, "LD_PRELOAD", library.as_os_str()),
        }
    }
}

/// The library that an executable's `DT_RPATH` would load.
fn pinned_library(file: &Path) -> Option<PathBuf> {
    let file = file.canonicalize().ok().filter(|file| file.is_file())?;
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(&file).ok()?).ok()?;
    let entries: Vec<_> =
        elf.dynamic().ok()??.iter().map(|entry| (entry.d_tag, entry.d_val() as usize)).collect();
    let dynamic = elf.section_headers().iter().find(|section| section.sh_type == SHT_DYNAMIC)?;
    let names = *elf.section_headers().get(dynamic.sh_link as usize)?;
    let names = elf.section_data_as_strtab(&names).ok()?;
    let values =
        |tag| entries.iter().filter(move |entry| entry.0 == tag).filter_map(|entry| names.get(entry.1).ok());
    values(DT_NEEDED).find(|&name| name == NAME)?;
    let origin = file.parent()?.to_string_lossy();
    let folders = values(DT_RPATH).next()?.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
    folders.split(':').find_map(|folder| Path::new(folder).join(NAME).canonicalize().ok())
}

fn prepend(environment: &mut BTreeMap<OsString, OsString>, variable: &str, entry: &OsStr) {
    let mut list = entry.to_owned();
    if let Some(rest) = environment.get(OsStr::new(variable)).filter(|rest| !rest.is_empty()) {
        list.extend([":".as_ref(), rest.as_os_str()]);
    }
    environment.insert(variable.into(), list);
}
