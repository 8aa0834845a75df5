//! Standard input, output and error.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rankwire_tests::{rankwire_path, run};

use crate::{LOCAL_RSH, shell};

#[test]
fn rank_0_alone_gets_the_input_byte_for_byte() {
    let mut bytes = vec![0; 3_000_001];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    for hosts in ["localhost:3", "a,b"] {
        let outcome = run("--host").args([hosts, "--rsh", LOCAL_RSH, "cat"]).input(bytes.clone()).succeeds();
        assert!(outcome.stdout_bytes == bytes, "{} bytes came back", outcome.stdout_bytes.len());
    }
}

#[test]
fn a_job_uses_up_only_the_input_that_rank_0_reads() {
    // The shell's `read` takes one line and no more, and `head -c` an exact number of bytes.
    let script = r#"job() { $R run --host $HOST:2 --rsh "$RSH" "$@"; }
        job true; read line; echo "outer $line"
        job sh -c '! read line || echo "inner $line"'
        job sh -c 'head -c 300000 >/dev/null'
        job sh -c 'exec <&-'; wc -c"#;
    let text = format!("1\n2\n{}", "x".repeat(400_000));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &text).unwrap();
    for (host, source) in
        [("localhost", "exec <$FILE"), ("far", "exec <$FILE"), ("localhost", ":"), ("far", ":")]
    {
        let job = shell(&format!("{source}; {script}")).env("FILE", file.path()).input(text.clone());
        let outcome = job.env("HOST", host).env("RSH", LOCAL_RSH).succeeds();
        assert_eq!(outcome.stdout, "outer 1\ninner 2\n100000\n", "{host} {source}");
    }
    let each = shell("seq 3 | while read x; do $R run -n 2 true; echo $x; done");
    assert_eq!(each.succeeds().stdout, "1\n2\n3\n");
}

#[test]
fn input_from_a_socket_is_left_too() {
    let (mut ours, mut theirs) = UnixStream::pair().unwrap();
    ours.write_all(b"1\n2\n").unwrap();
    drop(ours);
    let outcome = Command::new(rankwire_path())
        .args(["run", "-n", "1", "--timeout", "60", "sh", "-c", "read line; echo $line"])
        .stdin(OwnedFd::from(theirs.try_clone().unwrap()))
        .output();
    assert_eq!(outcome.unwrap().stdout, b"1\n");
    assert_eq!(std::io::read_to_string(&mut theirs).unwrap(), "2\n");
}

#[test]
fn long_lines_never_mix() {
    let script = r"for i in 1 2 3; do head -c 1000000 /dev/zero | tr '\0' $RANKWIRE_RANK; echo; done";
    let outcome = run("-n 4 --tag-output").sh(script).succeeds();
    let expected =
        (0..12).map(|line| format!("[{0}] {1}", line / 3, (line / 3).to_string().repeat(1_000_000)));
    assert!(outcome.sorted_lines().into_iter().eq(expected));
}

#[test]
fn buffered_lines_stay_whole_and_are_drained_when_both_streams_are_one_pipe() {
    let outcome = shell("$R run -n 4 sh -c 'seq 100000 150000; seq 100000 100999 >&2' 2>&1").succeeds();
    assert_eq!(outcome.stdout.lines().count(), 4 * 51_001);
    assert_eq!(outcome.stdout.lines().find(|line| line.len() != 6), None);
}

#[test]
fn last_lines_without_a_newline_stay_apart() {
    let outcome = run("-n 3").sh("printf $RANKWIRE_RANK; printf e >&2").succeeds();
    assert_eq!((outcome.sorted_lines(), outcome.stderr.as_str()), (vec!["0", "1", "2"], "e\ne\ne"));
}

#[test]
fn a_prompt_appears_before_its_answer() {
    let mut job = run("-n 2")
        .sh(r#"[ $RANKWIRE_RANK = 1 ] || { printf 'name? '; read name; echo "hi $name"; }"#)
        .start();
    job.wait_for("name? ");
    job.write("you\n");
    assert_eq!(job.finish().has_code(0).stdout, "name? hi you\n");
}

#[test]
fn a_closed_or_full_output_ends_the_job() {
    let outcome = shell("$R run -n 2 yes | head -1; exit ${PIPESTATUS[0]}").exits_with(141);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("y\n", ""));
    shell("$R run -n 1 echo lost >/dev/full").exits_with(1).says("No space left");
}

#[test]
fn a_time_out_works_while_nobody_reads_the_output() {
    let script =
        "cd $(mktemp -d); mkfifo out; exec 3<>out; rm -r $PWD; cd /; $R run -n 2 --timeout 0.3 yes >&3";
    shell(script).exits_with(124).says("timed out");
}
