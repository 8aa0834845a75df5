//! Runs all ranks' schedules in one loop, to check their results and to count their cost.

mod costs;
mod job;
mod machine;
mod properties;
