//! Spawning processes, and what the spawned ones know of their parents.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{Arc, Mutex, Weak};

use rankwire_runtime::{Call, Program};

use crate::abi::*;
use crate::object::comm::{COMMS, Communicator};
use crate::object::info;
use crate::{library, lock, port};

pub unsafe fn comm_spawn(
    command: Pointer<c_char>,
    argv: Pointer<*mut c_char>,
    maxprocs: c_int,
    info: MPI_Info,
    root: c_int,
    comm: MPI_Comm,
    new: Pointer<MPI_Comm>,
    errcodes: Pointer<c_int>,
) -> Result {
    let programs = || Ok(vec![program(command, argv.raw, maxprocs, info)?]);
    spawn((programs, || Ok(vec![maxprocs])), (comm, root), new, errcodes, call!("MPI_Comm_spawn"))
}

pub unsafe fn comm_spawn_multiple(
    count: c_int,
    commands: Pointer<*mut c_char>,
    argvs: Pointer<*mut *mut c_char>,
    maxprocs: Pointer<c_int>,
    infos: Pointer<MPI_Info>,
    root: c_int,
    comm: MPI_Comm,
    new: Pointer<MPI_Comm>,
    errcodes: Pointer<c_int>,
) -> Result {
    let programs = || {
        let count = Number::new(count, "count").size()?;
        let (names, maxprocs, infos) = (commands.slice(count)?, maxprocs.slice(count)?, infos.slice(count)?);
        let argv = |index| argvs.slice(count).map_or(std::ptr::null_mut(), |argvs| argvs[index]);
        let nth = |index| {
            program(Pointer::new(names[index], commands.name), argv(index), maxprocs[index], infos[index])
        };
        (0..count).map(nth).collect()
    };
    let counts = || Ok(maxprocs.slice(count.max(0) as usize)?.to_vec());
    spawn((programs, counts), (comm, root), new, errcodes, call!("MPI_Comm_spawn_multiple"))
}

/// `argv` is null, or ends with a null.
unsafe fn program(
    command: Pointer<c_char>,
    argv: *mut *mut c_char,
    maxprocs: c_int,
    info: MPI_Info,
) -> Result<Program> {
    let hints = info::hints(info)?;
    let hint = |key: &str| {
        Some(OsString::from_vec(hints.iter().find(|(name, _)| name == key.as_bytes())?.1.clone()))
    };
    let words = (0..).map_while(|index| argv.as_ref().and_then(|_| (*argv.add(index)).as_ref()));
    Ok(Program {
        command: OsStr::from_bytes(command.text()?).into(),
        arguments: words.map(|word| OsStr::from_bytes(CStr::from_ptr(word).to_bytes()).into()).collect(),
        ranks: Number::new(maxprocs, "maxprocs").size()? as u32,
        hosts: info::hint(info, "host")?,
        directory: hint("wdir").unwrap_or_default(),
        path: hint("path"),
        environment: variables(&hint("env").unwrap_or_default())?,
    })
}

/// Reads lines of `NAME=VALUE`.
fn variables(lines: &OsStr) -> Result<Vec<(OsString, OsString)>> {
    let variable = |line: &[u8]| {
        let Some(end @ 1..) = line.iter().position(|&byte| byte == b'=') else {
            bail!(
                MPI_ERR_INFO_VALUE,
                "env has the line {:?}, which is not NAME=VALUE",
                OsStr::from_bytes(line)
            );
        };
        Ok((OsString::from_vec(line[..end].into()), OsString::from_vec(line[end + 1..].into())))
    };
    lines.as_bytes().split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(variable).collect()
}

/// Only the root calls `programs` and `counts`. So after a failure, only it knows how many `errcodes` there are.
unsafe fn spawn(
    (programs, counts): (impl FnOnce() -> Result<Vec<Program>>, impl FnOnce() -> Result<Vec<c_int>>),
    (comm, root): (MPI_Comm, c_int),
    new: Pointer<MPI_Comm>,
    errcodes: Pointer<c_int>,
    call: &Call,
) -> Result {
    let (comm, new, mut asked) = (port::party(comm, root)?, new.check()?, 0);
    let programs = || {
        asked = counts().unwrap_or_default().into_iter().map(|count| count.max(0) as usize).sum();
        programs().map_err(port::for_all)
    };
    let spawned = library::world()?.spawn((comm, root), programs, call);
    let (code, count) = match &spawned {
        Ok((children, _)) => (MPI_SUCCESS, children.partners().size() as usize),
        Err(_) => (MPI_ERR_SPAWN, asked),
    };
    if !errcodes.raw.is_null() {
        errcodes.fill(std::iter::repeat_n(code, count))?;
    }
    let children = spawned.map_err(|error| Error::new(MPI_ERR_SPAWN, format_args!("{error}")))?;
    comm.adopt(Some(port::keep_tie(children)), new)
}

pub unsafe fn comm_get_parent(parent: Pointer<MPI_Comm>) -> Result {
    static PARENT: Mutex<Weak<Communicator>> = Mutex::new(Weak::new());
    let (instance, mut known) = (library::inherited()?, lock(&PARENT));
    if let Some(parents) = instance.take_parents() {
        let comm = Communicator::pending(None, None)?;
        (*lock(&comm.name), *known) = ("MPI_COMM_PARENT".into(), Arc::downgrade(&comm));
        comm.complete(port::keep_tie(parents));
    }
    let handle = known.upgrade().map(|comm| comm.handle).filter(|&handle| COMMS.get(handle).is_ok());
    parent.set(handle.unwrap_or(MPI_COMM_NULL))
}
