//! How a rank of rankwire finds its job.
