//! Cartesian topologies.

use rankwire_runtime::{Cart, Shape};

use crate::abi::*;
use crate::object::comm::{COMMS, Communicator, communicating};

fn bad_dimensions(error: rankwire_runtime::Error) -> Error {
    Error::from(error).refined(MPI_ERR_DIMS)
}

fn dimensions(ndims: c_int) -> Result<usize> {
    Number::new(ndims, "ndims").size().map_err(|error| error.refined(MPI_ERR_DIMS))
}

unsafe fn flags(flags: Pointer<c_int>, len: usize) -> Result<Vec<bool>> {
    Ok(flags.slice(len)?.iter().map(|flag| *flag != 0).collect())
}

/// A grid that fits in `comm`.
unsafe fn describe(
    comm: &Communicator,
    ndims: c_int,
    dims: Pointer<c_int>,
    periods: Pointer<c_int>,
) -> Result<Cart> {
    let ndims = dimensions(ndims)?;
    let cart = Cart::new(dims.slice(ndims)?, &flags(periods, ndims)?).map_err(bad_dimensions)?;
    if cart.size() > comm.intra()?.size() {
        bail!(MPI_ERR_ARG, "dims is {:?}, but the communicator has only {} ranks", cart.dims(), comm.size());
    }
    Ok(cart)
}

unsafe fn grid(comm: MPI_Comm) -> Result<(&'static Communicator, &'static Cart)> {
    let comm = COMMS.get(comm)?;
    let Some(cart) = comm.cart() else {
        bail!(MPI_ERR_TOPOLOGY, "the communicator has no Cartesian topology")
    };
    Ok((comm, cart))
}

fn check_room(cart: &Cart, maxdims: c_int) -> Result {
    if Number::new(maxdims, "maxdims").size()? < cart.dims().len() {
        bail!(MPI_ERR_ARG, "maxdims is {maxdims}, but the grid has {} dimensions", cart.dims().len());
    }
    Ok(())
}

pub unsafe fn dims_create(size: c_int, ndims: c_int, dims: Pointer<c_int>) -> Result {
    rankwire_runtime::dims_create(size, dims.slice_mut(dimensions(ndims)?)?).map_err(bad_dimensions)
}

pub unsafe fn cart_create(
    comm: MPI_Comm,
    ndims: c_int,
    dims: Pointer<c_int>,
    periods: Pointer<c_int>,
    _reorder: c_int,
    new: Pointer<MPI_Comm>,
) -> Result {
    let comm = communicating(comm)?;
    comm.adopt(comm.cart_create(describe(comm, ndims, dims, periods)?, call!("MPI_Cart_create"))?, new)
}

pub unsafe fn cart_map(
    comm: MPI_Comm,
    ndims: c_int,
    dims: Pointer<c_int>,
    periods: Pointer<c_int>,
    rank: Pointer<c_int>,
) -> Result {
    let comm = COMMS.get(comm)?;
    // A grid with no ranks cannot be made, but programs do ask where they would be in one.
    if dims.slice(dimensions(ndims)?)?.iter().min() == Some(&0) {
        return rank.set(MPI_UNDEFINED);
    }
    rank.set(if comm.rank() < describe(comm, ndims, dims, periods)?.size() {
        comm.rank()
    } else {
        MPI_UNDEFINED
    })
}

pub unsafe fn cart_sub(comm: MPI_Comm, keep: Pointer<c_int>, new: Pointer<MPI_Comm>) -> Result {
    let (comm, cart) = communicating(comm).and(grid(comm))?;
    comm.adopt(Some(comm.cart_sub(&flags(keep, cart.dims().len())?, call!("MPI_Cart_sub"))?), new)
}

pub unsafe fn cart_get(
    comm: MPI_Comm,
    maxdims: c_int,
    dims: Pointer<c_int>,
    periods: Pointer<c_int>,
    coords: Pointer<c_int>,
) -> Result {
    let (comm, cart) = grid(comm)?;
    check_room(cart, maxdims)?;
    dims.fill(cart.dims().iter().copied())?;
    periods.fill(cart.periods().iter().map(|wraps| c_int::from(*wraps)))?;
    coords.fill(cart.coords(comm.rank())?)
}

pub unsafe fn cart_coords(comm: MPI_Comm, rank: c_int, maxdims: c_int, coords: Pointer<c_int>) -> Result {
    let cart = grid(comm)?.1;
    check_room(cart, maxdims)?;
    coords.fill(cart.coords(rank)?)
}

pub unsafe fn cart_rank(comm: MPI_Comm, coords: Pointer<c_int>, rank: Pointer<c_int>) -> Result {
    let cart = grid(comm)?.1;
    rank.set(cart.rank(coords.slice(cart.dims().len())?)?)
}

pub unsafe fn cart_shift(
    comm: MPI_Comm,
    direction: c_int,
    distance: c_int,
    source: Pointer<c_int>,
    dest: Pointer<c_int>,
) -> Result {
    let (comm, cart) = grid(comm)?;
    let (from, to) = cart.shift(comm.rank(), Number::new(direction, "direction").size()?, distance)?;
    source.set(rank_out(from)).and(dest.set(rank_out(to)))
}

pub unsafe fn cartdim_get(comm: MPI_Comm, ndims: Pointer<c_int>) -> Result {
    ndims.set_exactly(grid(comm)?.1.dims().len())
}

pub unsafe fn topo_test(comm: MPI_Comm, topology: Pointer<c_int>) -> Result {
    topology.set(COMMS.get(comm)?.topology().map_or(MPI_UNDEFINED, |topology| match topology.shape {
        Shape::Cart(_) => MPI_CART,
        Shape::Graph(_) => MPI_GRAPH,
        Shape::Distributed => MPI_DIST_GRAPH,
    }))
}
