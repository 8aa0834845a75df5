//! The user's running jobs, and what the ranks of one are doing.

mod socket;
mod text;
mod view;

pub use socket::{job, jobs, serve};
pub use view::{JobList, JobStatus, RankStatus};
