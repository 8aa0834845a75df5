//! The objects that handles stand for, and their tables.

pub mod attribute;
pub mod comm;
pub mod datatype;
pub mod group;
pub mod handler;
pub mod info;
pub mod op;
pub mod outgoing;
pub mod plan;
pub mod pool;
pub mod predefined;
pub mod region;
pub mod request;
pub mod session;
pub mod window;
