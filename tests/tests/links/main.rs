//! Links that heal and are encrypted, between hosts that are namespaces.
//!
//! `RESETS` and `RAIL_FAILURES` say how many faults each test makes, and `SEED` chooses them and their moments.

mod rails;
mod resets;
mod secrecy;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use rankwire_tests::{Cluster, Outcome, Running, compile_c_file, rankwire, wait_until};
use serde_json::Value;
use tempfile::TempDir;

static MIX: LazyLock<PathBuf> = LazyLock::new(|| compile_c_file("tests/tests/links/mix.c"));
const NOTICE: &str = "went on over a new one";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("SEED", 1))
}

/// Two hosts, joined by `eth0` and `eth1`.
fn two_rails() -> Cluster {
    let cluster = Cluster::new(2);
    cluster.add_network("eth1", |host| format!("10.78.0.{}/24", host + 1));
    cluster
}

/// A job that checks its own traffic until it is told to end.
struct Mix {
    job: Running,
    folder: TempDir,
}

impl Mix {
    /// Returns when every pair of ranks has talked.
    fn start(cluster: &Cluster, options: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let job = cluster
            .rankwire(&format!("run --host h0:2,h1 --timeout 1800 {options}"))
            .limit(Duration::from_secs(1900));
        let mix = Self { job: job.arg(&*MIX).arg(folder.path().join("end")).start(), folder };
        mix.goes_on();
        mix
    }

    fn rounds(&self) -> usize {
        self.job.stdout().lines().count()
    }

    /// Waits for the end of a round that has yet to begin.
    #[track_caller]
    fn goes_on(&self) {
        let before = self.rounds();
        wait_until("the job goes on", || {
            let errors = self.job.stderr();
            assert!(errors.lines().all(|line| line.contains(NOTICE)), "{errors}");
            self.rounds() >= before + 2
        });
    }

    /// The sum of a counter of `rankwire status`, over the ranks that answer.
    fn counter(&self, name: &str) -> u64 {
        let status = rankwire(&format!("status {} --json", self.job.pid())).succeeds().stdout;
        let status: Value = serde_json::from_str(&status).unwrap();
        let modules =
            status["ranks"].as_array().unwrap().iter().filter_map(|rank| rank["modules"].as_array());
        modules.flatten().filter_map(|module| module["counters"][name].as_u64()).sum()
    }

    #[track_caller]
    fn finish(self) -> Outcome {
        std::fs::write(self.folder.path().join("end"), "").unwrap();
        self.job.finish().has_code(0)
    }

    /// Checks that the job has counted its healing, ends well, and has said so once.
    #[track_caller]
    fn finish_healed(self) {
        self.goes_on();
        wait_until("the status counts it", || self.counter("links_healed") > 0);
        let outcome = self.finish();
        assert_eq!(outcome.stderr.matches(NOTICE).count(), 1, "{}", outcome.stderr);
    }
}
