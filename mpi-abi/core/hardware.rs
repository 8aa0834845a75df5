//! The parts of a host, and communicators split by them.

use rankwire_runtime::{Comm, Part, Place, Resource};

use crate::abi::*;
use crate::library;
use crate::object::comm::communicating;
use crate::object::info;
use crate::session::{SELF_SET, WORLD_SET};

const TYPE_KEY: &str = "mpi_hw_resource_type";
const SET_KEY: &str = "mpi_pset_name";
/// The resource that is a whole host.
const HOST: &str = "mpi_shared_memory";
/// What comes before the name of a resource, as in MPICH and Open MPI.
const SCHEME: &str = "hwloc://";

/// Which ranks a split keeps together.
enum Split {
    None,
    Host,
    Within(Resource),
    Unguided,
    /// Those of this rank's world, or else this rank alone.
    Set {
        is_world: bool,
    },
}

impl Split {
    fn by_type(name: &str) -> Self {
        let name = name.trim().to_ascii_lowercase();
        let name = match name.strip_prefix(SCHEME).unwrap_or(&name) {
            HOST | "machine" | "node" => return Self::Host,
            "socket" => "package",
            "numa" => "numanode",
            "hwthread" => "pu",
            name => name,
        };
        let found = Resource::ALL.into_iter().find(|(_, known)| known.eq_ignore_ascii_case(name));
        found.map_or(Self::None, |(resource, _)| Self::Within(resource))
    }

    unsafe fn new(kind: c_int, info: MPI_Info) -> Result<Self> {
        Ok(match (kind, info::hint(info, TYPE_KEY)?, info::hint(info, SET_KEY)?) {
            (MPI_COMM_TYPE_SHARED, ..) => Self::Host,
            (MPI_COMM_TYPE_HW_UNGUIDED, ..) => Self::Unguided,
            (MPI_COMM_TYPE_RESOURCE_GUIDED, Some(_), Some(_)) => {
                bail!(MPI_ERR_INFO, "the info has both {TYPE_KEY} and {SET_KEY}")
            }
            (MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED, Some(name), _) => Self::by_type(&name),
            (MPI_COMM_TYPE_RESOURCE_GUIDED, _, Some(set)) => {
                let known = [WORLD_SET, SELF_SET]
                    .into_iter()
                    .find(|known| known.eq_ignore_ascii_case(set.as_bytes()));
                known.map_or(Self::None, |set| Self::Set { is_world: set == WORLD_SET })
            }
            (MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED | MPI_UNDEFINED, ..) => Self::None,
            _ => bail!(MPI_ERR_ARG, "split_type is {kind}, which is no MPI_COMM_TYPE constant"),
        })
    }
}

fn name_of(resource: Resource) -> String {
    Resource::ALL
        .into_iter()
        .filter(|(known, _)| *known == resource)
        .map(|(_, name)| [SCHEME, name].concat())
        .collect()
}

pub unsafe fn comm_split_type(
    comm: MPI_Comm,
    kind: c_int,
    key: c_int,
    info: MPI_Info,
    new: Pointer<MPI_Comm>,
) -> Result {
    let (comm, call) = (communicating(comm)?, call!("MPI_Comm_split_type"));
    let split = Split::new(kind, info)?;
    // A rank that stays out is not told how the others split, and a process set is not within one host.
    let is_by_set = comm.collectives().largest(matches!(split, Split::Set { .. }).into(), call)? != 0;
    let made = match split {
        Split::None if is_by_set => comm.split(None, key, call)?,
        Split::None => comm.split_shared(None, call)?,
        Split::Host => comm.split_shared(Some(key), call)?,
        Split::Within(resource) => comm.split_by(resource, key, call)?,
        Split::Unguided => comm.split_further(key, call)?.map(|part| announce(part, info)).transpose()?,
        Split::Set { is_world: true } => {
            comm.split(Some(library::world()?.facts().id as c_int & c_int::MAX), key, call)?
        }
        Split::Set { is_world: false } => comm.split(Some(comm.rank()), key, call)?,
    };
    comm.adopt(made, new)
}

/// Tells the program in its `info` what an unguided split went by.
unsafe fn announce(part: Part, info: MPI_Info) -> Result<Comm> {
    let (name, comm) = match part {
        Part::Host(comm) => (HOST.into(), comm),
        Part::Within(resource, comm) => (name_of(resource), comm),
    };
    if info != MPI_INFO_NULL {
        let mut entries = info::entries(info)?;
        entries.retain(|(key, _)| key != TYPE_KEY.as_bytes());
        entries.push((TYPE_KEY.into(), name.into()));
    }
    Ok(comm)
}

/// For each kind of resource that the host has, whether this process keeps within one.
pub fn get_hw_resource_info(info: Pointer<MPI_Info>) -> Result {
    let entry = |(resource, _): (Resource, _)| {
        let place = Some(resource.place()).filter(|&place| place != Place::Unknown)?;
        Some((name_of(resource).into(), (place != Place::Across).to_string().into()))
    };
    info::create(Resource::ALL.into_iter().filter_map(entry).collect(), info)
}
