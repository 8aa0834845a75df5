//! Makes a program that was built against another MPI of the standard ABI load our library.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const NAME: &str = "libmpi_abi.so.1";

/// The C library beside the command, as in a build folder, or in `../lib`, as in an installed copy.
pub fn find(command: &Path) -> Option<PathBuf> {
    let folder = command.parent()?;
    [folder.join(NAME), folder.parent()?.join("lib").join(NAME)].into_iter().find(|library| library.exists())
}

/// Puts the library first in the loader's search.
pub fn offer(library: &Path, environment: &mut BTreeMap<OsString, OsString>) {
    if let Some(folder) = library.parent() {
        prepend(environment, "LD_LIBRARY_PATH", folder);
    }
}

fn prepend(environment: &mut BTreeMap<OsString, OsString>, variable: &str, path: &Path) {
    let mut list = path.as_os_str().to_owned();
    if let Some(rest) = environment.get(std::ffi::OsStr::new(variable)).filter(|rest| !rest.is_empty()) {
        list.extend([":".as_ref(), rest.as_os_str()]);
    }
    environment.insert(variable.into(), list);
}
