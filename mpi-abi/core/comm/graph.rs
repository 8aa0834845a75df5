//! Graph topologies, which every rank holds whole, and distributed ones.

use rankwire_runtime::{Adjacency, Edge, Graph, Shape, Topology};

use crate::abi::*;
use crate::object::comm::{COMMS, Communicator, communicating};
use crate::object::info;

/// A graph that fits in `comm`.
unsafe fn describe(
    comm: &Communicator,
    nnodes: c_int,
    index: Pointer<c_int>,
    edges: Pointer<c_int>,
) -> Result<Graph> {
    let len = Number::new(nnodes, "nnodes").size()?;
    if nnodes > comm.intra()?.size() {
        bail!(MPI_ERR_ARG, "nnodes is {nnodes}, but the communicator has only {} ranks", comm.size());
    }
    let index = index.slice(len)?;
    let count = Number::new(index.last().copied().unwrap_or(0), "the last entry of index").size()?;
    Ok(Graph::new(index, edges.slice(count)?)?)
}

unsafe fn whole(comm: MPI_Comm) -> Result<&'static Graph> {
    match COMMS.get(comm)?.topology() {
        Some(Topology { shape: Shape::Graph(graph), .. }) => Ok(graph),
        _ => bail!(MPI_ERR_TOPOLOGY, "the communicator has no graph topology"),
    }
}

unsafe fn distributed(comm: MPI_Comm) -> Result<&'static Adjacency> {
    match COMMS.get(comm)?.topology() {
        Some(Topology { shape: Shape::Distributed, adjacency }) => Ok(adjacency),
        _ => bail!(MPI_ERR_TOPOLOGY, "the communicator has no distributed graph topology"),
    }
}

/// Writes as many of `values` as there is `room` for.
unsafe fn fill_up_to(array: Pointer<c_int>, room: Number, values: impl IntoIterator<Item = c_int>) -> Result {
    array.fill(values.into_iter().take(room.size()?))
}

/// The weights of `count` edges, unless the graph has none.
unsafe fn weights<'a>(array: Pointer<c_int>, count: usize) -> Result<Option<&'a [c_int]>> {
    if array.raw == MPI_WEIGHTS_EMPTY && count > 0 {
        bail!(MPI_ERR_ARG, "{} is MPI_WEIGHTS_EMPTY, but {count} are needed", array.name);
    }
    (array.raw != MPI_UNWEIGHTED).then(|| array.slice(count)).transpose()
}

pub unsafe fn graph_create(
    comm: MPI_Comm,
    nnodes: c_int,
    index: Pointer<c_int>,
    edges: Pointer<c_int>,
    _reorder: c_int,
    new: Pointer<MPI_Comm>,
) -> Result {
    let comm = communicating(comm)?;
    comm.adopt(comm.graph_create(describe(comm, nnodes, index, edges)?, call!("MPI_Graph_create"))?, new)
}

pub unsafe fn graph_map(
    comm: MPI_Comm,
    nnodes: c_int,
    index: Pointer<c_int>,
    edges: Pointer<c_int>,
    rank: Pointer<c_int>,
) -> Result {
    let comm = COMMS.get(comm)?;
    let is_node = comm.rank() < describe(comm, nnodes, index, edges)?.size();
    rank.set(if is_node { comm.rank() } else { MPI_UNDEFINED })
}

pub unsafe fn graphdims_get(comm: MPI_Comm, nnodes: Pointer<c_int>, nedges: Pointer<c_int>) -> Result {
    let graph = whole(comm)?;
    nnodes.set(graph.size()).and(nedges.set_exactly(graph.edges().len()))
}

pub unsafe fn graph_get(
    comm: MPI_Comm,
    maxindex: c_int,
    maxedges: c_int,
    index: Pointer<c_int>,
    edges: Pointer<c_int>,
) -> Result {
    let graph = whole(comm)?;
    fill_up_to(index, Number::new(maxindex, "maxindex"), graph.index().iter().copied())?;
    fill_up_to(edges, Number::new(maxedges, "maxedges"), graph.edges().iter().copied())
}

pub unsafe fn graph_neighbors_count(comm: MPI_Comm, rank: c_int, count: Pointer<c_int>) -> Result {
    count.set_exactly(whole(comm)?.neighbors(rank)?.len())
}

