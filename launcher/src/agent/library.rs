//! Makes a program that was built for another MPI load our library. `rankwire_swap` says how.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use elf::abi::{DT_NEEDED, DT_RPATH, SHT_DYNAMIC};
use elf::{ElfStream, endian::AnyEndian};
use nix::sys::memfd::{MFdFlags, memfd_create};
use rankwire_swap::{AUDITOR, Abi, REFUSAL};

use crate::failure::Failure;
use crate::installation::Installation;

type Environment = BTreeMap<OsString, OsString>;

/// glibc ignores an auditor with a longer path.
const LONGEST_PATH: usize = 254;

/// When Valgrind asks glibc to free all that it holds, it also frees records of the auditor that are not from `malloc`.
const SUPPRESSION: &str = "{\nrankwire-auditor\nMemcheck:Free\nfun:free\n...\nfun:_vgnU_freeres\n}\n";

/// Sets the variables with which `program`, and all that it starts, load our libraries.
pub fn offer(program: &Path, environment: &mut Environment) -> Result<(), Failure> {
    let linkage = Linkage::read(program).unwrap_or_default();
    // The auditor would stop it too, but with a line from each rank.
    if linkage.abis.contains(&Abi::OpenMpi) {
        return Err(Failure::with_code(126, format!("{}{REFUSAL}", program.display())));
    }
    let Ok(Installation { lib, .. }) = Installation::find() else { return Ok(()) };
    let auditor = lib.join(AUDITOR);
    // Only a DT_RPATH outranks LD_LIBRARY_PATH, so most programs of our own ABI are spared the auditor.
    let is_plain =
        linkage.abis == [Abi::Standard] && linkage.rpath.is_none_or(|rpath| Path::new(&rpath) == lib);
    if is_plain || !auditor.exists() || auditor.as_os_str().len() > LONGEST_PATH {
        prepend(environment, "LD_LIBRARY_PATH", lib.as_os_str(), ":");
    } else {
        prepend(environment, "LD_AUDIT", auditor.as_os_str(), ":");
        let option =
            valgrind_option().map_err(|error| Failure::new(format!("cannot make a memfd: {error}")))?;
        prepend(environment, "VALGRIND_OPTS", option.as_ref(), " ");
    }
    Ok(())
}

/// Undoes the offer of an outer job, or of the user's shell.
pub fn withdraw(environment: &mut Environment) {
    if let Some(list) = environment.get_mut(OsStr::new("LD_AUDIT")) {
        let others = std::env::split_paths(list).filter(|auditor| !auditor.ends_with(AUDITOR));
        *list = std::env::join_paths(others).unwrap_or_default();
    }
}

/// Names a file that holds [`SUPPRESSION`] as long as the agent lives. A path of the installation might hold a space.
fn valgrind_option() -> io::Result<String> {
    let mut file = File::from(memfd_create("rankwire.supp", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(SUPPRESSION.as_bytes())?;
    Ok(format!("--suppressions=/proc/{}/fd/{}", std::process::id(), file.into_raw_fd()))
}

/// Puts `entry` first in a list. In a job inside a job, it is there already.
fn prepend(environment: &mut Environment, variable: &str, entry: &OsStr, separator: &str) {
    let list = environment.entry(variable.into()).or_default();
    if list.is_empty() {
        *list = entry.into();
    } else if list.as_bytes().split(|byte| separator.as_bytes() == [*byte]).next() != Some(entry.as_bytes()) {
        *list = [entry, separator.as_ref(), list].into_iter().collect();
    }
}

/// What an executable says about its libraries.
#[derive(Default)]
struct Linkage {
    /// Those of the MPI libraries that it names.
    abis: Vec<Abi>,
    rpath: Option<String>,
}

impl Linkage {
    fn read(file: &Path) -> Option<Self> {
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(file).ok()?).ok()?;
        let entries: Vec<_> =
            elf.dynamic().ok()??.iter().map(|entry| (entry.d_tag, entry.d_val() as usize)).collect();
        let dynamic = elf.section_headers().iter().find(|section| section.sh_type == SHT_DYNAMIC)?;
        let names = *elf.section_headers().get(dynamic.sh_link as usize)?;
        let names = elf.section_data_as_strtab(&names).ok()?;
        let values = |tag| {
            entries.iter().filter(move |entry| entry.0 == tag).filter_map(|entry| names.get(entry.1).ok())
        };
        let abis = values(DT_NEEDED).filter_map(|name| Abi::of(name.as_bytes())).collect();
        Some(Self { abis, rpath: values(DT_RPATH).next().map(Into::into) })
    }
}
