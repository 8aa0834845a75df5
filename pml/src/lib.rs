//! Matching, fragmentation, acks and credits for rankwire.
