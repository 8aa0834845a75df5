//! What the tool interface keeps between calls.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::catalog::Catalog;
use crate::abi::*;
use crate::lock;

/// A handle for a control variable.
#[derive(Clone, Copy)]
pub struct ControlHandle {
    pub index: usize,
    /// The elements that the program's buffer holds.
    pub count: c_int,
}

/// A handle for a performance variable.
pub struct Meter {
    pub name: String,
    /// Whether it can be started, stopped and set. Any other shows the figure as it is.
    pub is_counter: bool,
    /// What it had counted when it was last started, stopped or set.
    pub count: u64,
    /// The figure at that moment, while it runs.
    pub since: Option<u64>,
}

pub struct State {
    /// The calls of `MPI_T_init_thread` that no `MPI_T_finalize` has answered.
    pub users: usize,
    pub catalog: Catalog,
    pub controls: BTreeMap<usize, ControlHandle>,
    pub sessions: BTreeMap<usize, BTreeMap<usize, Meter>>,
    last_handle: usize,
}

pub static STATE: Mutex<Option<State>> = Mutex::new(None);

impl State {
    pub fn new(catalog: Catalog) -> Self {
        let (controls, sessions) = Default::default();
        Self { users: 1, catalog, controls, sessions, last_handle: MPI_T_PVAR_ALL_HANDLES }
    }

    /// A handle that nothing has had before.
    pub fn new_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }
}

pub fn with<T>(act: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    match lock(&STATE).as_mut().filter(|state| state.users > 0) {
        Some(state) => act(state),
        None => bail!(MPI_T_ERR_NOT_INITIALIZED, "called before MPI_T_init_thread, or after MPI_T_finalize"),
    }
}

pub fn invalid_handle(handle: usize) -> Error {
    Error::new(MPI_T_ERR_INVALID_HANDLE, format_args!("handle {handle:#x} was freed or never created"))
}
