//! What ranks start with: placement, arguments, variables and cores.

use std::fs;

use rankwire_tests::{Job, rankwire_path, run};

use crate::{LOCAL_RSH, actor, shell};

#[test]
fn ranks_learn_their_places_on_each_host() {
    let job = run("--host a:2,b --map-by node --rsh").arg(LOCAL_RSH);
    let outcome = job.sh("echo $RANKWIRE_RANK $RANKWIRE_SIZE $RANKWIRE_LOCAL_RANK").succeeds();
    assert_eq!(outcome.sorted_lines(), ["0 3 0", "1 3 0", "2 3 1"]);
    assert_eq!(outcome.stderr, "");
}

#[test]
fn arguments_directory_and_variables_reach_other_hosts_unchanged() {
    let folder = tempfile::Builder::new().prefix("a $b '").tempdir().unwrap();
    let outcome = (run("--host far -x UNSET -x SSH_KEPT -x SET=a=b --set tcp.sndbuf=4MiB --rsh")
        .arg(LOCAL_RSH))
    .arg("--")
    .sh(r#"printf '<%s>' "$@" "$(pwd -P)" "$ODD" "$SSH_LEFT" "$SSH_KEPT" "$SET" "$RANKWIRE_TCP_SNDBUF""#)
    .args(["sh", "", "two words", "$HOME `x` \"'\n", ":", "plain", "-np", "--"])
    .env("ODD", "1\n$2")
    .env("SSH_LEFT", "left")
    .env("SSH_KEPT", "kept")
    .current_dir(&folder)
    .succeeds();
    let folder = folder.path().canonicalize().unwrap();
    let arguments = "<><two words><$HOME `x` \"'\n><:><plain><-np><-->";
    assert_eq!(outcome.stdout, format!("{arguments}<{}><1\n$2><><kept><a=b><4MiB>", folder.display()));
}

#[test]
fn several_programs_form_one_job() {
    let outcome =
        run("-n 1").arg(actor()).args(["hello", ":", "-np", "2"]).arg(actor()).arg("hello").succeeds();
    assert_eq!(outcome.sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
    let outcome = run("-n 1 -env V a printenv V : -n 2 -env V b printenv V").succeeds();
    assert_eq!(outcome.sorted_lines(), ["a", "b", "b"]);
    run("true : -n 1 true").exits_with(2).says("its own -n");
}

#[test]
fn a_lone_colon_always_separates_programs() {
    let outcome =
        run("-x V=a -x W=w -n 1 printenv V W : -x V=b -n 1 printenv V W : --wdir / -n 1 pwd").succeeds();
    assert_eq!(outcome.sorted_lines(), ["/", "a", "b", "w", "w"]);
    run("-n 1 echo a : b").exits_with(2).says("put `--` before the program");
    for words in ["-n 1 true :", "-n 1 true : : -n 1 true", "-n 1 true : --ppn 2 true"] {
        run(words).exits_with(2).says("`:`");
    }
    assert_eq!(run("-n 1 -- echo a : -n 1 b").succeeds().stdout, "a : -n 1 b\n");
    assert_eq!(run("-n 1 echo -- a : -n 1 -- echo b : c").succeeds().sorted_lines(), ["-- a", "b : c"]);
}

#[test]
fn each_program_may_have_its_own_hosts() {
    let hosts = |words: &str| run("--dry-run").args(words.split(' ')).succeeds().stdout.replace('\n', " ");
    assert_eq!(hosts("-host a:2 x : -host b,A y"), "0 a 1 a 2 b 3 a ");
    assert_eq!(hosts("-host a,b -n 1 x : -n 2 -H c y : -n 1 z"), "0 a 1 c 2 c 3 b ");
    let job =
        run("--rsh").arg(LOCAL_RSH).args(["-host", "a"]).arg(actor()).args(["hello", ":", "-host", "b,a"]);
    assert_eq!(job.arg(actor()).arg("hello").succeeds().sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
}

#[test]
fn a_program_that_takes_its_parents_place_is_named_as_the_cause() {
    // In the first the child plays the whole part. In the second, rank 1 is left waiting for the real rank 0.
    for part in ["hello", "hold"] {
        let job = run("--host localhost:2 --set hang.interval=50ms").arg(actor()).arg(part);
        let outcome = job.env("BEFORE_INIT", format!("{} hello", actor().display())).fails();
        let first = outcome.stderr.lines().find(|line| !line.contains("MPI_")).unwrap_or_default();
        assert!(
            first.starts_with("rankwire: rank 0 on localhost (") && first.contains("before its own init"),
            "{outcome}"
        );
        assert!(!outcome.stderr.contains("without calling init"), "{outcome}");
    }
}

#[test]
fn a_wrapper_that_runs_more_programs_on_one_rank_is_told_so() {
    let job = run("--host localhost:2").sh("$0 hello; [ $RANKWIRE_RANK = 1 ] || $0 hello").arg(actor());
    job.exits_with(1).says("rank 0 on localhost called init once more than rank 1");
}

#[test]
fn a_wrapper_can_run_two_mpi_programs_in_turn() {
    let outcome = run("-n 2").sh("$0 hello && $0 hello").arg(actor()).succeeds();
    assert_eq!(outcome.sorted_lines(), ["0 of 2", "0 of 2", "1 of 2", "1 of 2"]);
}

#[test]
fn a_child_of_a_rank_cannot_take_its_place() {
    let child = format!("{} hello", actor().display());
    let outcome = run("-n 2").arg(actor()).args(["child", &child]).succeeds().says("rankwire run -n 1");
    assert!(!outcome.sorted_lines().contains(&"0"), "{outcome}");
    let nested = format!("{} run -n 1 {child}", rankwire_path().display());
    let outcome = run("-n 2").arg(actor()).args(["child", &nested]).succeeds();
    assert_eq!(outcome.sorted_lines(), ["0", "0", "0 of 1", "0 of 1"]);
}

#[test]
fn tasks_of_a_launcher_without_pmi_do_not_run_alone() {
    let under = |variables: &str| Job::new("env").args(variables.split(' '));
    for (variables, words) in [
        ("SLURM_STEP_NUM_TASKS=2", "--mpi=pmi2"),
        ("SLURM_STEP_NUM_TASKS=2 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0", "--mpi=pmi2"),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=other", "PMIX_RANK"),
        ("OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=0", "Open MPI"),
        ("PALS_RANKID=0", "PALS"),
        ("ALPS_APP_PE=0", "aprun"),
        ("PMI_RANK=0", "PMI_RANK"),
        ("PMI_PORT=127.0.0.1:1 MPI_LOCALNRANKS=1", "Hydra"),
        ("PMI_PORT=127.0.0.1:1", "PMI_PORT"),
        ("JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=4", "jsrun"),
        ("MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2", "MVAPICH"),
        ("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2", "pmi=simple"),
    ] {
        assert_eq!(under(variables).arg(actor()).arg("hello").fails().says(words).stdout, "");
        let nested = under(variables).arg(rankwire_path()).args(["run", "-n", "2"]).arg(actor()).arg("hello");
        assert_eq!(nested.succeeds().sorted_lines(), ["0 of 2", "1 of 2"]);
    }
    for variables in [
        "SLURM_NTASKS=2 SLURM_PROCID=0",
        "PBS_NODEFILE=/none PBS_NP=4 LSB_DJOB_NUMPROC=4 NSLOTS=4 PMIX_MCA_gds=hash PMI_RANK=",
        "SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0",
        "OMPI_COMM_WORLD_SIZE=1 PRTE_LAUNCHED=1 PMIX_RANK=0",
        "PALS_RANKID=0 PMI_RANK=0 PMI_SIZE=1",
    ] {
        under(variables).arg(actor()).arg("hello").succeeds().prints("0 of 1");
    }
}

#[test]
fn a_dry_run_reads_a_hostfile_and_contacts_no_host() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}me@a.invalid SLOTS = 2\r\n# none\r\n[::1]:1").unwrap();
    let dry_run = || run("--dry-run --rsh false --hostfile").arg(file.path()).arg("app");
    assert_eq!(dry_run().succeeds().stdout, "0 a.invalid\n1 a.invalid\n2 ::1\n");
    fs::write(&file, "a\nb slots=x\n").unwrap();
    dry_run().exits_with(2).says(&format!("{}:2: ", file.path().display()));
}

#[test]
fn a_slurm_allocation_gives_the_hosts_and_the_size() {
    let job =
        run("--dry-run app").env("SLURM_JOB_NODELIST", "b[09-10],c").env("SLURM_TASKS_PER_NODE", "2(x2),1");
    assert_eq!(job.succeeds().stdout, "0 b09\n1 b09\n2 b10\n3 b10\n4 c\n");
}

#[test]
fn other_schedulers_give_the_hosts_and_the_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let within = |variable: &str, text: &str, words: &str| {
        fs::write(&file, text).unwrap();
        run(words)
            .env(variable, if variable.ends_with("FILE") { file.path().as_os_str() } else { text.as_ref() })
    };
    for (variable, text) in [
        ("PBS_NODEFILE", "a.invalid\nb\na.invalid\n"),
        ("LSB_MCPU_HOSTS", "a.invalid 2 b 1 "),
        (
            "PE_HOSTFILE",
            "\u{feff}a.invalid 1 all.q@a UNDEFINED\r\n\r\nb\t1 all.q@b 0,0:0,1\r\na.invalid 1 long.q@a <NULL>",
        ),
    ] {
        assert_eq!(
            within(variable, text, "--dry-run app").succeeds().stdout,
            "0 a.invalid\n1 a.invalid\n2 b\n"
        );
        assert_eq!(within(variable, text, "--dry-run --host c app").succeeds().stdout, "0 c\n");
    }
    within("PBS_NODEFILE", "", "--dry-run app").exits_with(2).says("PBS_NODEFILE: ").says("names no host");
    within("LSB_MCPU_HOSTS", "a 2 b", "--dry-run app").exits_with(2).says("slots must follow \"b\"");
    within("PE_HOSTFILE", "a 1 q\nb q\n", "--dry-run app").exits_with(2).says(":2: \"q\" is not a number");

    let own = rankwire_bootstrap::host_name();
    let listed = if own.contains('.') { own } else { own + ".invalid" };
    let job = within("PBS_NODEFILE", &format!("{listed}\n{listed}\n"), "--rsh false");
    assert_eq!(job.arg(actor()).arg("hello").succeeds().sorted_lines(), ["0 of 2", "1 of 2"]);
}

