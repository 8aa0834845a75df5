//! Groups.

use std::sync::LazyLock;

use rankwire_runtime::{Group, Similarity};

use crate::abi::*;

pub static GROUPS: Table<Group, MPI_Group> = Table::new();

pub unsafe fn get(handle: MPI_Group) -> Result<&'static Group> {
    static EMPTY: LazyLock<Group> = LazyLock::new(Group::default);
    if handle == MPI_GROUP_EMPTY { Ok(&EMPTY) } else { GROUPS.get(handle) }
}

pub fn create(group: Group, new: Pointer<MPI_Group>) -> Result {
    new.check()?.set(if group.size() == 0 { MPI_GROUP_EMPTY } else { GROUPS.insert(group)? })
}

pub fn similarity(similarity: Similarity) -> c_int {
    match similarity {
        Similarity::Identical => MPI_IDENT,
        Similarity::Congruent => MPI_CONGRUENT,
        Similarity::Similar => MPI_SIMILAR,
        Similarity::Unequal => MPI_UNEQUAL,
    }
}