pub unsafe fn graph_neighbors(comm: MPI_Comm, rank: c_int, room: c_int, neighbors: Pointer<c_int>) -> Result {
    fill_up_to(neighbors, Number::new(room, "maxneighbors"), whole(comm)?.neighbors(rank)?.iter().copied())
}

pub unsafe fn dist_graph_create(
    comm: MPI_Comm,
    n: c_int,
    sources: Pointer<c_int>,
    degrees: Pointer<c_int>,
    destinations: Pointer<c_int>,
    edge_weights: Pointer<c_int>,
    info: MPI_Info,
    _reorder: c_int,
    new: Pointer<MPI_Comm>,
) -> Result {
    let (comm, n) = (info::hints(info).and(communicating(comm))?.intra()?, Number::new(n, "n").size()?);
    let degrees = degrees.numbers(n)?.into_iter().map(Number::size).collect::<Result<Vec<_>>>()?;
    let count = degrees.iter().sum();
    let weights = weights(edge_weights, count)?;
    let sources =
        sources.slice(n)?.iter().zip(degrees).flat_map(|(&rank, degree)| std::iter::repeat_n(rank, degree));
    let edges: Vec<_> = (sources.zip(destinations.slice(count)?).enumerate())
        .map(|(place, (source, &destination))| Edge {
            source,
            destination,
            weight: weights.map_or(1, |all| all[place]),
        })
        .collect();
    comm.adopt(Some(comm.dist_graph_create(&edges, weights.is_some(), call!("MPI_Dist_graph_create"))?), new)
}

pub unsafe fn dist_graph_create_adjacent(
    comm: MPI_Comm,
    indegree: c_int,
    sources: Pointer<c_int>,
    source_weights: Pointer<c_int>,
    outdegree: c_int,
    destinations: Pointer<c_int>,
    destination_weights: Pointer<c_int>,
    info: MPI_Info,
    _reorder: c_int,
    new: Pointer<MPI_Comm>,
) -> Result {
    let comm = info::hints(info).and(communicating(comm))?.intra()?;
    let (ins, outs) =
        (Number::new(indegree, "indegree").size()?, Number::new(outdegree, "outdegree").size()?);
    let weights = match (weights(source_weights, ins)?, weights(destination_weights, outs)?) {
        (Some(from), Some(to)) => Some((from.to_vec(), to.to_vec())),
        (None | Some([]), None | Some([])) => None,
        _ => bail!(MPI_ERR_ARG, "only one of sourceweights and destweights is MPI_UNWEIGHTED"),
    };
    let ranks =
        |array: Pointer<c_int>, len| array.slice(len).map(|all| all.iter().copied().map(rank_in).collect());
    let adjacency =
        Adjacency { sources: ranks(sources, ins)?, destinations: ranks(destinations, outs)?, weights };
    comm.adopt(
        Some(comm.dist_graph_create_adjacent(adjacency, call!("MPI_Dist_graph_create_adjacent"))?),
        new,
    )
}

pub unsafe fn dist_graph_neighbors_count(
    comm: MPI_Comm,
    indegree: Pointer<c_int>,
    outdegree: Pointer<c_int>,
    weighted: Pointer<c_int>,
) -> Result {
    let Adjacency { sources, destinations, weights } = distributed(comm)?;
    indegree.set_exactly(sources.len())?;
    outdegree.set_exactly(destinations.len())?;
    weighted.set(weights.is_some().into())
}

pub unsafe fn dist_graph_neighbors(
    comm: MPI_Comm,
    maxindegree: c_int,
    sources: Pointer<c_int>,
    source_weights: Pointer<c_int>,
    maxoutdegree: c_int,
    destinations: Pointer<c_int>,
    destination_weights: Pointer<c_int>,
) -> Result {
    let adjacency = distributed(comm)?;
    let (ins, outs) = (Number::new(maxindegree, "maxindegree"), Number::new(maxoutdegree, "maxoutdegree"));
    fill_up_to(sources, ins, adjacency.sources.iter().copied().map(rank_out))?;
    fill_up_to(destinations, outs, adjacency.destinations.iter().copied().map(rank_out))?;
    let Some((from, to)) = &adjacency.weights else { return Ok(()) };
    [(source_weights, ins, from), (destination_weights, outs, to)]
        .into_iter()
        .filter(|(array, ..)| ![MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY].contains(&array.raw))
        .try_for_each(|(array, room, weights)| fill_up_to(array, room, weights.iter().copied()))
}
