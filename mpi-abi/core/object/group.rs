//! Groups.

use std::sync::{Arc, LazyLock};

use rankwire_runtime::{Group, Similarity};

use super::pool::Pool;
use crate::abi::*;

pub static GROUPS: Table<Members, MPI_Group> = Table::new();

pub struct Members {
    group: Group,
    /// That of the session from which the group comes, if it does.
    session_buffer: Option<Arc<Pool>>,
}

pub unsafe fn get(handle: MPI_Group) -> Result<&'static Group> {
    static EMPTY: LazyLock<Group> = LazyLock::new(Group::default);
    if handle == MPI_GROUP_EMPTY { Ok(&EMPTY) } else { Ok(&GROUPS.get(handle)?.group) }
}

pub unsafe fn session_buffer(handle: MPI_Group) -> Option<Arc<Pool>> {
    GROUPS.get(handle).ok()?.session_buffer.clone()
}

pub fn create(group: Group, new: Pointer<MPI_Group>) -> Result {
    create_in(None, group, new)
}

pub fn create_in(session_buffer: Option<Arc<Pool>>, group: Group, new: Pointer<MPI_Group>) -> Result {
    new.check()?.set(if group.size() == 0 {
        MPI_GROUP_EMPTY
    } else {
        GROUPS.insert(Members { group, session_buffer })?
    })
}

pub fn similarity(similarity: Similarity) -> c_int {
    match similarity {
        Similarity::Identical => MPI_IDENT,
        Similarity::Congruent => MPI_CONGRUENT,
        Similarity::Similar => MPI_SIMILAR,
        Similarity::Unequal => MPI_UNEQUAL,
    }
}
