//! The shared-memory transport of rankwire.
