//! The TCP transport of rankwire.
