//! Which library a program gets, shown with a stand-in for another MPI.

use std::fs;

use rankwire_tests::{Job, Outcome, build_folder, rankwire_path};
use tempfile::TempDir;

use crate::source;

const ON_RANKWIRE: &str = "rankwire 2\nrankwire 2\n";

/// A folder with `app`, and `module.so` for `interpreter`, whose `DT_RPATH` leads to another MPI's library.
struct Built(TempDir);

impl Built {
    fn against(library: &str) -> Self {
        let built = Self(tempfile::tempdir().unwrap());
        let world = if library.contains("abi") { "0x101" } else { "0x44000000" };
        let flags = format!("-DWORLD={world} ./{library} -Wl,--disable-new-dtags,-rpath,$ORIGIN");
        fs::write(built.0.path().join("flags"), flags).unwrap();
        built
            .sh(&format!(
                r#"cc -shared -fPIC "$SOURCES/other_mpi.c" -Wl,-soname,{library} -o {library}
            cc "$SOURCES/whose.c" @flags -o app
            cc -shared -fPIC "$SOURCES/whose.c" @flags -o module.so
            cc "$SOURCES/interpreter.c" -ldl -o interpreter"#
            ))
            .succeeds();
        built
    }

    fn sh(&self, script: &str) -> Job {
        let shell = Job::new("sh").args(["-ec", script]).current_dir(self.0.path());
        shell.env("SOURCES", source("")).env("R", rankwire_path()).env("BUILD", build_folder())
    }

    fn run(&self, words: &str) -> Job {
        self.sh(&format!("\"$R\" run -n 2 {words}"))
    }

    #[track_caller]
    fn is_swapped(&self, words: &str) {
        let Outcome { stdout, stderr, .. } = self.run(words).succeeds();
        assert_eq!((&*stdout, &*stderr), (ON_RANKWIRE, ""), "{words}");
    }
}

#[test]
fn a_program_gets_our_library_however_it_finds_its_own() {
    for library in ["libmpi.so.12", "libmpifort.so.12", "libmpich.so.12", "libmpi_abi.so.1"] {
        let built = Built::against(library);
        built.is_swapped("./app");
        built.is_swapped("sh -c 'cd / && LD_LIBRARY_PATH=$OLDPWD $OLDPWD/app'");
        built.is_swapped("./interpreter ./module.so");
        built.is_swapped(&format!("./interpreter \"$PWD/{library}\" ./module.so"));
    }
}

#[test]
fn no_swap_leaves_a_program_its_library_in_silence() {
    let built = Built::against("libmpi.so.12");
    let outcome =
        built.run("--no-swap ./app").env("LD_AUDIT", build_folder().join("librankwire_swap.so")).succeeds();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("other 1\nother 1\n", ""));
}

#[test]
fn one_line_says_when_the_swap_is_impossible() {
    let built = Built::against("libmpi.so.12");
    built.sh(r#"cc -DWORLD=0 "$SOURCES/whose.c" "$SOURCES/other_mpi.c" -o linked-in"#).succeeds();
    for words in ["./linked-in", "env -u LD_AUDIT ./app"] {
        let outcome = built.run(words).succeeds().prints("other 1").says("runs on its own MPI library");
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn a_program_for_open_mpi_is_stopped() {
    let built = Built::against("libmpi.so.40");
    let stopped = |words| built.run(words).exits_with(126).says("was built for Open MPI");
    assert_eq!(stopped("./app").stderr.lines().count(), 1);
    for words in ["sh -c ./app", "./interpreter ./module.so"] {
        assert_eq!(stopped(words).stdout, "");
    }
}

#[test]
fn a_plain_program_of_the_standard_abi_needs_no_auditor() {
    let built = Built::against("libmpi_abi.so.1");
    built.sh(r#"cc "$SOURCES/whose.c" @flags -Wl,--enable-new-dtags -o app"#).succeeds();
    let outcome = built.run("-x LD_DEBUG=files ./app").succeeds().prints("rankwire 2");
    assert!(
        outcome.stderr.contains("file=libmpi_abi") && !outcome.stderr.contains("rankwire_swap"),
        "{outcome}"
    );
}

#[test]
fn a_preloaded_profiler_still_comes_first() {
    let built = Built::against("libmpi.so.12");
    let profiler = r#"int puts(const char *), PMPI_Finalize(void);
        int MPI_Finalize(void) { return puts("profiled"), PMPI_Finalize(); }"#;
    built.sh("cc -shared -fPIC -xc - -o profiler.so").input(profiler).succeeds();
    let outcome = built.run("-x LD_PRELOAD=./profiler.so ./app").succeeds();
    assert_eq!(outcome.sorted_lines(), ["profiled", "profiled", "rankwire 2", "rankwire 2"]);
}

#[test]
fn a_library_with_large_thread_local_variables_still_loads() {
    let built = Built::against("libmpi.so.12");
    let allocator = "__thread char cache[100000]; char *get(void) { return cache; }";
    built.sh("cc -shared -fPIC -ftls-model=initial-exec -xc - -o allocator.so").input(allocator).succeeds();
    let preload = "-x LD_PRELOAD=./allocator.so -x GLIBC_TUNABLES=glibc.malloc.check=0";
    built.is_swapped(&format!("{preload} ./app"));
    let shown = built.run(&format!("{preload} cat /proc/self/comm /proc/self/cmdline")).succeeds();
    shown.prints("cat\n").prints("cat\0/proc/self/comm\0/proc/self/cmdline\0");
}

#[test]
#[ignore = "needs Valgrind and the sanitizers"]
fn the_swap_works_under_valgrind_and_the_sanitizers() {
    let built = Built::against("libmpi.so.12");
    built.is_swapped("valgrind -q --error-exitcode=9 --leak-check=full ./app");
    for sanitizer in ["address", "leak", "thread"] {
        built.sh(&format!(r#"cc -fsanitize={sanitizer} "$SOURCES/whose.c" @flags -o app"#)).succeeds();
        // ThreadSanitizer cannot see the atomics of a library that was built without it.
        built.is_swapped("-x TSAN_OPTIONS=ignore_noninstrumented_modules=1 sh -c ./app");
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_auditor_alone_swaps_under_srun() {
    let built = Built::against("libmpi.so.12");
    let script = r#""$SLURM" srun --mpi=pmi2 -n2 env LD_AUDIT="$BUILD/librankwire_swap.so" "$PWD/app""#;
    let slurm = rankwire_tests::repository().join(".ci/with-slurm");
    assert_eq!(built.sh(script).env("SLURM", slurm).succeeds().stdout, ON_RANKWIRE);
}
