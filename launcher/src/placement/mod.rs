//! Which rank runs on which host, and on which of its CPUs.

pub mod batch;
pub mod binding;
pub mod hostfile;
mod hosts;
mod limits;
mod machine;
mod mapping;
mod policy;
mod ranges;
mod slurm;
#[cfg(test)]
mod tests;

pub use binding::Binding;
pub use hosts::{Host, HostList, Settings};
pub use limits::MAX_RANKS;
pub use machine::Machine;
pub use mapping::{map, map_more, rank};
pub use policy::{BindTo, MapBy, RankBy};
pub use slurm::{Allocation, Gpus};
