//! The tool interface, `MPI_T`. It works before `MPI_Init` too, and its errors go to no handler.

mod catalog;
pub mod category;
pub mod control;
pub mod event;
mod figure;
pub mod performance;
mod state;
mod text;

use self::catalog::Catalog;
use self::state::{STATE, State};
use crate::abi::*;
use crate::lock;

pub fn t_init_thread(required: c_int, provided: Pointer<c_int>) -> Result {
    if !matches!(
        required,
        MPI_THREAD_SINGLE | MPI_THREAD_FUNNELED | MPI_THREAD_SERIALIZED | MPI_THREAD_MULTIPLE
    ) {
        bail!(MPI_T_ERR_INVALID, "required is {required}, which is no MPI_THREAD constant");
    }
    let mut state = lock(&STATE);
    match &mut *state {
        Some(state) => state.users += 1,
        None => *state = Some(State::new(Catalog::new()?)),
    }
    provided.set_if_given(required);
    Ok(())
}

/// The last one frees all handles. The catalog is kept, so that an index means the same after another start.
pub fn t_finalize() -> Result {
    state::with(|state| {
        state.users -= 1;
        if state.users == 0 {
            state.controls.clear();
            state.sessions.clear();
        }
        Ok(())
    })
}
