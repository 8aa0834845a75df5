//! The objects that handles stand for, and their tables.

pub mod array;
pub mod attribute;
pub mod comm;
pub mod datatype;
mod device;
pub mod file;
pub mod group;
pub mod handler;
pub mod info;
pub mod op;
pub mod outgoing;
pub mod plan;
pub mod pool;
pub mod predefined;
pub mod rebuild;
pub mod region;
pub mod representation;
pub mod request;
pub mod session;
pub mod setting;
pub mod window;
