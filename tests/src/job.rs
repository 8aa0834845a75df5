//! Runs a command within a time limit, and keeps what it prints.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::rank_program::without_preamble;
use crate::rankwire_path;

const DEFAULT_LIMIT: Duration = Duration::from_secs(120);

/// `rankwire` with these words, split at spaces.
pub fn rankwire(words: &str) -> Job {
    Job::new(rankwire_path()).args(words.split_whitespace())
}

/// `rankwire run` with these words, split at spaces.
pub fn run(words: &str) -> Job {
    rankwire("run").args(words.split_whitespace())
}

/// A command that is yet to start.
#[must_use]
pub struct Job {
    command: Command,
    input: Vec<u8>,
    limit: Duration,
}

impl Job {
    /// Any program, without the variables by which Cargo or a scheduler would change the result.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let prefixes = ["LD_LIBRARY_PATH", "RANKWIRE_", "SLURM_", "PMI", "PBS_", "LSB_", "PE_HOSTFILE"];
            if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        Self { command, input: Vec::new(), limit: DEFAULT_LIMIT }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds `sh -c SCRIPT`.
    pub fn sh(self, script: &str) -> Self {
        self.args(["sh", "-c", script])
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(directory);
        self
    }

    /// Sets the bytes that end the standard input.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = bytes.into();
        self
    }

    /// Replaces the limit of two minutes, after which the command is killed and the test fails.
    pub fn limit(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// Starts the command. Its standard input stays open until [`Running::finish`].
    #[track_caller]
    pub fn start(mut self) -> Running {
        let description = format!("{:?}", self.command);
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child =
            self.command.spawn().unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        Running {
            stdin: child.stdin.take(),
            stdout: Capture::new(child.stdout.take().unwrap()),
            stderr: Capture::new(child.stderr.take().unwrap()),
            child,
            input: self.input,
            description,
            deadline: Instant::now() + self.limit,
        }
    }

    /// Runs the command to its end.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.start().finish()
    }

    /// Runs the command, which must exit with 0.
    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.finish().has_code(0)
    }

    /// Runs the command, which must exit with `code`.
    #[track_caller]
    pub fn exits_with(self, code: i32) -> Outcome {
        self.finish().has_code(code)
    }

    /// Runs the command, which must not exit with 0.
    #[track_caller]
    pub fn fails(self) -> Outcome {
        let outcome = self.finish();
        assert_ne!(outcome.code, 0, "{outcome}");
        outcome
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(len @ 1..) = pipe.read(&mut buffer) {
                shared.lock().unwrap().extend_from_slice(&buffer[..len]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        without_preamble(&String::from_utf8_lossy(&self.bytes.lock().unwrap()))
    }
}

/// A command that has started. Dropping it kills the command's process group.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
    input: Vec<u8>,
    description: String,
    deadline: Instant,
}

impl Running {
    /// The command's process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends the command a signal.
    pub fn signal(&self, signal: i32) {
        send_signal(self.pid(), signal);
    }

    /// Writes to the standard input.
    pub fn write(&mut self, text: &str) {
        self.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// The standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// The standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until the standard output holds `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.watch(&self.stdout, text, |stdout| stdout.contains(text));
    }

    /// Waits until the standard error holds `text`.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        self.watch(&self.stderr, text, |stderr| stderr.contains(text));
    }

    /// Waits until the standard output has `count` lines, and returns them sorted.
    #[track_caller]
    pub fn wait_for_lines(&self, count: usize) -> Vec<String> {
        self.watch(&self.stdout, &format!("{count} lines"), |stdout| stdout.matches('\n').count() >= count);
        let mut lines: Vec<_> = self.stdout().lines().take(count).map(str::to_owned).collect();
        lines.sort();
        lines
    }

    #[track_caller]
    fn watch(&self, stream: &Capture, what: &str, done: impl Fn(&str) -> bool) {
        poll_until(self.deadline, || stream.reader.is_finished() || done(&stream.text()));
        assert!(done(&stream.text()), "never printed {what:?}: {}", self.outcome(-1));
    }

    /// Ends the input, and waits for the command's exit and the end of its output.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let (mut stdin, input) = (self.stdin.take().unwrap(), std::mem::take(&mut self.input));
        // The command may end without reading.
        thread::spawn(move || stdin.write_all(&input));
        let ended = poll_until(self.deadline, || {
            self.stdout.reader.is_finished()
                && self.stderr.reader.is_finished()
                && self.child.try_wait().unwrap().is_some()
        });
        assert!(ended, "ran out of time: {}", self.outcome(-1));
        let status = self.child.wait().unwrap();
        self.outcome(status.code().or(status.signal().map(|signal| -signal)).unwrap())
    }

    fn outcome(&self, code: i32) -> Outcome {
        let stdout_bytes = self.stdout.bytes.lock().unwrap().clone();
        Outcome {
            code,
            stdout: self.stdout(),
            stderr: self.stderr(),
            stdout_bytes,
            description: self.description.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // SAFETY: it takes no pointer, and the group's leader is our unreaped child.
            unsafe { libc::killpg(self.pid() as i32, libc::SIGKILL) };
            let _ = self.child.wait();
        }
    }
}

/// What a command did. Its `Display` form suits the message of an assertion.
pub struct Outcome {
    /// The exit code, or minus the signal that killed the command itself.
    pub code: i32,
    /// The standard output, without what the test framework adds in a [`rank_program`](crate::rank_program()).
    pub stdout: String,
    /// The standard error.
    pub stderr: String,
    /// The standard output, byte for byte.
    pub stdout_bytes: Vec<u8>,
    description: String,
}

impl Outcome {
    /// The lines of the standard output, sorted.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn has_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// Asserts that the standard output holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in the output of {self}");
        self
    }

    /// Asserts that the standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in the errors of {self}");
        self
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { description, code, stdout, stderr, .. } = self;
        write!(f, "{description}\n--- code {code}\n--- stdout\n{stdout:.8000}\n--- stderr\n{stderr:.8000}")
    }
}

/// Signals a process that the test has started, directly or not.
pub fn send_signal(pid: u32, signal: i32) {
    assert!(pid > 1);
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Whether a process exists and is not a zombie.
pub fn is_alive(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with(['Z', 'X']))
}

/// Waits for a condition, and fails the test after a minute.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll_until(Instant::now() + Duration::from_secs(60), condition), "waited in vain until {what}");
}

fn poll_until(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}
