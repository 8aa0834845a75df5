//! The rankwire command, which starts and watches parallel jobs.

fn main() {}
