//! The calls on reduction operations.

use crate::abi::*;
use crate::object::op::{Custom, OPS, UserFunction, is_one_sided, is_predefined};

pub fn op_create(function: Option<UserFunction>, commute: c_int, op: Pointer<MPI_Op>) -> Result {
    let Some(function) = function else { bail!(MPI_ERR_ARG, "user_fn is a null pointer") };
    op.check()?.set(OPS.insert(Custom { function, commutative: commute != 0 })?)
}

pub unsafe fn op_commutative(op: MPI_Op, commute: Pointer<c_int>) -> Result {
    commute.set((is_predefined(op) || !is_one_sided(op) && OPS.get(op)?.commutative).into())
}

pub unsafe fn op_free(op: Pointer<MPI_Op>) -> Result {
    let handle = op.get()?;
    if is_predefined(handle) || is_one_sided(handle) {
        bail!(MPI_ERR_OP, "a predefined operation cannot be freed");
    }
    OPS.remove(handle)?;
    op.set(MPI_OP_NULL)
}
