//! Jobs in which a rank, an agent, its keeper or the launcher is killed at a random moment.
//!
//! `KILL_JOBS` sets the number of jobs, and `KILL_SEED` the first one's seed.

use std::fs;
use std::time::Duration;

use rankwire_tests::{is_alive, run, send_signal, wait_until};

use crate::{LOCAL_RSH, actor};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// The live processes with this entry in their environment, and their names.
fn marked(mark: &str) -> Vec<(u32, String)> {
    let process = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        let is_ours =
            environment.split(|&byte| byte == 0).any(|entry| entry == mark.as_bytes()) && is_alive(pid);
        is_ours.then(|| Some((pid, fs::read_to_string(entry.path().join("comm")).ok()?.trim().to_owned())))?
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect()
}

fn leads_session(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| stat.split(' ').nth(5) == Some(&pid.to_string()))
}

#[test]
fn a_kill_at_any_moment_ends_the_job_and_leaves_nothing() {
    let (first, rank_name) = (setting("KILL_SEED", 0), &actor().file_name().unwrap().to_str().unwrap()[..15]);
    for seed in first..first + setting("KILL_JOBS", 12) {
        println!("KILL_SEED={seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let mark = format!("TMPDIR={}", folder.path().display());
        let hosts = random.choice(["localhost:5", "localhost:2,far:2", "a,b:2,c"]).unwrap();
        let transport = random.choice(["shm", "tcp"]).unwrap();
        let job = (run(&format!("--host {hosts} --ptl {transport} --rsh"))
            .arg(LOCAL_RSH.replace("-i", &format!("-i {mark}"))))
        .sh("sleep 600 >&- 2>&- & exec $0 forever")
        .arg(actor())
        .env("TMPDIR", folder.path())
        .current_dir(&folder)
        .start();
        // Most of these moments fall in the start-up.
        std::thread::sleep(Duration::from_micros(1 << random.u32(8..17)).mul_f64(1.0 + random.f64()));
        let (victim, codes) =
            [(rank_name, &[137][..]), ("rw-agent", &[1]), ("rw-keeper", &[1, 143]), ("", &[-9])]
                [seed as usize % 4];
        let mut candidates = vec![job.pid()];
        wait_until("the victim exists", || {
            if !victim.is_empty() {
                candidates = marked(&mark)
                    .into_iter()
                    .filter(|(_, name)| name == victim)
                    .map(|(pid, _)| pid)
                    .collect();
                // Until it runs its program, a rank has its agent's name, but leads no session.
                candidates.retain(|&pid| victim != "rw-agent" || leads_session(pid));
            }
            !candidates.is_empty()
        });
        send_signal(random.choice(candidates).unwrap(), libc::SIGKILL);
        let outcome = job.finish();
        assert!(codes.contains(&outcome.code), "after killing {victim:?}: {outcome}");
        wait_until("no process is left", || marked(&mark).is_empty());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}
