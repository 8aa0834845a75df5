//! Datatypes: which bytes of memory make up a message, what they mean, and how reductions combine them.
//!
//! A [`Datatype`] is MPI's type map in a normal form. Adjacent bytes are merged as it is built, so a type
//! that covers contiguous memory is known to, however it was described.

mod array;
mod code;
mod construct;
mod copy;
mod datatype;
mod element;
mod external;
mod layout;
pub mod op;
mod runs;
mod section;
mod sequence;
mod shape;
#[cfg(test)]
mod tests;

pub use array::{Distribution, Order, Split, Window};
pub use code::TypeCode;
pub use datatype::{Bounds, Datatype, TypeError};
pub use element::{Element, Float, Scalar};
pub use layout::Layout;
pub use runs::{Stretch, Texture};
pub use section::Section;
