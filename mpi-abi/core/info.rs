//! The calls on info objects. They work before `MPI_Init` and after `MPI_Finalize` too.

use crate::abi::*;
use crate::object::info::{Entries, INFOS, create, entries, environment};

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
