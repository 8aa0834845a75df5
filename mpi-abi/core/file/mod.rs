//! Opening and closing files, and their sizes, hints and consistency.

pub mod access;
pub mod view;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use rankwire_io::{File, Mode};

use crate::abi::*;
use crate::library;
use crate::object::comm::communicating;
use crate::object::file::{FILES, GivenView, OpenFile, get, hints, together, unsigned};
use crate::object::handler::{Handled, Handler, chosen};
use crate::object::representation::Representation;
use crate::object::{group, info};

unsafe fn path<'a>(name: Pointer<c_char>) -> Result<&'a Path> {
    Ok(Path::new(OsStr::from_bytes(name.text()?)))
}

fn mode(amode: c_int) -> Result<Mode> {
    let mut unknown = amode;
    let mut has = |flag: c_int| {
        unknown &= !flag;
        amode & flag != 0
    };
    let (read, write) = match [MPI_MODE_RDONLY, MPI_MODE_WRONLY, MPI_MODE_RDWR].map(&mut has) {
        [true, false, false] => (true, false),
        [false, true, false] => (false, true),
        [false, false, true] => (true, true),
        _ => (false, false),
    };
    let flags =
        [MPI_MODE_CREATE, MPI_MODE_EXCL, MPI_MODE_DELETE_ON_CLOSE, MPI_MODE_APPEND, MPI_MODE_SEQUENTIAL];
    let [create, exclusive, delete_on_close, append, sequential] = flags.map(has);
    if unknown & !MPI_MODE_UNIQUE_OPEN != 0 {
        bail!(MPI_ERR_AMODE, "amode is {amode:#x}, which has bits that are no file modes");
    }
    Ok(Mode { read, write, create, exclusive, delete_on_close, append, sequential })
}

pub unsafe fn file_open(
    comm: MPI_Comm,
    name: Pointer<c_char>,
    amode: c_int,
    info: MPI_Info,
    new: Pointer<MPI_File>,
) -> Result {
    let comm = communicating(comm)?.intra()?;
    let arguments = new.check().and_then(|_| Ok((path(name)?, mode(amode)?, hints(info)?)));
    let file = together(arguments, |arguments| {
        let borrowed = arguments.as_ref().map(|(path, mode, hints)| (*path, *mode, &hints[..]));
        File::open(comm, borrowed.map_err(Clone::clone), call!("MPI_File_open"))
    })?;
    let view = Mutex::new(GivenView::new(MPI_BYTE, MPI_BYTE, Representation::named(b"native")?)?);
    new.set(FILES.insert_with(|handle| {
        let handled = Handled::new(handle, chosen(MPI_FILE_NULL));
        Ok(OpenFile { file, amode, handled, view, split: Mutex::new(None) })
    })?)
}

/// The file is closed even if this fails.
pub unsafe fn file_close(file: Pointer<MPI_File>) -> Result {
    let handle = file.get().map_err(|error| error.on(MPI_FILE_NULL))?;
    let open = get(handle)?;
    let closed = open.file.close(call!("MPI_File_close"));
    FILES.remove(handle)?;
    file.set(MPI_FILE_NULL)?;
    // The handler hears of a failure after the file is gone, and so keeps the file's reference to it.
    let handler = || open.handled.handler().map_or(MPI_ERRORS_RETURN, Handler::into_handle);
    closed.map_err(|error| Error::from(error).on(handle).through(handler()))
}

pub unsafe fn file_delete(name: Pointer<c_char>, info: MPI_Info) -> Result {
    library::worker()?;
    info::hints(info)?;
    Ok(rankwire_io::delete(path(name)?)?)
}

pub unsafe fn file_sync(file: MPI_File) -> Result {
    Ok(get(file)?.file.sync(call!("MPI_File_sync"))?)
}

pub unsafe fn file_set_size(file: MPI_File, size: i64) -> Result {
    let open = get(file)?;
    together(unsigned(size, "size"), |size| open.file.set_size(size, call!("MPI_File_set_size")))
}

pub unsafe fn file_preallocate(file: MPI_File, size: i64) -> Result {
    let open = get(file)?;
    together(unsigned(size, "size"), |size| open.file.preallocate(size, call!("MPI_File_preallocate")))
}

pub unsafe fn file_get_size(file: MPI_File, size: Pointer<i64>) -> Result {
    size.set_exactly(get(file)?.file.size()?)
}

pub unsafe fn file_get_amode(file: MPI_File, amode: Pointer<c_int>) -> Result {
    amode.set(get(file)?.amode)
}

pub unsafe fn file_get_group(file: MPI_File, new: Pointer<MPI_Group>) -> Result {
    group::create(get(file)?.file.comm().group(), new)
}

pub unsafe fn file_set_atomicity(file: MPI_File, flag: c_int) -> Result {
    Ok(get(file)?.file.set_atomic(flag != 0, call!("MPI_File_set_atomicity"))?)
}

pub unsafe fn file_get_atomicity(file: MPI_File, flag: Pointer<c_int>) -> Result {
    flag.set(get(file)?.file.is_atomic().into())
}

pub unsafe fn file_set_info(file: MPI_File, info: MPI_Info) -> Result {
    let open = get(file)?;
    together(hints(info), |hints| {
        open.file.set_hints(hints.as_deref().map_err(Clone::clone), call!("MPI_File_set_info"))
    })
}

pub unsafe fn file_get_info(file: MPI_File, new: Pointer<MPI_Info>) -> Result {
    let open = get(file)?;
    let mut entries =
        open.file.hints().entries().map(|(key, value)| (key.into(), value.into_bytes())).to_vec();
    let name = open.file.path().as_os_str().as_bytes();
    entries.extend((name.len() < MPI_MAX_INFO_VAL as usize).then(|| ("filename".into(), name.into())));
    info::create(entries, new)
}
