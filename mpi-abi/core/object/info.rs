//! Info objects.

use std::os::unix::ffi::OsStringExt;
use std::sync::{Mutex, MutexGuard, Once};

use crate::abi::*;
use crate::library::host_name;
use crate::lock;

/// Keys and values, in the order in which the keys were first set.
pub type Entries = Vec<(Vec<u8>, Vec<u8>)>;

pub static INFOS: Table<Mutex<Entries>, MPI_Info> = Table::new();

pub fn create(entries: Entries, info: Pointer<MPI_Info>) -> Result {
    info.check()?.set(INFOS.insert(Mutex::new(entries))?)
}

pub unsafe fn entries(info: MPI_Info) -> Result<MutexGuard<'static, Entries>> {
    static ENVIRONMENT: Once = Once::new();
    if info == MPI_INFO_ENV {
        ENVIRONMENT.call_once(|| INFOS.insert_at(info, Mutex::new(environment())));
    }
    Ok(lock(INFOS.get(info)?))
}

/// The contents of an argument that may be `MPI_INFO_NULL`.
pub unsafe fn hints(info: MPI_Info) -> Result<Entries> {
    Ok(if info == MPI_INFO_NULL { Entries::new() } else { entries(info)?.clone() })
}

/// The value of one key in such an argument, as text.
pub unsafe fn hint(info: MPI_Info, key: &str) -> Result<Option<String>> {
    let Some((_, value)) = hints(info)?.into_iter().find(|(name, _)| name == key.as_bytes()) else {
        return Ok(None);
    };
    let not_text = |_| Error::new(MPI_ERR_INFO_VALUE, format_args!("the value of {key} is not UTF-8"));
    String::from_utf8(value).map(Some).map_err(not_text)
}

pub fn environment() -> Entries {
    let mut arguments = std::env::args_os().map(OsStringExt::into_vec);
    let known = [
        ("command", arguments.next()),
        ("argv", Some(arguments.collect::<Vec<_>>().join(&b' '))),
        ("maxprocs", std::env::var_os("PMI_SIZE").map(OsStringExt::into_vec)),
        ("mpi_memory_alloc_kinds", Some("mpi,system".into())),
        ("host", Some(host_name())),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", std::env::current_dir().ok().map(|path| path.into_os_string().into_vec())),
    ];
    let fits = |value: &Vec<u8>| (1..MPI_MAX_INFO_VAL as usize).contains(&value.len());
    known.into_iter().filter_map(|(key, value)| Some((key.into(), value.filter(fits)?))).collect()
}
