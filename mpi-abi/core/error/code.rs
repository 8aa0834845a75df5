//! Error classes, codes and their texts.
//!
//! The code of a failed call is its class, because programs compare it with `MPI_ERR_...` directly. The
//! details are kept for each thread, and `MPI_Error_string` appends the latest for that class.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::lock;
use crate::types::error::{class_name, code_name};

/// The value of the `MPI_LASTUSEDCODE` attribute.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

/// A class or code that the program added.
struct Added {
    class: c_int,
    text: Option<Vec<u8>>,
}

static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LATEST: RefCell<BTreeMap<c_int, String>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn remember(code: c_int, message: &str) {
    // A call from an exit handler finds the thread's storage gone, and goes without the details.
    let _ = LATEST.try_with(|latest| latest.borrow_mut().insert(code, message.to_owned()));
}

fn meaning(class: c_int) -> Option<&'static str> {
    Some(match class {
        MPI_SUCCESS => "no error",
        MPI_ERR_BUFFER => "invalid buffer",
        MPI_ERR_COUNT => "invalid count",
        MPI_ERR_TYPE => "invalid datatype",
        MPI_ERR_TAG => "invalid tag",
        MPI_ERR_COMM => "invalid communicator",
        MPI_ERR_RANK => "invalid rank",
        MPI_ERR_REQUEST => "invalid request",
        MPI_ERR_ROOT => "invalid root",
        MPI_ERR_GROUP => "invalid group",
        MPI_ERR_OP => "invalid operation",
        MPI_ERR_TOPOLOGY => "invalid topology",
        MPI_ERR_DIMS => "invalid dimensions",
        MPI_ERR_ARG => "invalid argument",
        MPI_ERR_TRUNCATE => "message truncated",
        MPI_ERR_INTERN => "internal error",
        MPI_ERR_PENDING => "request still pending",
        MPI_ERR_IN_STATUS => "the error is in a status",
        MPI_ERR_NO_MEM => "out of memory",
        MPI_ERR_PROC_ABORTED => "a peer has failed",
        MPI_ERR_UNSUPPORTED_OPERATION => "unsupported operation",
        _ => return None,
    })
}

/// The text of a code, without the details of any call.
pub(super) fn text(code: c_int) -> Result<Vec<u8>> {
    match (class_name(code), meaning(code)) {
        (Some(name), Some(meaning)) => Ok(format!("{name}: {meaning}").into()),
        (Some(name), None) => Ok(name.into()),
        (None, _) => with_added(code, |added| added.text.clone().unwrap_or_default()),
    }
}

fn with_added<T>(code: c_int, act: impl FnOnce(&mut Added) -> T) -> Result<T> {
    match lock(&ADDED).get_mut(&code) {
        Some(added) => Ok(act(added)),
        None if class_name(code).is_some() => bail!(MPI_ERR_ARG, "{} is predefined", code_name(code)),
        None => bail!(MPI_ERR_ARG, "{code} is not an error code"),
    }
}

fn class_of(code: c_int) -> Result<c_int> {
    if class_name(code).is_some() { Ok(code) } else { with_added(code, |added| added.class) }
}

pub fn error_class(code: c_int, class: Pointer<c_int>) -> Result {
    class.set(class_of(code)?)
}

pub unsafe fn error_string(code: c_int, string: Pointer<c_char>, len: Pointer<c_int>) -> Result {
    let mut text = text(code)?;
    let latest = LATEST.try_with(|latest| latest.borrow().get(&code).cloned());
    if let (Some(_), Ok(Some(details))) = (class_name(code), latest) {
        text.extend(format!("; last seen in {details}").bytes());
    }
    len.set(string.set_text(&text, MPI_MAX_ERROR_STRING)?)
}

fn add(class: Option<c_int>) -> c_int {
    let mut added = lock(&ADDED);
    let code = added.keys().next_back().unwrap_or(&MPI_ERR_LASTCODE) + 1;
    added.insert(code, Added { class: class.unwrap_or(code), text: None });
    LAST_USED.store(code, Relaxed);
    code
}

pub fn add_error_class(class: Pointer<c_int>) -> Result {
    class.check()?.set(add(None))
}

pub fn add_error_code(class: c_int, code: Pointer<c_int>) -> Result {
    if class_of(class)? != class {
        bail!(MPI_ERR_ARG, "{class} is an error code, not a class");
    }
    code.check()?.set(add(Some(class)))
}

pub unsafe fn add_error_string(code: c_int, string: Pointer<c_char>) -> Result {
    let text = string.text()?;
    if text.len() >= MPI_MAX_ERROR_STRING as usize {
        bail!(MPI_ERR_ARG, "string has {} bytes, more than MPI_MAX_ERROR_STRING allows", text.len());
    }
    with_added(code, |added| added.text = Some(text.to_vec()))
}

pub fn remove_error_string(code: c_int) -> Result {
    if with_added(code, |added| added.text.take())?.is_none() {
        bail!(MPI_ERR_ARG, "error code {code} has no string");
    }
    Ok(())
}

pub fn remove_error_class(class: c_int) -> Result {
    remove(class, true)
}

pub fn remove_error_code(code: c_int) -> Result {
    remove(code, false)
}

fn remove(code: c_int, is_class: bool) -> Result {
    let (class, has_text) = with_added(code, |added| (added.class, added.text.is_some()))?;
    if (class == code) != is_class {
        bail!(
            MPI_ERR_ARG,
            "{code} is an error {}",
            if is_class { "code, not a class" } else { "class, not a code" }
        );
    }
    let mut added = lock(&ADDED);
    if has_text || added.iter().any(|(other, entry)| *other != code && entry.class == code) {
        bail!(MPI_ERR_ARG, "{code} still has a string or codes; remove those first");
    }
    added.remove(&code);
    LAST_USED.store(*added.keys().next_back().unwrap_or(&MPI_ERR_LASTCODE), Relaxed);
    Ok(())
}
