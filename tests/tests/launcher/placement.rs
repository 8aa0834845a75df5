//! Mapping, ranking and binding, on made-up machines of two sockets and on this one.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rankwire_bootstrap::allowed_cpus;
use rankwire_tests::{Cluster, Job, rankwire_path, run};
use tempfile::TempDir;

use crate::{LOCAL_RSH, open_mpi};

/// Two sockets, numbered as Linux does it: the first thread of every core, and then the second ones.
#[derive(Clone, Copy)]
struct Shape {
    numa_per_socket: usize,
    cores_per_numa: usize,
    threads: usize,
}

const SMALL: Shape = Shape { numa_per_socket: 2, cores_per_numa: 2, threads: 2 };
const PLAIN: Shape = Shape { numa_per_socket: 1, cores_per_numa: 6, threads: 1 };

impl Shape {
    fn cores(self) -> usize {
        2 * self.numa_per_socket * self.cores_per_numa
    }

    /// The kernel's view. Of each list of CPUs, only the first matters.
    fn folder(self) -> TempDir {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..self.cores() * self.threads {
            let core = cpu % self.cores();
            for (name, cores) in [
                ("topology/core_siblings_list".into(), self.cores() / 2),
                (format!("node{}/cpulist", core / self.cores_per_numa), self.cores_per_numa),
                ("topology/thread_siblings_list".into(), 1),
            ] {
                let file = root.path().join(format!("cpu{cpu}/{name}"));
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, format!("{}\n", core / cores * cores)).unwrap();
            }
        }
        root
    }

    /// The CPUs in Open MPI's `package[0][core:L0-3]` or `package[0][hwt:L0-1]`, whose numbers are hwloc's.
    fn cpus(self, bound: &str) -> BTreeSet<usize> {
        let lists = bound.split(['[', ']']).filter_map(|part| part.split_once(':'));
        let threads = lists.flat_map(|(unit, list)| {
            let width = if unit == "core" { self.threads } else { 1 };
            numbers(&list.replace('L', "")).into_iter().flat_map(move |at| at * width..(at + 1) * width)
        });
        threads.map(|thread| thread / self.threads + thread % self.threads * self.cores()).collect()
    }
}

/// Reads `0-3,8`, and any word as no number.
fn numbers(list: &str) -> BTreeSet<usize> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten().collect()
}

fn dry_run(folder: &Path, options: &str) -> Job {
    run("--dry-run --report-bindings --cpu-folder").arg(folder).args(options.split(' ')).arg("app")
}

