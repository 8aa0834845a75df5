//! The callbacks of generalized requests and data representations: C functions that call the program's subroutines.

use std::mem::transmute;

use super::argument::Argument;
use super::procedures::is_null_conversion;
use super::text::Text;
use crate::abi::*;
use crate::entry_points as c;

/// What C passes to each callback: the three subroutines that the program gave, and its own state.
#[derive(Clone, Copy)]
struct State([Argument; 3], isize);

unsafe fn new_state(subroutines: [Argument; 3], state: Argument) -> *mut State {
    Box::into_raw(Box::new(State(subroutines, state.value())))
}

/// Calls a subroutine with these arguments and `ierror`, and gives the latter.
macro_rules! invoke {
    ($subroutine:expr, $($argument:expr => $Type:ty),*) => {{
        let mut code = MPI_SUCCESS;
        transmute::<Argument, unsafe extern "C" fn($($Type,)* &mut c_int)>($subroutine)($($argument,)* &mut code);
        code
    }};
}

unsafe extern "C" fn query(state: *mut State, status: *mut Status) -> c_int {
    let State([query, ..], mut state) = *state;
    invoke!(query, &mut state => &mut isize, status => *mut Status)
}

unsafe extern "C" fn free(state: *mut State) -> c_int {
    let State([_, free, _], mut state) = *Box::from_raw(state);
    invoke!(free, &mut state => &mut isize)
}

unsafe extern "C" fn cancel(state: *mut State, complete: c_int) -> c_int {
    let State([.., cancel], mut state) = *state;
    invoke!(cancel, &mut state => &mut isize, &mut (complete != 0).into() => &mut c_int)
}

pub unsafe fn grequest_start(
    query_fn: Argument,
    free_fn: Argument,
    cancel_fn: Argument,
    state: Argument,
    request: Argument,
) -> c_int {
    let (state, mut handle) = (new_state([query_fn, free_fn, cancel_fn], state), MPI_REQUEST_NULL);
    let code = c::Grequest_start(query as _, free as _, cancel as _, state.cast(), &mut handle);
    if code != MPI_SUCCESS {
        drop(Box::from_raw(state));
    }
    request.set_handle(handle);
    code
}

/// `WHICH` is 0 for reading and 1 for writing.
unsafe extern "C" fn convert<N, const WHICH: usize>(
    memory: *mut u8,
    datatype: MPI_Datatype,
    mut count: N,
    file: *mut u8,
    mut position: i64,
    state: *mut State,
) -> c_int {
    let State(subroutines, mut state) = *state;
    invoke!(
        subroutines[WHICH],
        memory => *mut u8,
        &mut datatype.to_int() => &mut c_int,
        &mut count => &mut N,
        file => *mut u8,
        &mut position => &mut i64,
        &mut state => &mut isize
    )
}

unsafe extern "C" fn extent(datatype: MPI_Datatype, result: *mut isize, state: *mut State) -> c_int {
    let State([.., extent], mut state) = *state;
    invoke!(extent, &mut datatype.to_int() => &mut c_int, result => *mut isize, &mut state => &mut isize)
}

/// `N` is the type of the counts that the subroutines take.
pub unsafe fn register_datarep<N: Integer>(
    name: Argument,
    read: Argument,
    write: Argument,
    extent_fn: Argument,
    state: Argument,
    name_length: usize,
) -> c_int {
    let register = if N::LARGE { c::Register_datarep_c } else { c::Register_datarep };
    let unless_null = |given, callback| if is_null_conversion(given) { std::ptr::null() } else { callback };
    // A representation is never removed, and so neither is its state.
    let state = new_state([read, write, extent_fn], state);
    let (read, write) = (unless_null(read, convert::<N, 0> as _), unless_null(write, convert::<N, 1> as _));
    let code = register(Text::new(name, name_length).pointer(), read, write, extent as _, state.cast());
    if code != MPI_SUCCESS {
        drop(Box::from_raw(state));
    }
    code
}
