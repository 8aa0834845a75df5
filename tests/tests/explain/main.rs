//! A job explains itself: deadlock reports, crashes, `--strict`, `rankwire status` and `--trace`.

mod alarms;
mod crashes;
mod deadlocks;
mod hosts;
mod status;
mod trace;

use rankwire_tests::{Job, run};

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");

/// Makes ranks check for a deadlock as often as they can.
const EAGER: &str = "--set hang.interval=1ms";

/// `rankwire run OPTIONS scenario WORDS`.
fn scenario(options: &str, words: &str) -> Job {
    run(options).arg(SCENARIO).args(words.split(' '))
}

/// A scenario whose ranks are threads of one process.
fn local(size: usize, words: &str) -> Job {
    Job::new(SCENARIO)
        .args(["--local", &size.to_string()])
        .args(words.split(' '))
        .env("RANKWIRE_HANG_INTERVAL", "1ms")
}

/// Compiles the body of a C `main` that has joined the job at `level`, and knows its `rank`.
fn c_program(level: &str, functions: &str, body: &str) -> std::path::PathBuf {
    rankwire_tests::compile_c(&format!(
        "#include <mpi.h>\n#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n{functions}
        int main(void) {{
            int level, rank;
            MPI_Init_thread(NULL, NULL, {level}, &level);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            {body}
            return MPI_Finalize();
        }}"
    ))
}
