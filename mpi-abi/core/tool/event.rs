//! Events. There are no types of them and no sources, so no index, name or handle is valid.

use super::state;
use crate::abi::*;

pub fn t_event_get_num(count: Pointer<c_int>) -> Result {
    state::with(|_| count.set(0))
}

pub use t_event_get_num as t_source_get_num;

/// Each row is a code, and functions that fail with it, with one `_` for each parameter.
macro_rules! refusals {
    ($($code:ident: $($function:ident($($parameter:tt)*))*;)*) => {$($(
        pub fn $function($($parameter: impl Sized),*) -> Result {
            state::with(|_| bail!($code, "there are no event types and no sources"))
        }
    )*)*};
}
refusals! {
    MPI_T_ERR_INVALID_NAME: t_event_get_index(_ _);
    MPI_T_ERR_INVALID_INDEX:
        t_source_get_info(_ _ _ _ _ _ _ _ _) t_source_get_timestamp(_ _)
        t_event_get_info(_ _ _ _ _ _ _ _ _ _ _ _) t_event_handle_alloc(_ _ _ _);
    MPI_T_ERR_INVALID_HANDLE:
        t_event_handle_free(_ _ _) t_event_handle_set_info(_ _) t_event_handle_get_info(_ _)
        t_event_register_callback(_ _ _ _ _) t_event_callback_set_info(_ _ _) t_event_callback_get_info(_ _ _)
        t_event_set_dropped_handler(_ _) t_event_read(_ _ _) t_event_copy(_ _) t_event_get_source(_ _)
        t_event_get_timestamp(_ _);
}
