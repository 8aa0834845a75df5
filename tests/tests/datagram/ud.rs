//! `ud` between two Soft-RoCE devices in a guest, which boots once for all that is tried.

use std::time::Duration;

use rankwire_tests::{Job, rank_program, rankwire_path, repository};

use crate::programs::{self, run_all};

/// Its arguments are the command, and then the program.
const SCRIPT: &str = r#"
rankwire=$1; shift
on_own_device='RANKWIRE_UD_DEVICE=rxe$((RANKWIRE_RANK % 2)) exec "$@"'
"$rankwire" ring -n 2 --ptl ud --timestamps
for link in veth0 veth1; do tc qdisc add dev $link root netem loss 10% delay 1ms reorder 90%; done
"$rankwire" run -n 2 --ptl ud $OPTIONS sh -c "$on_own_device" sh "$@"
tc -s qdisc show dev veth0
"#;

#[test]
#[ignore = "needs the feature verbs, and what .ci/rxe-guest needs"]
fn programs_pass_between_two_devices_with_loss_and_reordering() {
    let program = rank_program(|| run_all(programs::ALL));
    let folder = tempfile::tempdir().unwrap();
    let outcome = Job::new(repository().join(".ci/rxe-guest"))
        .args(["env", &format!("{}={}", programs::FOLDER, folder.path().display())])
        .args([&format!("OPTIONS={}", programs::OPTIONS), "sh", "-ec", SCRIPT, "sh"])
        .arg(rankwire_path())
        .args(&program)
        .limit(Duration::from_secs(600))
        .succeeds()
        .prints("ud on rxe0:1")
        .prints("1 -> 0        round trip       software")
        .prints("last_first passed");
    println!("{}", outcome.stdout);
    let dropped = outcome.stdout.split_once("(dropped ").and_then(|(_, rest)| rest.split_once(','));
    assert!(dropped.unwrap().0.parse::<u32>().unwrap() > 1000, "{outcome}");
}
