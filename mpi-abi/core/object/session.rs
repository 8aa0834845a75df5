//! Sessions.

use std::sync::Arc;

use super::handler::Handled;
use super::pool::Pool;
use crate::abi::*;

pub static SESSIONS: Table<Session, MPI_Session> = Table::new();

/// All sessions stand on one instance, so this is all that tells them apart.
pub struct Session {
    pub _handled: Handled,
    /// The groups and communicators that come from the session share it.
    pub buffer: Arc<Pool>,
}

pub unsafe fn get(handle: MPI_Session) -> Result<&'static Session> {
    SESSIONS.get(handle)
}
