//! Ports, by which programs that were started apart connect, and their published names.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};

use rankwire_runtime::{
    self as runtime, Comm, Connection, Endpoint, ErrorKind, NameRequest, Port, SECRET_VARIABLE, Tie,
};

use crate::abi::*;
use crate::object::comm::{Communicator, communicating};
use crate::object::handler::chosen;
use crate::object::info::{hint, hints};
use crate::{comm, library, lock};

static PORTS: Mutex<Vec<Arc<Port>>> = Mutex::new(Vec::new());
/// A connection lasts while any communicator names its processes, a merged or duplicated one too.
static TIES: Mutex<Vec<Tie>> = Mutex::new(Vec::new());

unsafe fn endpoint(address: String, info: MPI_Info) -> Result<Endpoint> {
    let any_user = hint(info, "any_user")?.is_some_and(|value| value.trim() == "true");
    Ok(Endpoint { address, secret: hint(info, "secret")?, any_user })
}

unsafe fn name(port_name: Pointer<c_char>) -> Result<String> {
    Ok(String::from_utf8_lossy(port_name.text()?).into_owned())
}

fn find(name: &str) -> Result<Arc<Port>> {
    let port = lock(&PORTS).iter().find(|port| port.address() == name.trim()).cloned();
    port.ok_or_else(|| Error::new(MPI_ERR_PORT, format_args!("this process has no open port {name:?}")))
}

fn port_error(error: runtime::Error) -> Error {
    Error::new(MPI_ERR_PORT, format_args!("{error}"))
}

/// An error in the root's arguments, for the runtime to tell the other ranks.
pub fn for_all(error: Error) -> runtime::Error {
    runtime::Error::new(ErrorKind::InvalidArgument, error.into_failure().message)
}

pub unsafe fn open_port(info: MPI_Info, port_name: Pointer<c_char>) -> Result {
    let (world, port_name) = (library::world()?, port_name.check()?);
    let has_secret =
        hint(info, "secret")?.is_some() || std::env::var_os(SECRET_VARIABLE).is_some_and(|it| !it.is_empty());
    let address = match hint(info, "address")? {
        Some(address) => address,
        None if has_secret => "tcp:[::]:0".into(),
        None => format!("unix:@rankwire-{:016x}", RandomState::new().hash_one(std::process::id())),
    };
    let port = world.open_port(&endpoint(address, info)?).map_err(port_error)?;
    port_name.set_text(port.address().as_bytes(), MPI_MAX_PORT_NAME)?;
    lock(&PORTS).push(Arc::new(port));
    Ok(())
}

pub unsafe fn close_port(port_name: Pointer<c_char>) -> Result {
    library::world()?;
    let port = find(&name(port_name)?)?;
    lock(&PORTS).retain(|other| !Arc::ptr_eq(other, &port));
    port.close();
    Ok(())
}

/// Closes the ports that the program has left open, which removes their files.
pub fn close_all() {
    std::mem::take(&mut *lock(&PORTS)).iter().for_each(|port| port.close());
}

pub unsafe fn comm_accept(
    port_name: Pointer<c_char>,
    _info: MPI_Info,
    root: c_int,
    comm: MPI_Comm,
    new: Pointer<MPI_Comm>,
) -> Result {
    let (comm, new) = (party(comm, root)?, new.check()?);
    let port = || name(port_name).and_then(|name| find(&name)).map_err(for_all);
    adopt(comm, library::world()?.accept((comm, root), port, call!("MPI_Comm_accept")), new)
}

pub unsafe fn comm_connect(
    port_name: Pointer<c_char>,
    info: MPI_Info,
    root: c_int,
    comm: MPI_Comm,
    new: Pointer<MPI_Comm>,
) -> Result {
    let (comm, new) = (party(comm, root)?, new.check()?);
    let endpoint = || name(port_name).and_then(|name| endpoint(name, info)).map_err(for_all);
    adopt(comm, library::world()?.connect_all((comm, root), endpoint, call!("MPI_Comm_connect")), new)
}

pub unsafe fn party(comm: MPI_Comm, root: c_int) -> Result<&'static Communicator> {
    let comm = communicating(comm)?.intra()?;
    comm.check_rank(MPI_ERR_ROOT, "root", root).map(|()| comm)
}

fn adopt(
    parent: &Communicator,
    made: std::result::Result<Connection, runtime::Error>,
    new: Pointer<MPI_Comm>,
) -> Result {
    parent.adopt(Some(keep_tie(made.map_err(port_error)?)), new)
}

/// Gives a connection's communicator, and keeps the rest until that is disconnected.
pub fn keep_tie((comm, tie): Connection) -> Comm {
    lock(&TIES).push(tie);
    comm
}

/// Drops what is left of the connections of an instance that has ended.
pub fn forget_connections() {
    lock(&TIES).clear();
}

pub unsafe fn comm_join(fd: c_int, new: Pointer<MPI_Comm>) -> Result {
    let (world, new) = (library::world()?, new.check()?);
    let Some(Ok(socket)) = (fd >= 0).then(|| BorrowedFd::borrow_raw(fd).try_clone_to_owned()) else {
        bail!(MPI_ERR_ARG, "fd is {fd}, which is not an open descriptor");
    };
    let made = keep_tie(world.join_socket(socket, call!("MPI_Comm_join")).map_err(port_error)?);
    let comm = Communicator::pending(None, chosen(MPI_COMM_SELF).or_else(|| chosen(MPI_COMM_WORLD)))?;
    new.set(comm.handle).map(|()| comm.complete(made))
}

pub unsafe fn comm_disconnect(comm: Pointer<MPI_Comm>) -> Result {
    comm::comm_free(comm)?;
    if library::Phase::Forked.is_now() {
        return Ok(());
    }
    let unused: Vec<_> = lock(&TIES).extract_if(.., |tie| !tie.is_used()).collect();
    // Dropping a tie starts its goodbye, so an error leaves none open.
    Ok(unused.into_iter().try_for_each(|tie| tie.close(call!("MPI_Comm_disconnect")))?)
}

unsafe fn serve_name(request: NameRequest, info: MPI_Info, class: c_int) -> Result<Vec<u8>> {
    hints(info)?;
    library::world()?.serve_name(request).map_err(|error| Error::new(class, format_args!("{error}")))
}

pub unsafe fn publish_name(service: Pointer<c_char>, info: MPI_Info, port: Pointer<c_char>) -> Result {
    let (service, port) = (service.text()?.into(), port.text()?.into());
    serve_name(NameRequest::Publish { service, port }, info, MPI_ERR_SERVICE).map(drop)
}

pub unsafe fn unpublish_name(service: Pointer<c_char>, info: MPI_Info, port: Pointer<c_char>) -> Result {
    let (service, port) = (service.text()?.into(), port.text()?.into());
    serve_name(NameRequest::Unpublish { service, port }, info, MPI_ERR_SERVICE).map(drop)
}

pub unsafe fn lookup_name(service: Pointer<c_char>, info: MPI_Info, port: Pointer<c_char>) -> Result {
    let found = serve_name(NameRequest::LookUp(service.text()?.into()), info, MPI_ERR_NAME)?;
    if found.len() >= MPI_MAX_PORT_NAME as usize {
        bail!(
            MPI_ERR_PORT,
            "the port's name has {} bytes, which MPI_MAX_PORT_NAME does not allow",
            found.len()
        );
    }
    port.set_text(&found, MPI_MAX_PORT_NAME).map(drop)
}
