//! `rankwire ring` and `rankwire info`.

use rankwire_tests::rankwire;
use serde_json::Value;

#[test]
fn the_ring_reports_the_transport_that_it_used() {
    for transport in ["shm", "tcp"] {
        let outcome = rankwire("ring -n 3 --json --ptl").arg(transport).succeeds();
        let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert!((0..3).all(|rank| report["ranks"][rank]["links"][0]["transport"] == transport), "{outcome}");
        assert!(report["messages"][5]["bandwidth_mb_s"].as_f64().unwrap() > 0.0);
    }
    rankwire("ring -n 1").succeeds().prints("ring ok: 1 rank on 1 host");
    rankwire("ring -n 2 --ptl pigeon").fails().says("pigeon");
}

#[test]
fn info_lists_transports_and_parameters() {
    let outcome = rankwire("info --json").env("RANKWIRE_TCP_SNDBUF", "3MiB").succeeds();
    let info: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let named =
        |list: &str, name| info[list].as_array().unwrap().iter().find(|item| item["name"] == name).unwrap();
    assert_eq!(named("parameters", "tcp.sndbuf")["value"], "3MiB");
    assert_eq!(named("components", "tcp")["usable"], true);
    rankwire("info --set tcp.if_include=absent0").succeeds().prints("tcp.if_include = absent0 (default");
}
