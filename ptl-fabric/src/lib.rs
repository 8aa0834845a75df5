//! The libfabric transport of rankwire.
