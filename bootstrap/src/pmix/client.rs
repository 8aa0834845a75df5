//! The rank's side of PMIx.

use std::ffi::{CStr, CString, c_int};
use std::os::fd::{AsRawFd, OwnedFd};
use std::{env, io, ptr};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, bind, socket};
use serde::{Serialize, de::DeserializeOwned};

use super::library::{BYTE_OBJECT, Bytes, Data, GLOBAL, Info, Library, Proc, UINT32, Value, WHOLE_JOB};
use crate::error::Error;

/// Whether a PMIx launcher started this process.
pub(crate) fn is_offered() -> bool {
    place().is_some()
}

/// The server's address, the job and the rank, as the launcher wrote them.
fn place() -> Option<String> {
    let servers = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PMIX_SERVER_URI"));
    let (_, server) = servers.min()?;
    Some(format!("{server:?} {:?} {:?}", env::var_os("PMIX_NAMESPACE")?, env::var_os("PMIX_RANK")?))
}

/// A rank's child inherits the variables, and the server would take it for the rank. So the first process that
/// joins holds a socket's name, which nothing can connect to.
fn claim_place() -> Result<OwnedFd, Error> {
    let name = format!("rankwire-pmix.{}", blake3::hash(place().unwrap_or_default().as_bytes()));
    let claim = || {
        let holder = socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        bind(holder.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?).map(|()| holder)
    };
    claim().map_err(|errno| match errno {
        Errno::EADDRINUSE => Error::PlaceTaken,
        _ => io::Error::from(errno).into(),
    })
}

#[derive(Debug)]
pub(crate) struct Client {
    library: Library,
    own: Proc,
    _claim: OwnedFd,
}

/// The kinds of value that we read.
enum Found {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

impl Client {
    pub(crate) fn open() -> Result<Self, Error> {
        let (library, _claim) = (Library::load().map_err(Error::NoPmixLibrary)?, claim_place()?);
        let mut client = Self { library, own: Proc { namespace: [0; 256], rank: 0 }, _claim };
        // SAFETY: the call fills `own`, and takes an empty list of directives.
        let status = unsafe { (client.library.init)(&mut client.own, ptr::null(), 0) };
        client.check(status, "PMIx_Init").map(|()| client)
    }

    /// This process's rank, and the job's size.
    pub(crate) fn rank_and_size(&self) -> Result<(u32, u32), Error> {
        match self.fetch(WHOLE_JOB, "pmix.job.size")? {
            Found::Number(size) if self.own.rank < size => Ok((self.own.rank, size)),
            _ => Err(Error::Protocol("PMIx gives no valid rank and size".into())),
        }
    }

    pub(crate) fn appnum(&self) -> u32 {
        self.number_or_zero(self.own.rank, "pmix.appnum")
    }

    pub(crate) fn universe_size(&self) -> u32 {
        self.number_or_zero(WHOLE_JOB, "pmix.univ.size")
    }

    fn number_or_zero(&self, owner: u32, key: &str) -> u32 {
        if let Ok(Found::Number(number)) = self.fetch(owner, key) { number } else { 0 }
    }

    pub(crate) fn put(&self, key: &str, value: &impl Serialize) -> Result<(), Error> {
        let mut bytes = postcard::to_stdvec(value).expect("our values can be serialized");
        let data = Data { bytes: Bytes { start: bytes.as_mut_ptr(), len: bytes.len() } };
        // SAFETY: the key and the bytes outlive the call, which copies them.
        let status = unsafe {
            (self.library.put)(GLOBAL, c_key(key).as_ptr(), &mut Value { kind: BYTE_OBJECT, data })
        };
        self.check(status, "PMIx_Put")?;
        // SAFETY: the library is initialized, or says that it is not.
        self.check(unsafe { (self.library.commit)() }, "PMIx_Commit")
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, owner: u32, key: &str) -> Result<T, Error> {
        let value = match self.fetch(owner, key)? {
            Found::Bytes(bytes) => postcard::from_bytes(&bytes).ok(),
            _ => None,
        };
        value.ok_or_else(|| Error::malformed(key))
    }

    fn fetch(&self, rank: u32, key: &str) -> Result<Found, Error> {
        let (owner, mut value) = (Proc { rank, ..self.own }, ptr::null_mut());
        // SAFETY: all pointers outlive the call, and the list of directives is empty.
        let status = unsafe { (self.library.get)(&owner, c_key(key).as_ptr(), ptr::null(), 0, &mut value) };
        self.check(status, &format!("PMIx_Get of {key}"))?;
        // SAFETY: the value and its bytes come from `malloc` and are ours, and its kind tells the union's field.
        unsafe {
            let found = match value.as_ref() {
                Some(Value { kind: UINT32, data }) => Found::Number(data.uint32),
                Some(Value { kind: BYTE_OBJECT, data }) if !data.bytes.start.is_null() => {
                    let bytes = std::slice::from_raw_parts(data.bytes.start, data.bytes.len).to_vec();
                    libc::free(data.bytes.start.cast());
                    Found::Bytes(bytes)
                }
                _ => Found::Other,
            };
            libc::free(value.cast());
            Ok(found)
        }
    }

    /// Brings all values to each host's server, so that a later look-up waits for no other host.
    pub(crate) fn barrier(&self) -> Result<(), Error> {
        let (all, collect) = (Proc { rank: WHOLE_JOB, ..self.own }, Info::flag("pmix.collect", true));
        // SAFETY: each list has one entry, which outlives the call.
        self.check(unsafe { (self.library.fence)(&all, 1, &collect, 1) }, "PMIx_Fence")
    }

    pub(crate) fn finalize(&self) -> Result<(), Error> {
        // SAFETY: the list of directives is empty.
        self.check(unsafe { (self.library.finalize)(ptr::null(), 0) }, "PMIx_Finalize")
    }

    pub(crate) fn abort(&self, code: i32) -> Result<(), Error> {
        // SAFETY: the message is a C string, and an empty list stands for the whole job.
        let status = unsafe { (self.library.abort)(code, c"a rank has aborted".as_ptr(), ptr::null(), 0) };
        self.check(status, "PMIx_Abort")
    }

    fn check(&self, status: c_int, call: &str) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the function gives a static C string for any number.
        let cause = unsafe { CStr::from_ptr((self.library.error_string)(status)) };
        Err(Error::Pmix(call.into(), cause.to_string_lossy().into_owned()))
    }
}

fn c_key(key: &str) -> CString {
    CString::new(key).expect("our keys hold no NUL")
}
