//! The values that a tool gives to parameters before the library starts.

use std::sync::Mutex;

use rankwire_runtime::Options;

use crate::abi::*;
use crate::lock;

struct Written {
    values: Vec<(String, String)>,
    /// The library has started with them.
    are_fixed: bool,
}

static WRITTEN: Mutex<Written> = Mutex::new(Written { values: Vec::new(), are_fixed: false });

/// What the library would start with now.
pub fn options() -> Options {
    Options { values: lock(&WRITTEN).values.clone(), ..Options::default() }
}

/// What the library does start with. No parameter changes after this.
pub fn final_options() -> Options {
    lock(&WRITTEN).are_fixed = true;
    options()
}

pub fn write(name: &str, value: &str) -> Result {
    let mut written = lock(&WRITTEN);
    if written.are_fixed {
        bail!(MPI_T_ERR_CVAR_SET_NEVER, "{name} can be set only before MPI is initialized");
    }
    let mut values = written.values.clone();
    values.retain(|(other, _)| other != name);
    values.push((name.into(), value.into()));
    let options = Options { values, ..Options::default() };
    options.resolve().map_err(|cause| Error::new(MPI_T_ERR_INVALID, format_args!("{cause}")))?;
    written.values = options.values;
    Ok(())
}
