//! The engine, communicators and collectives behind rankwire's Rust and C interfaces.

pub mod datatype;
pub mod op;
