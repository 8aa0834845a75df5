//! The constants that describe the arrays of subarray and distributed datatypes.

use rankwire_datatype::{Distribution, Order};

use crate::abi::*;

pub fn array_order(order: c_int) -> Result<Order> {
    match order {
        MPI_ORDER_C => Ok(Order::C),
        MPI_ORDER_FORTRAN => Ok(Order::Fortran),
        _ => bail!(MPI_ERR_ARG, "order is {order}, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN"),
    }
}

pub fn distribution(kind: c_int, block: c_int) -> Result<Distribution> {
    let block = (block != MPI_DISTRIBUTE_DFLT_DARG).then(|| Number::new(block, "dargs").size()).transpose();
    match kind {
        MPI_DISTRIBUTE_NONE => Ok(Distribution::Whole),
        MPI_DISTRIBUTE_BLOCK => Ok(Distribution::Block(block?)),
        MPI_DISTRIBUTE_CYCLIC => Ok(Distribution::Cyclic(block?)),
        _ => bail!(MPI_ERR_ARG, "distribs holds {kind}, which is no MPI_DISTRIBUTE constant"),
    }
}
