//! Sessions, their process sets, and communicators made from groups.

use std::sync::Arc;

use rankwire_runtime::{Comm, Group, Instance};

use crate::abi::*;
use crate::library::{self, Phase};
use crate::lifetime::{self, User};
use crate::object::comm::Communicator;
use crate::object::handler::{Handled, Handler};
use crate::object::pool::Pool;
use crate::object::session::{self, SESSIONS, Session};
use crate::object::{group, info};

/// The names of the process sets.
pub const WORLD_SET: &[u8] = b"mpi://WORLD";
pub const SELF_SET: &[u8] = b"mpi://SELF";

pub unsafe fn session_init(info: MPI_Info, errhandler: MPI_Errhandler, new: Pointer<MPI_Session>) -> Result {
    let handler = Some(Handler::new::<MPI_Session>(errhandler)?);
    let open = || {
        let new = info::hints(info).and(new.check())?;
        new.set(SESSIONS.insert_with(|handle| {
            lifetime::enter(User::Session)?;
            Ok(Session { _handled: Handled::new(handle, handler), buffer: Arc::new(Pool::new()) })
        })?)
    };
    open().map_err(|error| error.on(MPI_SESSION_NULL).through(errhandler))
}

pub unsafe fn session_finalize(pointer: Pointer<MPI_Session>) -> Result {
    let handle = pointer.get()?;
    let session = session::get(handle)?;
    if !Phase::Forked.is_now() {
        session.buffer.abandon();
        SESSIONS.remove(handle)?;
        lifetime::leave(call!("MPI_Session_finalize"))?;
    }
    pointer.set(MPI_SESSION_NULL)
}

/// Every session gets the highest thread level, whatever it asks for.
pub unsafe fn session_get_info(session: MPI_Session, info: Pointer<MPI_Info>) -> Result {
    session::get(session)?;
    let entries = [("thread_level", "MPI_THREAD_MULTIPLE"), ("mpi_memory_alloc_kinds", "mpi,system")];
    info::create(entries.map(|(key, value)| (key.into(), value.into())).into(), info)
}

pub unsafe fn session_get_num_psets(session: MPI_Session, info: MPI_Info, count: Pointer<c_int>) -> Result {
    info::hints(info)?;
    count.set_exactly(process_sets(session)?.len())
}

pub unsafe fn session_get_nth_pset(
    session: MPI_Session,
    info: MPI_Info,
    n: c_int,
    len: Pointer<c_int>,
    name: Pointer<c_char>,
) -> Result {
    let (sets, _, room) = (process_sets(session)?, info::hints(info)?, len.number()?.size()?);
    let Some((set, _)) = sets.get(n as usize) else {
        bail!(MPI_ERR_ARG, "n is {n}, but the process sets are 0 to {}", sets.len() - 1);
    };
    if room != 0 {
        name.set_text(set, room as c_int)?;
    }
    len.set_exactly(set.len() + 1)
}

pub unsafe fn session_get_pset_info(
    session: MPI_Session,
    name: Pointer<c_char>,
    info: Pointer<MPI_Info>,
) -> Result {
    info::create(vec![("mpi_size".into(), process_set(session, name)?.size().to_string().into())], info)
}

pub unsafe fn group_from_session_pset(
    session: MPI_Session,
    name: Pointer<c_char>,
    new: Pointer<MPI_Group>,
) -> Result {
    group::create_in(Some(session::get(session)?.buffer.clone()), process_set(session, name)?, new)
}

unsafe fn process_sets(session: MPI_Session) -> Result<[(&'static [u8], &'static Comm); 2]> {
    let instance = session::get(session).and(library::inherited())?;
    Ok([(WORLD_SET, instance.comm()), (SELF_SET, instance.comm_self())])
}

unsafe fn process_set(session: MPI_Session, name: Pointer<c_char>) -> Result<Group> {
    let (sets, name) = (process_sets(session)?, name.text()?);
    let Some((_, members)) = sets.into_iter().find(|(set, _)| set.eq_ignore_ascii_case(name)) else {
        bail!(
            MPI_ERR_ARG,
            "{:?} is no process set; there are mpi://WORLD and mpi://SELF",
            String::from_utf8_lossy(name)
        );
    };
    Ok(members.group())
}

pub unsafe fn comm_create_from_group(
    members: MPI_Group,
    label: Pointer<c_char>,
    info: MPI_Info,
    errhandler: MPI_Errhandler,
    new: Pointer<MPI_Comm>,
) -> Result {
    from_group(members, info, errhandler, new, |instance, members| {
        let made = instance.comm_from_group(members, label.text()?, call!("MPI_Comm_create_from_group"));
        made.map_err(|error| Error::from(error).refined(MPI_ERR_GROUP))
    })
}

pub unsafe fn intercomm_create_from_groups(
    local: MPI_Group,
    local_leader: c_int,
    remote: MPI_Group,
    remote_leader: c_int,
    label: Pointer<c_char>,
    info: MPI_Info,
    errhandler: MPI_Errhandler,
    new: Pointer<MPI_Comm>,
) -> Result {
    from_group(local, info, errhandler, new, |instance, local| {
        if local.size() == 0 || remote == MPI_GROUP_EMPTY {
            return Ok(None);
        } else if local.peer(local_leader).is_none() {
            bail!(
                MPI_ERR_RANK,
                "local_leader is {local_leader}, but the group's ranks are 0 to {}",
                local.size() - 1
            );
        }
        let other_leader = group::get(remote).ok().and_then(|remote| remote.peer(remote_leader));
        let call = call!("MPI_Intercomm_create_from_groups");
        Ok(instance.intercomm_from_groups((local, local_leader), other_leader, label.text()?, call)?)
    })
}

/// Gives the program what `make` gives, in the group's session. `errhandler` also hears of this call's own errors.
unsafe fn from_group(
    members: MPI_Group,
    info: MPI_Info,
    errhandler: MPI_Errhandler,
    new: Pointer<MPI_Comm>,
    make: impl FnOnce(&Instance, &Group) -> Result<Option<Comm>>,
) -> Result {
    let handler = Some(Handler::new::<MPI_Comm>(errhandler)?);
    let create = || {
        let new = info::hints(info).and(new.check())?;
        let Some(made) = make(library::world()?, group::get(members)?)? else {
            return new.set(MPI_COMM_NULL);
        };
        let comm = Communicator::pending(group::session_buffer(members), handler)?;
        new.set(comm.handle).map(|()| comm.complete(made))
    };
    create().map_err(|error| error.on(MPI_COMM_NULL).through(errhandler))
}
