//! Connections that the kernel is told to reset.

use std::time::Duration;

use rankwire_tests::{Cluster, send_signal};

use crate::{Mix, random, setting, two_rails};

/// Resets a host's connections to a subnet, and says whether there were any.
fn reset(cluster: &Cluster, host: usize, subnet: &str) -> bool {
    let ss = cluster.on(host).args(["ss", "-KHtn", "state", "established", "dst", subnet]);
    !ss.succeeds().stdout.is_empty()
}

fn survives(cluster: &Cluster, options: &str) {
    let (mix, mut rng, resets) = (Mix::start(cluster, options), random(), setting("RESETS", 30));
    let mut done = 0;
    while done < resets {
        // The pause only varies the moment. Many a reset hits the healing of the one before.
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        let subnet = rng.choice(["10.77.0.0/24", "10.78.0.0/24", "10.0.0.0/8"]).unwrap();
        done += u64::from(reset(cluster, rng.usize(..2), subnet));
        if rng.u8(..8) == 0 {
            mix.goes_on();
        }
    }
    println!("{options}: {resets} resets in {} rounds", mix.rounds());
    mix.finish_healed();
}

#[test]
#[ignore = "needs root and iproute2"]
fn tcp_survives_resets_on_two_rails() {
    survives(&two_rails(), "--ptl shm,tcp");
}

#[test]
#[ignore = "needs root and iproute2"]
fn tcp_survives_resets_in_clear_text_with_zero_copy() {
    survives(&Cluster::new(2), "--ptl shm,tcp --set link.encrypt=false");
}

#[test]
#[ignore = "needs root and iproute2"]
fn udp_survives_resets_of_its_lifelines() {
    survives(&Cluster::new(2), "--ptl shm,udp");
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_reset_waits_for_a_stopped_rank_beyond_the_time_out() {
    let cluster = Cluster::new(2);
    let mix = Mix::start(&cluster, "--set tcp.dead_timeout=3s");
    let rank = mix.job.wait_for_lines(1)[0].parse().unwrap();
    send_signal(rank, libc::SIGSTOP);
    assert!(reset(&cluster, 1, "10.0.0.0/8"));
    std::thread::sleep(Duration::from_secs(5));
    send_signal(rank, libc::SIGCONT);
    mix.finish_healed();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_reset_ends_the_job_if_healing_is_off_or_no_dial_gets_through() {
    let cluster = Cluster::new(2);
    let mix = Mix::start(&cluster, "--set link.heal=false");
    assert!(reset(&cluster, 1, "10.0.0.0/8"));
    assert_ne!(mix.job.finish().says("connection with 10.77.0.").code, 0);

    let mix = Mix::start(&cluster, "--set tcp.dead_timeout=3s");
    cluster.partition(1);
    assert!(reset(&cluster, 1, "10.0.0.0/8"));
    assert_ne!(mix.job.finish().says("tcp.dead_timeout").code, 0);
}