#[test]
fn mpirun_takes_the_flags_of_other_launchers() {
    let folder = tempfile::tempdir().unwrap();
    let mpirun = folder.path().join("mpirun");
    std::os::unix::fs::symlink(rankwire_path(), &mpirun).unwrap();
    fs::write(folder.path().join("hosts"), "localhost\n").unwrap();
    for file_flag in ["-f", "-machinefile", "-hostfile"] {
        let flags =
            format!("--oversubscribe --allow-run-as-root {file_flag} hosts -ppn 2 -wdir / -genv V -np");
        let outcome =
            Job::new(&mpirun).args(flags.split(' ')).sh("echo $V $(pwd)").current_dir(&folder).succeeds();
        assert_eq!(outcome.stdout, "-np /\n-np /\n");
    }
}

#[test]
fn a_job_that_cannot_start_says_why_in_one_line() {
    for (words, code, cause) in [
        ("-n 4 no-such-program", 127, "\"no-such-program\""),
        ("-n 4 --keep-going ./no-such-program", 127, "no such file"),
        ("-n 4 /etc/passwd", 126, "chmod +x"),
        ("-n 4 --wdir /no/such/folder true", 1, "--wdir"),
        ("--host a --rsh no-such-shell true", 1, "--rsh"),
        ("--host=-v true", 2, "not a host name"),
        ("--set tcp.sndbf=1 true", 2, "tcp.sndbuf"),
        ("--set tcp.sndbuf=much true", 2, "\"much\""),
        ("--ptl shm,tpc true", 2, "tcp"),
        ("--set pigeon.sndbuf=1 true", 2, "unknown parameter"),
        ("-x =1 true", 2, "not the name of a variable"),
    ] {
        let outcome = run(words).exits_with(code).says(cause);
        assert_eq!((outcome.stderr.lines().count(), outcome.stdout.as_str()), (1, ""), "{outcome}");
    }
}

