//! Jobs through a real sshd, with the launcher on `h0` and a server on each other host.

use rankwire_tests::{Cluster, Job, Running, is_alive, rankwire_path, wait_until};
use tempfile::TempDir;

use crate::{actor, pids, shell};

struct Site {
    _servers: Vec<Running>,
    cluster: Cluster,
    keys: TempDir,
}

impl Site {
    fn new(hosts: usize) -> Self {
        let (cluster, keys) = (Cluster::new(hosts), tempfile::tempdir().unwrap());
        // Logins do not run root's own scripts, which may take locks, and one that is cut off ends by itself.
        let script = r#"set -e
            for key in host user stranger; do ssh-keygen -q -t ed25519 -N '' -f $key; done
            echo 'Authorised use only' >banner
            printf '%s\n' "HostKey $PWD/host" "AuthorizedKeysFile $PWD/user.pub" "Banner $PWD/banner" 'StrictModes no' \
                'PidFile none' 'PasswordAuthentication no' 'UsePAM yes' 'AddressFamily inet' \
                "SetEnv HOME=$PWD" 'ClientAliveInterval 60' \
                'ForceCommand printf "Message of the day"; eval "$SSH_ORIGINAL_COMMAND"' >sshd_config"#;
        shell(script).current_dir(&keys).succeeds();
        let serve = r#"mount -t tmpfs run /run && mkdir /run/sshd && exec /usr/sbin/sshd -D -e -f "$0""#;
        let start = |host| {
            let server = cluster.on(host).sh(serve).arg(keys.path().join("sshd_config")).start();
            server.wait_for_stderr("listening");
            server
        };
        Self { _servers: (1..hosts).map(start).collect(), cluster, keys }
    }

    fn run(&self, key: &str) -> Job {
        self.run_on("root@10.77.0.2,h0", key)
    }

    fn run_on(&self, hosts: &str, key: &str) -> Job {
        let keys = self.keys.path().display();
        let options = "-F none -o BatchMode=yes -o IdentityAgent=none -o StrictHostKeyChecking=no";
        let ssh = format!("ssh {options} -o UserKnownHostsFile={keys}/known -i {keys}/{key}");
        self.cluster.on(0).arg(rankwire_path()).args(["run", "--host", hosts, "--rsh", &ssh])
    }
}

#[test]
#[ignore = "needs root and sshd"]
fn messages_streams_and_codes_pass_through_ssh() {
    let site = Site::new(2);
    assert_eq!(site.run("user").arg(actor()).arg("hello").succeeds().sorted_lines(), ["0 of 2", "1 of 2"]);
    let bytes: Vec<u8> = b"\n~.\r\n".iter().copied().chain(0..=255).cycle().take(1 << 20).collect();
    assert!(site.run("user").arg("cat").input(bytes.clone()).succeeds().stdout_bytes == bytes);
    let outcome = site.run("user").sh("[ $(hostname) = h0 ] || exit 5").exits_with(5);
    assert_eq!(outcome.stderr, "rankwire: rank 0 on 10.77.0.2 exited with code 5\n");
    site.run("stranger")
        .arg("true")
        .exits_with(1)
        .says("cannot start on 10.77.0.2")
        .says("Permission denied");
}

#[test]
#[ignore = "needs root and sshd"]
fn ctrl_c_and_the_launchers_death_reach_ranks_through_ssh() {
    let site = Site::new(2);
    let script = "trap 'echo bye; exit' INT; echo $$; while :; do sleep 0.05; done";
    let job = site.run("user").sh(script).start();
    job.wait_for_lines(2);
    // A terminal signals the whole process group, ssh included.
    shell(&format!("kill -INT -- -{}", job.pid())).succeeds();
    assert_eq!(job.finish().has_code(130).stdout.matches("bye").count(), 2);

    let job = site.run("user").sh(script).start();
    let ranks = pids(&job.wait_for_lines(2));
    job.signal(libc::SIGKILL);
    wait_until("the ranks are gone", || !ranks.iter().copied().any(is_alive));
}

#[test]
#[ignore = "needs root, sshd and nftables"]
fn both_sides_of_a_partition_end_their_ranks() {
    let site = Site::new(2);
    let job = site.run("user").sh("echo $$; exec sleep 600").start();
    let ranks = pids(&job.wait_for_lines(2));
    site.cluster.partition(1);
    job.finish().has_code(1).says("lost 10.77.0.2 with rank 0");
    wait_until("the ranks are gone", || !ranks.iter().copied().any(is_alive));
}

#[test]
#[ignore = "needs root and sshd"]
fn hosts_log_in_to_each_other_or_the_launcher_does_where_they_have_no_key() {
    let site = Site::new(4);
    let chain = || {
        site.run_on("10.77.0.2,10.77.0.3,10.77.0.4", "user").args([
            "--fan-out",
            "1",
            "--connect-timeout",
            "600",
        ])
    };
    let clients =
        || chain().sh("echo $RANKWIRE_RANK ${SSH_CONNECTION%% *}").succeeds().sorted_lines().join(", ");
    assert_eq!(clients(), "0 10.77.0.1, 1 10.77.0.2, 2 10.77.0.3");
    let greetings = chain().arg(actor()).arg("hello").succeeds();
    assert_eq!(greetings.sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);

    let job = chain().sh("echo $$; exec sleep 600").start();
    let ranks = pids(&job.wait_for_lines(3));
    job.signal(libc::SIGKILL);
    wait_until("the ranks are gone", || !ranks.iter().copied().any(is_alive));

    site.cluster.sh(1, &format!("mount --bind /dev/null {}/user", site.keys.path().display()));
    assert_eq!(clients(), "0 10.77.0.1, 1 10.77.0.1, 2 10.77.0.1");
}
