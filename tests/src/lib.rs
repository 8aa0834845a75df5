//! Tests of rankwire that start real processes.
