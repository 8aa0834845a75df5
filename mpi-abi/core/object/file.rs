//! Open files.

use std::sync::{Arc, Mutex};

use rankwire_io::{ErrorKind, File};

use super::datatype::Recipe;
use super::handler::Handled;
use super::representation::Representation;
use crate::abi::*;
use crate::library;
use crate::types::error::Failure;

pub struct OpenFile {
    pub file: File,
    pub amode: c_int,
    pub handled: Handled,
    pub view: Mutex<GivenView>,
    /// Of the split collective access that has begun: the call that ends it, and the bytes that it has moved.
    pub split: Mutex<Option<(&'static str, usize)>>,
}

/// A view as the program has described it.
pub struct GivenView {
    /// Its ingredients are the etype and the filetype, whose handles the program may free.
    pub types: Recipe,
    pub representation: Representation,
}

impl GivenView {
    pub unsafe fn new(
        etype: MPI_Datatype,
        filetype: MPI_Datatype,
        representation: Representation,
    ) -> Result<Self> {
        let mut types = Recipe::default();
        types.ingredient(etype)?;
        types.ingredient(filetype)?;
        Ok(Self { types, representation })
    }
}

pub static FILES: Table<OpenFile, MPI_File> = Table::new();

pub unsafe fn get(handle: MPI_File) -> Result<Arc<OpenFile>> {
    library::worker()?;
    FILES.share(handle).map_err(|error| error.on(MPI_FILE_NULL))
}

/// An offset or a size in a file.
pub fn unsigned(value: i64, name: &'static str) -> Result<u64> {
    Number::new(value, name).size().map(|value| value as u64)
}

/// The hints in an argument that may be `MPI_INFO_NULL`. One that is not text means nothing to a file.
pub unsafe fn hints(info: MPI_Info) -> Result<Vec<(String, String)>> {
    let as_text = |(key, value)| Some((String::from_utf8(key).ok()?, String::from_utf8(value).ok()?));
    Ok(super::info::hints(info)?.into_iter().filter_map(as_text).collect())
}

/// Makes a collective call even if this rank's arguments are wrong, so that the others do not wait for it.
pub fn together<T, R>(
    arguments: Result<T>,
    call: impl FnOnce(rankwire_io::Result<T>) -> rankwire_io::Result<R>,
) -> Result<R> {
    let Failure { code, message, .. } = match arguments {
        Ok(arguments) => return Ok(call(Ok(arguments))?),
        Err(error) => error.into_failure(),
    };
    drop(call(Err(rankwire_io::Error::new(ErrorKind::Argument, &message))));
    bail!(code, "{message}")
}

impl From<rankwire_io::Error> for Error {
    #[cold]
    fn from(error: rankwire_io::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::System(libc::ENOENT) => MPI_ERR_NO_SUCH_FILE,
            ErrorKind::System(libc::EEXIST) => MPI_ERR_FILE_EXISTS,
            ErrorKind::System(libc::EACCES | libc::EPERM) | ErrorKind::WriteOnly => MPI_ERR_ACCESS,
            ErrorKind::System(libc::EROFS) | ErrorKind::ReadOnly => MPI_ERR_READ_ONLY,
            ErrorKind::System(libc::ENOSPC) => MPI_ERR_NO_SPACE,
            ErrorKind::System(libc::EDQUOT) => MPI_ERR_QUOTA,
            ErrorKind::System(libc::EBUSY | libc::ETXTBSY) => MPI_ERR_FILE_IN_USE,
            ErrorKind::System(libc::ENAMETOOLONG | libc::EISDIR | libc::ENOTDIR | libc::ELOOP) => {
                MPI_ERR_BAD_FILE
            }
            ErrorKind::System(_) => MPI_ERR_IO,
            ErrorKind::Mode => MPI_ERR_AMODE,
            ErrorKind::Sequential => MPI_ERR_UNSUPPORTED_OPERATION,
            ErrorKind::Type => MPI_ERR_TYPE,
            ErrorKind::Argument => MPI_ERR_ARG,
            ErrorKind::NotSame => MPI_ERR_NOT_SAME,
            ErrorKind::Conversion => MPI_ERR_CONVERSION,
            ErrorKind::PeerLost => MPI_ERR_PROC_ABORTED,
            ErrorKind::Messages => MPI_ERR_OTHER,
        };
        Self::new(class, format_args!("{error}"))
    }
}
