//! Ports, by which programs that were started apart connect.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use rankwire_runtime::{self as runtime, Connection, Endpoint, ErrorKind, Port, SECRET_VARIABLE, Tie};

use crate::abi::*;
use crate::object::comm::{Communicator, communicating};
use crate::object::info::hint;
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
fn for_all(error: Error) -> runtime::Error {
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

unsafe fn party(comm: MPI_Comm, root: c_int) -> Result<&'static Communicator> {
    let comm = communicating(comm)?.intra()?;
    comm.check_rank(MPI_ERR_ROOT, "root", root).map(|()| comm)
}

fn adopt(
    parent: &Communicator,
    made: std::result::Result<Connection, runtime::Error>,
    new: Pointer<MPI_Comm>,
) -> Result {
    let (made, tie) = made.map_err(port_error)?;
    lock(&TIES).push(tie);
    parent.adopt(Some(made), new)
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
