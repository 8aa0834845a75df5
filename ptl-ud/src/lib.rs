//! The datagram transports of rankwire: verbs UD and UDP.