#[test]
#[ignore = "needs root, and Open MPI's prefix in OPEN_MPI"]
fn placement_is_open_mpis() {
    let one_host = [
        "--bind-to core",
        "-n 3 --bind-to socket",
        "-n 6 --bind-to numa",
        "--map-by socket",
        "-n 6 --map-by numa",
        "-n 4 --map-by core",
        "-n 5 --map-by hwthread",
        "-n 5 --map-by socket --bind-to core",
        "-n 5 --map-by socket:OVERSUBSCRIBE --rank-by slot --bind-to core",
        "-n 7 --map-by numa --rank-by span --bind-to core",
        "-n 4 --map-by socket --bind-to numa",
        "-n 7 --map-by slot --bind-to socket",
        "-n 30 --map-by socket:OVERSUBSCRIBE",
        "--use-hwthread-cpus --bind-to hwthread",
        "-n 4 --use-hwthread-cpus --bind-to core",
        "-n 4 --use-hwthread-cpus --map-by socket",
        "-n 4 --use-hwthread-cpus --map-by slot:PE=3",
        "--map-by slot:PE=2",
        "-n 2 --map-by slot:PE=4",
        "-n 3 --map-by socket:PE=2",
        "-n 2 --map-by slot:PE=2 --bind-to hwthread",
        "--map-by ppr:2:socket",
        "--map-by ppr:2:socket:PE=2",
        "--map-by ppr:1:numa",
        "--map-by ppr:1:core",
    ];
    let two_hosts = [
        "-n 11 --map-by socket --bind-to core",
        "-n 6 --map-by socket:SPAN --bind-to core",
        "-n 11 --map-by socket --rank-by node --bind-to core",
        "-n 11 --map-by socket --rank-by span --bind-to core",
        "-n 11 --map-by numa --rank-by fill",
        "-n 5 --map-by node --bind-to core",
        "-n 6 --map-by node --rank-by slot --bind-to core",
        "-n 11 --map-by slot --rank-by node --bind-to core",
        "-n 8 --map-by slot:PE=2",
        "-n 4 --map-by node:PE=2",
        "--map-by ppr:2:node --bind-to core",
        "--map-by ppr:2:node:PE=3",
        "--map-by ppr:1:socket --rank-by node",
        "--map-by ppr:2:socket --rank-by span --bind-to core",
    ];
    let two_hosts = two_hosts.map(|options| format!("--host 127.0.0.8:8,127.0.0.9:8 {options}"));
    for shape in [SMALL, PLAIN] {
        let (folder, Shape { numa_per_socket, cores_per_numa, threads }) = (shape.folder(), shape);
        let file = folder.path().join("hwloc.xml");
        Job::new(Path::new(&std::env::var("OPEN_MPI").unwrap()).join("bin/lstopo-no-graphics"))
            .args(["-i", &format!("package:2 numa:{numa_per_socket} core:{cores_per_numa} pu:{threads}")])
            .arg(&file)
            .succeeds();
        let mut differences = Vec::new();
        for options in one_host.into_iter().chain(two_hosts.iter().map(String::as_str)) {
            let job = open_mpi(
                "mpirun",
                "--runtime-options donotlaunch --display map --prtemca hwloc_use_topo_file",
            );
            let outcome = job.arg(&file).args(options.split(' ')).arg("true").finish();
            let (mut host, mut theirs) = ("", BTreeSet::new());
            for line in outcome.stdout.lines() {
                if let Some(rest) = line.strip_prefix("Data for node: ") {
                    host = rest.split_whitespace().next().unwrap();
                } else if let Some((_, rest)) = line.split_once("Process rank: ") {
                    let (rank, bound) = rest.split_once(' ').unwrap();
                    theirs.insert((rank.to_owned(), host.ends_with(".0.9"), shape.cpus(bound)));
                }
            }
            let place = |line: &str| {
                let words: Vec<_> = line.split(' ').collect();
                (words[0].to_owned(), words[1].ends_with(".0.9"), numbers(words[2]))
            };
            let ours: BTreeSet<_> =
                dry_run(folder.path(), options).succeeds().stdout.lines().map(place).collect();
            if ours != theirs {
                differences
                    .push(format!("{options}\n  ours {ours:?}\ntheirs {theirs:?}\n{}", outcome.stderr));
            }
        }
        assert!(differences.is_empty(), "with {} cores:\n{}", shape.cores(), differences.join("\n"));
    }
}

#[test]
fn ranks_get_the_cpus_that_the_options_say() {
    let folder = SMALL.folder();
    for (options, expected) in [
        ("-n 3 --bind-to socket", "0-3,8-11 0-3,8-11 4-7,12-15"),
        ("--map-by ppr:1:socket:pe=2", "0-1,8-9 4-5,12-13"),
        ("-npersocket 1 -bind-to-core", "0,8 4,12"),
        ("-n 3 --map-by socket --rank-by socket --bind-to core:overload-allowed", "0,8 4,12 1,9"),
        ("-n 2 --map-by ppr:2:node:OVERSUBSCRIBE", "unbound unbound"),
        // Open MPI 5 refuses these.
        ("-n 9 --bind-to hwthread", "0 1 2 3 4 5 6 7 8"),
        ("-n 2 --map-by numa --bind-to socket", "0-3,8-11 0-3,8-11"),
        ("-n 4 --cpus-per-rank 4", "0-1,8-9 2-3,10-11 4-5,12-13 6-7,14-15"),
        ("-n 1 --cpus-per-rank 6", "0-5,8-13"),
        // Hydra's.
        ("-n 2 -bind-to core:2", "0-1,8-9 2-3,10-11"),
        ("-n 3 -bind-to user:3,0+4-5", "3 0,4-5 3"),
    ] {
        let stdout = dry_run(folder.path(), options).succeeds().stdout;
        let cpus: Vec<_> = stdout.lines().map(|line| line.rsplit(' ').next().unwrap()).collect();
        assert_eq!(cpus.join(" "), expected, "{options}");
    }
    for (options, cause) in [
        ("--map-by rack", "none of slot, node, ppr, socket"),
        ("--map-by ppr:2", "ppr:2:node"),
        ("--map-by slot:PE=0", "not a number"),
        ("--map-by slot:NOLOCAL", "none of PE=N"),
        ("--bind-to socket:2", "cannot read \"2\""),
        ("--bind-to user:16", "may not use CPU 16"),
        ("-n 1 --map-by numa:PE=3", "has 2 cores in the part"),
        ("-n 3 --host a:2 --map-by :NOOVERSUBSCRIBE", "slots allow 2"),
    ] {
        dry_run(folder.path(), options).exits_with(2).says(cause);
    }
}

