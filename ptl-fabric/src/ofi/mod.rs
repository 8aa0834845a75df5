//! A thin face on libfabric: owned objects, and results in place of return codes.

/// Calls an entry of an object's table, as the inline functions in libfabric's headers do.
macro_rules! call {
    ($object:expr, $table:ident.$entry:ident($($argument:expr),*)) => {{
        let object = $object;
        (*(*object).$table).$entry.expect("providers fill their tables")(object.cast(), $($argument),*)
    }};
}

mod domain;
mod endpoint;
mod environment;
mod fid;
mod info;
pub mod library;
mod name;
mod queue;
mod tenancy;
mod wait;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/libfabric.rs"));
}

pub use domain::{Domain, Registration, random};
pub use endpoint::{Buffer, Endpoint, Listener, Remote, Route};
pub use info::{Hints, Info};
pub use queue::{Completion, Event};
pub use tenancy::Tenancy;
