//! The contract between rankwire and its transports.
