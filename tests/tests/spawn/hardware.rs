//! Splits by the hardware. The crate `bootstrap` tests the reading of a larger machine.

use rankwire_tests::{compile_c_file, run};

#[test]
fn ranks_are_split_by_where_they_may_run() {
    let program = compile_c_file("tests/tests/spawn/hardware.c");
    let sizes = |cpus: &[&str]| {
        run(&format!("-n {}", cpus.len())).arg(&program).args(cpus).succeeds().sorted_lines().join(", ")
    };
    let cpus: Vec<_> = rankwire_bootstrap::allowed_cpus().iter().map(usize::to_string).collect();
    assert_eq!(sizes(&[&cpus[0], &cpus[0]]), "0: 2 0, 1: 2 0");
    let [one, other, ..] = &cpus[..] else {
        return eprintln!("with one CPU, no split by hardware can part ranks");
    };
    assert_eq!(sizes(&[one, other, one, &format!("{one},{other}")]), "0: 2 2, 1: 1 1, 2: 2 2, 3: 0 0");
}
