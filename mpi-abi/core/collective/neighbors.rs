//! The collectives among the neighbours in a topology.

use rankwire_runtime::{Collective, Kind, Neighbors};

use super::blocks::{self, Types};
use super::form::{Form, forms};
use crate::abi::*;
use crate::object::comm::{Communicator, communicating};
use crate::object::region::Region;

#[inline(always)]
fn among_neighbors(comm: &Communicator, kind: Kind) -> Result<Collective<'_>> {
    let Some((sources, destinations)) = comm.neighbors() else {
        bail!(MPI_ERR_TOPOLOGY, "the communicator has no topology, and so no neighbours");
    };
    let neighbors = Neighbors { sources, destinations, is_grid: comm.cart().is_some() };
    Ok(Collective { neighbors, ..Collective::new(kind) })
}

forms!(neighbor_allgather "MPI_Neighbor_allgather", ineighbor_allgather "MPI_Ineighbor_allgather",
    neighbor_allgather_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8, recvcount: Number,
    recvtype: MPI_Datatype,
) |comm, form| {
    let collective = among_neighbors(comm, Kind::NeighborAllgather)?;
    let send = blocks::equal(collective.neighbors.destinations.len().min(1), sendbuf, sendcount, sendtype)?;
    let recv = blocks::equal(collective.neighbors.sources.len(), recvbuf, recvcount, recvtype)?;
    form.between(comm, collective, [Some(send), Some(recv)], None)
});

forms!(neighbor_alltoall "MPI_Neighbor_alltoall", ineighbor_alltoall "MPI_Ineighbor_alltoall",
    neighbor_alltoall_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8, recvcount: Number,
    recvtype: MPI_Datatype,
) |comm, form| {
    let collective = among_neighbors(comm, Kind::NeighborAlltoall)?;
    let send = blocks::equal(collective.neighbors.destinations.len(), sendbuf, sendcount, sendtype)?;
    let recv = blocks::equal(collective.neighbors.sources.len(), recvbuf, recvcount, recvtype)?;
    form.between(comm, collective, [Some(send), Some(recv)], None)
});

forms!(neighbor_allgatherv "MPI_Neighbor_allgatherv", ineighbor_allgatherv "MPI_Ineighbor_allgatherv",
    neighbor_allgatherv_init(
    sendbuf: *mut u8, sendcount: Number, sendtype: MPI_Datatype, recvbuf: *mut u8,
    recvcounts: Pointer<impl Integer>, displs: Pointer<impl Integer>, recvtype: MPI_Datatype,
) |comm, form| {
    let collective = among_neighbors(comm, Kind::NeighborAllgatherv)?;
    let send = blocks::equal(collective.neighbors.destinations.len().min(1), sendbuf, sendcount, sendtype)?;
    let recv = blocks::uneven(collective.neighbors.sources.len(), (recvbuf, recvcounts, displs, Types::One(recvtype)))?;
    form.run(comm, &Collective { send: &[Region::buffer(send)], recv: &blocks::buffers(&recv), ..collective }, None)
});

forms!(neighbor_alltoallv "MPI_Neighbor_alltoallv", ineighbor_alltoallv "MPI_Ineighbor_alltoallv",
    neighbor_alltoallv_init(
    sendbuf: *mut u8, sendcounts: Pointer<impl Integer>, sdispls: Pointer<impl Integer>,
    sendtype: MPI_Datatype, recvbuf: *mut u8, recvcounts: Pointer<impl Integer>,
    rdispls: Pointer<impl Integer>, recvtype: MPI_Datatype,
) |comm, form| {
    let send = (sendbuf, sendcounts, sdispls, Types::One(sendtype));
    exchange(comm, form, send, (recvbuf, recvcounts, rdispls, Types::One(recvtype)))
});

forms!(neighbor_alltoallw "MPI_Neighbor_alltoallw", ineighbor_alltoallw "MPI_Ineighbor_alltoallw",
    neighbor_alltoallw_init(
    sendbuf: *mut u8, sendcounts: Pointer<impl Integer>, sdispls: Pointer<impl Integer>,
    sendtypes: Pointer<MPI_Datatype>, recvbuf: *mut u8, recvcounts: Pointer<impl Integer>,
    rdispls: Pointer<impl Integer>, recvtypes: Pointer<MPI_Datatype>,
) |comm, form| {
    let send = (sendbuf, sendcounts, sdispls, Types::Each(sendtypes));
    exchange(comm, form, send, (recvbuf, recvcounts, rdispls, Types::Each(recvtypes)))
});

unsafe fn exchange(
    comm: &Communicator,
    form: Form,
    send: (*mut u8, Pointer<impl Integer>, Pointer<impl Integer>, Types),
    recv: (*mut u8, Pointer<impl Integer>, Pointer<impl Integer>, Types),
) -> Result {
    let collective = among_neighbors(comm, Kind::NeighborAlltoallv)?;
    let send = &blocks::buffers(&blocks::uneven(collective.neighbors.destinations.len(), send)?);
    let recv = &blocks::buffers(&blocks::uneven(collective.neighbors.sources.len(), recv)?);
    form.run(comm, &Collective { send, recv, ..collective }, None)
}