#[test]
fn a_host_that_fails_is_named_with_the_words_of_its_shell() {
    let refusing = "sh -c 'echo Permission denied >&2; exit 255'";
    let outcome = run("--host localhost,far --rsh").arg(refusing).args(["echo", "started"]).exits_with(1);
    assert_eq!(outcome.says("cannot start on far").says("Permission denied").stdout, "");
    run("--host far --connect-timeout 0.1 --rsh")
        .args(["sh -c 'sleep 600'", "true"])
        .exits_with(1)
        .says("no answer");
    run("--host far --agent-path /no/rankwire --rsh")
        .args([LOCAL_RSH, "true"])
        .exits_with(1)
        .says("--agent-path");
}

#[test]
fn the_soft_limit_on_descriptors_is_raised_and_the_hard_one_explained() {
    assert_eq!(shell("ulimit -Sn 64; $R run -n 20 sh -c 'ulimit -Sn'").succeeds().stdout, "64\n".repeat(20));
    shell("ulimit -n 64; $R run -n 20 true").exits_with(1).says("need 112 open files");
}

#[test]
fn a_program_built_against_another_mpi_loads_our_library() {
    let folder = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
    let script = r#"set -e
        mkdir other bin lib
        echo 'int MPI_Initialized(int *flag) { return 42; }' >other.c
        echo 'int MPI_Initialized(int *); int main(void) { int flag; return MPI_Initialized(&flag); }' >main.c
        cc -shared -fPIC -Wl,-soname,libmpi_abi.so.1 other.c -o other/libmpi_abi.so.1
        cp "$R" bin; cp "$(dirname "$R")"/{libmpi_abi.so.1,librankwire_swap.so} lib; cp -r "$(dirname "$R")/include" .
        for tags in enable disable; do
            cc main.c other/libmpi_abi.so.1 -Wl,--$tags-new-dtags,-rpath,'$ORIGIN/other' -o main
            ./main || echo $?
            "$R" run -n 1 ./main
            bin/rankwire run -n 1 env ./main
        done"#;
    assert_eq!(shell(script).current_dir(&folder).succeeds().stdout, "42\n42\n");
}
