//! An error's way from an implementation to the caller's error handler.

pub mod code;
pub mod handler;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::*;
use crate::types::error::Failure;

/// Runs the implementation of `call`, and turns its error or panic into a call of the error handler.
#[inline(always)]
pub unsafe fn enter(call: &'static str, owner: Owner, body: impl FnOnce() -> Result) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => MPI_SUCCESS,
        Ok(Err(error)) => raise(call, owner, error),
        Err(panic) => raise(call, owner, panicked(panic)),
    }
}

#[cold]
#[inline(never)]
fn panicked(panic: Box<dyn std::any::Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::new(MPI_ERR_INTERN, format_args!("a bug in rankwire: {}", text.unwrap_or("a panic")))
}

#[cold]
#[inline(never)]
unsafe fn raise(call: &str, owner: Owner, error: Error) -> c_int {
    let Failure { code, message, owner: chosen, handler } = error.into_failure();
    // The runtime's collectives name the call themselves.
    let message = if message.starts_with(call) { message } else { format!("{call}: {message}") };
    // The tool interface has codes of its own, and no error handlers.
    let is_tool = call.starts_with("MPI_T_");
    let code = if is_tool && code == MPI_ERR_ARG { MPI_T_ERR_INVALID } else { code };
    code::remember(code, &message);
    match handler {
        _ if is_tool => {}
        Some(handler) => handler::call(handler, chosen.unwrap_or(owner), code, &message),
        None => handler::invoke(chosen.unwrap_or(owner), code, &message),
    }
    code
}