#[test]
fn a_hostfile_binds_each_host_in_its_own_way() {
    let folder = SMALL.folder();
    let file = folder.path().join("hosts");
    fs::write(&file, "a:3 binding=socket\nb:2 BINDING = user:5, 1\nc\n").unwrap();
    let listing =
        |more: &str| dry_run(folder.path(), &format!("-f {}{more}", file.display())).succeeds().stdout;
    assert_eq!(listing(""), "0 a 0-3,8-11\n1 a 4-7,12-15\n2 a 0-3,8-11\n3 b 5\n4 b 1\n5 c unbound\n");
    assert_eq!(listing(" --bind-to none").matches("unbound").count(), 6);
}

/// Jobs of tests that ran side by side would take each other's CPUs, so all that bind here are in this one.
#[test]
fn bound_ranks_take_different_cpus_and_report_them() {
    let script = "sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status";
    let all = Job::new("sh").args(["-c", script]).succeeds().stdout;
    let cpus = allowed_cpus();
    let outcome = run(&format!("-n {} --bind-to hwthread", cpus.len())).sh(script).succeeds();
    let mut bound: Vec<usize> = outcome.stdout.lines().map(|line| line.parse().unwrap()).collect();
    bound.sort_unstable();
    assert_eq!(bound, cpus);
    assert_eq!(run("-n 1").sh(script).succeeds().stdout, all);
    assert_eq!(run(&format!("-n 1 --cpus-per-rank {}", cpus.len())).sh(script).succeeds().stdout, all);
    run("-n 1 --cpus-per-rank 9999 true").exits_with(2).says("a rank is to have 9999 CPUs");

    let script = "echo $RANKWIRE_RANK $(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)";
    for part in ["socket", "numa", "l2cache", "core", "hwthread"] {
        let outcome = run("--host localhost:2 --report-bindings --bind-to").arg(part).sh(script).succeeds();
        assert_eq!(outcome.stdout.lines().count(), 2);
        for (rank, cpus) in outcome.stdout.lines().filter_map(|line| line.split_once(' ')) {
            let noun = if numbers(cpus).len() == 1 { "CPU" } else { "CPUs" };
            let report = format!("rank {rank} on localhost is bound to {noun} {cpus}\n");
            assert!(outcome.stderr.contains(&report), "{outcome}");
        }
    }
    run("--host localhost --report-bindings true").succeeds().says("rank 0 on localhost is not bound");
}

#[test]
#[ignore = "needs root, for a network namespace, and two CPUs"]
fn bound_jobs_take_free_cpus_or_say_that_they_share() {
    // In a namespace of its own, no other test's job holds a CPU.
    let cluster = Cluster::new(1);
    let cpus = allowed_cpus();
    let start = |ranks: usize| {
        let job = cluster.on(0).arg(rankwire_path()).args([
            "run",
            "--bind-to",
            "hwthread",
            "-n",
            &ranks.to_string(),
        ]);
        let job = job.sh("grep Cpus_allowed_list /proc/self/status; cat").start();
        (job.wait_for_lines(ranks), job)
    };
    let ((one, first), (rest, second), (_, third)) = (start(1), start(cpus.len() - 1), start(1));
    assert!(!rest.contains(&one[0]), "{one:?} {rest:?}");
    third.finish().has_code(0).says(&format!("this job shares CPU {} with another", cpus[0]));
    assert_eq!(first.finish().stderr, "");
    let (freed, fourth) = start(1);
    assert_eq!((freed, fourth.finish().stderr + &second.finish().stderr), (one, String::new()));
}

#[test]
fn each_host_is_asked_how_many_parts_it_has() {
    // This "host" has one CPU, however many the launcher has.
    let rsh = format!("taskset -c {} {LOCAL_RSH}", allowed_cpus()[0]);
    let outcome = run("--host far,localhost --map-by ppr:2:hwthread --bind-to none --rsh")
        .arg(rsh)
        .arg("echo")
        .succeeds();
    assert_eq!(outcome.stdout.lines().count(), 2 + 2 * allowed_cpus().len());
    let job = |rsh| run("--host far --map-by ppr:1:socket --connect-timeout").args(rsh).arg("true");
    job(["60", "--rsh", "sh -c 'echo denied >&2; exit 255'"]).fails().says("cannot ask far").says("denied");
    job(["0.1", "--rsh", "sh -c 'sleep 600'"]).fails().says("no answer");
}
