//! The options and files of job scripts that were written for other launchers.

use std::fs;

use rankwire_tests::{Job, run};
use tempfile::TempDir;

use crate::{LOCAL_RSH, actor};

/// A job in a new folder, where `file` holds the text.
fn beside(text: impl AsRef<[u8]>, words: &str) -> (Job, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), text).unwrap();
    (run(words).current_dir(&folder), folder)
}

#[test]
fn a_variable_is_one_word_or_two() {
    let outcome =
        run("-n 1 -genv A=1=2 -genv B -3 -env C= -env D 4").sh("echo $A $B ${C-unset} $D").succeeds();
    assert_eq!(outcome.stdout, "1=2 -3 4\n");
    assert_eq!(run("-n 1 true : -n 1 -env A=b printenv A").succeeds().stdout, "b\n");
}

#[test]
fn the_fork_launcher_runs_every_hosts_ranks_here() {
    let outcome =
        run("-launcher fork -launcher-exec false -hosts a,b:2").arg(actor()).arg("hello").succeeds();
    assert_eq!(outcome.sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
}

#[test]
fn a_file_lists_the_programs() {
    let text = "# two programs\n-genv ALL=x -l\n\n-np 1 -x OWN=a -wdir / sh -c 'echo $ALL $OWN $(pwd)' # first\n\
        -n 2 -genv ALL=x -wdir /usr \\\n  sh -c \"echo $ALL ${OWN-none} $(pwd)\"\n-n 1 -- echo a : b\n-n 1 echo c : -n 1 echo d :";
    let expected = ["[0] x a /", "[1] x none /usr", "[2] x none /usr", "[3] a : b", "[4] c", "[5] d"];
    for (option, text) in
        [("--app", text.into()), ("-configfile", format!("\u{feff}{}", text.replace('\n', "\r\n")))]
    {
        let (job, _folder) = beside(text, &format!("{option} file"));
        assert_eq!(job.succeeds().sorted_lines(), expected);
    }
    let (job, _folder) = beside("-host a:2 x\n-n 1 y\n", "--dry-run --host b --app file");
    assert_eq!(job.succeeds().stdout, "0 a\n1 a\n2 b\n");
}

#[test]
fn a_mistake_in_that_file_gives_its_line() {
    for (line, cause) in [
        (&b"-n two b"[..], "two"),
        (b"-n 2", "a program must follow"),
        (b"-n 1 --bogus b", "--bogus"),
        (b"-n 1 -hostfile other b", "before the first program"),
        (b"-n 1 b 'c", "quote"),
        (b"-n 1 b caf\xe9", "UTF-8"),
    ] {
        let (job, _folder) = beside([b"-n 1 a\n\n", line].concat(), "--app file");
        job.exits_with(2).says("file:3: ").says(cause);
    }
    let (job, _folder) = beside("# nothing\n", "--app file");
    job.exits_with(2).says("names no program");
}

#[test]
fn each_ranks_output_goes_to_its_own_files() {
    let script = "echo out $RANKWIRE_RANK; head -c 600000 /dev/zero >&2";
    for (option, ranks_folder, copies) in [("logs", "logs/1", 2), ("a:b:NOCOPY,nojobid", "a:b", 0)] {
        let (job, folder) = beside("", &format!("-n 2 --output-filename {option}"));
        let read = |name: &str| fs::read_to_string(folder.path().join(ranks_folder).join(name)).unwrap();
        assert_eq!(job.sh(script).succeeds().stdout.lines().count(), copies);
        assert_eq!((read("rank.1/stdout").as_str(), read("rank.0/stderr").len()), ("out 1\n", 600_000));
        run(&format!("-n 2 --output-filename {option} true")).current_dir(&folder).succeeds();
        assert_eq!(read("rank.1/stdout"), "");
    }
    let (job, _folder) = beside("", "-n 1 --output-filename file echo started");
    assert_eq!(job.exits_with(2).says("--output-filename").stdout, "");
}

#[test]
fn a_hostfile_gives_the_port_of_ssh() {
    let (job, _folder) = beside("localhost port=2222", "-f file --rsh");
    job.args(["sh -c 'echo $0 $1 $2 >&2; exit 255'", "true"]).exits_with(1).says("-p 2222 localhost");
}

#[test]
fn a_hostfile_gives_each_hosts_interface() {
    let hosts = "a ifhn=127.0.0.1\nb ifhn=lo\n";
    let (job, _folder) = beside(hosts, "-f file --ptl tcp --rsh");
    let outcome = job.arg(LOCAL_RSH).sh("echo $RANKWIRE_TCP_IF_INCLUDE; $0 hello").arg(actor()).succeeds();
    assert_eq!(outcome.sorted_lines(), ["0 of 2", "1 of 2", "127.0.0.1", "lo"]);
    let (job, _folder) =
        beside(hosts, "-f file -launcher fork -iface 127.0.0.0/8 printenv RANKWIRE_TCP_IF_INCLUDE");
    assert_eq!(job.succeeds().stdout, "127.0.0.0/8\n".repeat(2));
}
