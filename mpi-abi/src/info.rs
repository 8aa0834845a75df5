//! Info objects. They work before `MPI_Init` and after `MPI_Finalize` too.

use std::os::unix::ffi::OsStringExt;
use std::sync::{Mutex, MutexGuard, Once};

use crate::abi::*;
use crate::lock;

/// Keys and values, in the order in which the keys were first set.
pub type Entries = Vec<(Vec<u8>, Vec<u8>)>;

static INFOS: Table<Mutex<Entries>, { MPI_INFO_NULL.0 }> = Table::new();

pub fn create(entries: Entries, info: Pointer<MPI_Info>) -> Result {
    info.check()?.set(INFOS.insert(Mutex::new(entries))?)
}

unsafe fn entries(info: MPI_Info) -> Result<MutexGuard<'static, Entries>> {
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

fn environment() -> Entries {
    let mut arguments = std::env::args_os().map(OsStringExt::into_vec);
    let known = [
        ("command", arguments.next()),
        ("argv", Some(arguments.collect::<Vec<_>>().join(&b' '))),
        ("maxprocs", std::env::var_os("PMI_SIZE").map(OsStringExt::into_vec)),
        ("host", Some(crate::inquiry::host_name())),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", std::env::current_dir().ok().map(|path| path.into_os_string().into_vec())),
    ];
    let fits = |value: &Vec<u8>| (1..MPI_MAX_INFO_VAL as usize).contains(&value.len());
    known.into_iter().filter_map(|(key, value)| Some((key.into(), value.filter(fits)?))).collect()
}

unsafe fn checked_key<'a>(key: Pointer<c_char>) -> Result<&'a [u8]> {
    let key = key.text()?;
    if !(1..MPI_MAX_INFO_KEY as usize).contains(&key.len()) {
        bail!(MPI_ERR_INFO_KEY, "key has {} bytes, but must have 1 to {}", key.len(), MPI_MAX_INFO_KEY - 1);
    }
    Ok(key)
}

/// Looks `key` up, and tells `flag` whether it is there.
unsafe fn find(info: MPI_Info, key: Pointer<c_char>, flag: Pointer<c_int>) -> Result<Option<Vec<u8>>> {
    let (entries, key) = (entries(info)?, checked_key(key)?);
    let value = entries.iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone());
    flag.set(value.is_some().into())?;
    Ok(value)
}

pub fn info_create(info: Pointer<MPI_Info>) -> Result {
    create(Entries::new(), info)
}

pub fn info_create_env(_argc: c_int, _argv: Pointer<*mut c_char>, info: Pointer<MPI_Info>) -> Result {
    create(environment(), info)
}

pub unsafe fn info_dup(info: MPI_Info, new: Pointer<MPI_Info>) -> Result {
    create(entries(info)?.clone(), new)
}

pub unsafe fn info_free(info: Pointer<MPI_Info>) -> Result {
    if info.get()? == MPI_INFO_ENV {
        bail!(MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
    }
    INFOS.remove(info.get()?)?;
    info.set(MPI_INFO_NULL)
}

pub unsafe fn info_set(info: MPI_Info, key: Pointer<c_char>, value: Pointer<c_char>) -> Result {
    let (mut entries, key, value) = (entries(info)?, checked_key(key)?, value.text()?);
    if value.len() > MPI_MAX_INFO_VAL as usize {
        bail!(MPI_ERR_INFO_VALUE, "value has {} bytes, more than {MPI_MAX_INFO_VAL}", value.len());
    }
    match entries.iter_mut().find(|entry| entry.0 == key) {
        Some(entry) => entry.1 = value.to_vec(),
        None => entries.push((key.to_vec(), value.to_vec())),
    }
    Ok(())
}

pub unsafe fn info_delete(info: MPI_Info, key: Pointer<c_char>) -> Result {
    let (mut entries, key) = (entries(info)?, checked_key(key)?);
    let Some(index) = entries.iter().position(|entry| entry.0 == key) else {
        bail!(MPI_ERR_INFO_NOKEY, "key \"{}\" is not set", key.escape_ascii());
    };
    entries.remove(index);
    Ok(())
}

pub unsafe fn info_get(
    info: MPI_Info,
    key: Pointer<c_char>,
    len: c_int,
    value: Pointer<c_char>,
    flag: Pointer<c_int>,
) -> Result {
    Number::new(len, "valuelen").size()?;
    if let Some(found) = find(info, key, flag)? {
        value.set_text(&found, len.saturating_add(1))?;
    }
    Ok(())
}

pub unsafe fn info_get_string(
    info: MPI_Info,
    key: Pointer<c_char>,
    capacity: Pointer<c_int>,
    value: Pointer<c_char>,
    flag: Pointer<c_int>,
) -> Result {
    let room = capacity.number()?.size()?;
    let Some(found) = find(info, key, flag)? else { return Ok(()) };
    if room > 0 {
        value.set_text(&found, room as c_int)?;
    }
    capacity.set_exactly(found.len() + 1)
}

pub unsafe fn info_get_valuelen(
    info: MPI_Info,
    key: Pointer<c_char>,
    len: Pointer<c_int>,
    flag: Pointer<c_int>,
) -> Result {
    find(info, key, flag)?.map_or(Ok(()), |found| len.set_exactly(found.len()))
}

pub unsafe fn info_get_nkeys(info: MPI_Info, count: Pointer<c_int>) -> Result {
    count.set_exactly(entries(info)?.len())
}

pub unsafe fn info_get_nthkey(info: MPI_Info, n: c_int, key: Pointer<c_char>) -> Result {
    let entries = entries(info)?;
    let Some(entry) = entries.get(n as usize) else {
        bail!(MPI_ERR_ARG, "n is {n}, but the info has {} keys", entries.len());
    };
    key.set_text(&entry.0, MPI_MAX_INFO_KEY).map(drop)
}
