//! The harness for tests that start real processes.
//!
//! ```no_run
//! use rankwire_tests::{rank_program, run};
//!
//! // In a test, before anything else: each rank re-runs the test up to here, and then the closure.
//! let program = rank_program(|| println!("I am {}", std::env::var("RANKWIRE_RANK").unwrap()));
//! let outcome = run("-n 2 --ptl tcp").args(&program).succeeds();
//! assert_eq!(outcome.sorted_lines(), ["I am 0", "I am 1"]);
//! ```

mod cluster;
mod job;
mod product;
mod rank_program;

pub use cluster::Cluster;
pub use job::{Job, Outcome, Running, is_alive, rankwire, run, send_signal, wait_until};
pub use product::{build_folder, compile_c, compile_c_file, example, rankwire_path, repository};
pub use rank_program::rank_program;
