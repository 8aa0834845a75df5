//! A rank's program inside a test.

use std::ffi::OsString;

const MARK: &str = "TEST_RANK_PROGRAM";

/// Returns a command that runs `body` in a process of its own, for use as a job's program.
///
/// The command re-runs the calling test, in which this call runs `body` and exits: with 0, or with 101
/// after a panic. So call it first, and write the closure in the test function itself. A test may have
/// several, one after the other. Pass values to `body` through the job's environment.
#[track_caller]
pub fn rank_program<F: FnOnce()>(body: F) -> Vec<OsString> {
    let place = std::panic::Location::caller().to_string();
    if std::env::var(MARK).is_ok_and(|wanted| wanted == place) {
        body();
        std::process::exit(0);
    }
    let path = std::any::type_name::<F>().trim_end_matches("::{{closure}}");
    let test = path.split_once("::").expect("a closure's name starts with its crate").1;
    let mut command =
        vec!["env".into(), format!("{MARK}={place}").into(), std::env::current_exe().unwrap().into()];
    command.extend(
        [test, "--exact", "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"].map(Into::into),
    );
    command
}

/// Removes what the test framework prints in each rank before the body runs.
pub(crate) fn without_preamble(stdout: &str) -> String {
    assert!(
        !stdout.contains("running 0 tests"),
        "the closure of rank_program must be written in a test function"
    );
    let is_preamble = |line: &str| line.ends_with("running 1 test\n");
    if !stdout.split_inclusive('\n').any(is_preamble) {
        return stdout.into();
    }
    let is_blank = |line: &str| line == "\n" || (line.starts_with('[') && line.ends_with("] \n"));
    stdout.split_inclusive('\n').filter(|line| !is_preamble(line) && !is_blank(line)).collect()
}
