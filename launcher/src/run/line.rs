//! A line to one agent or branch: the process that carries it, and the threads that serve it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use rankwire_bootstrap::frame;
use serde::de::DeserializeOwned;

use super::event::{Listener, News};
use super::parent;
use super::threads::spawn_thread;
use crate::failure::printable;
use crate::process::kill_tree;
use crate::protocol::{GREETING_PREFIX, Report, Terminated, greeting};

/// How much is kept of what the carrier says.
const WORDS_KEPT: usize = 2048;

/// Who is at the other end.
#[derive(Clone, Copy)]
pub enum Speaker {
    Agent,
    Branch,
}

pub struct Line {
    /// The line to a [`parent`] has none.
    carrier: Option<Child>,
    frames: Sender<Arc<[u8]>>,
    words: Words,
}

impl Line {
    pub fn open(site: usize, mut command: Command, speaker: Speaker, listener: Listener) -> io::Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let mut carrier =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pid = Pid::from_raw(carrier.id() as i32);
        let pipes = (carrier.stdin.take(), carrier.stdout.take(), carrier.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) = pipes else {
            unreachable!("all three are piped")
        };

        let (frames, queue) = channel::<Arc<[u8]>>();
        spawn_thread("to agent", move || _ = queue.iter().try_for_each(|frame| stdin.write_all(&frame)))?;

        let words = Words::default();
        let (speaking, silence) = channel::<()>();
        let mut complaints = words.clone();
        spawn_thread("carrier", move || {
            let _ = io::copy(&mut stderr, &mut complaints);
            drop(speaking);
        })?;

        let mut banner = words.clone();
        spawn_thread("from agent", move || {
            let reason = match receive(site, speaker, stdout, &mut banner, &listener) {
                Err(reason) => reason,
                Ok(()) => {
                    // The child stays unreaped, so that its id is safe to signal until the line is dropped.
                    let status = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
                    if status != Ok(WaitStatus::Exited(pid, 0)) {
                        // A shared ssh connection can hold the pipe open for ever.
                        let _ = silence.recv_timeout(Duration::from_secs(1));
                    }
                    match status {
                        Ok(WaitStatus::Exited(_, 127)) => format!(
                            "{name} exited with code 127 (if rankwire is elsewhere on that host, name it with --agent-path)"
                        ),
                        Ok(WaitStatus::Exited(_, code)) => format!("{name} exited with code {code}"),
                        Ok(WaitStatus::Signaled(_, signal, _)) => format!("{name} was killed by {signal}"),
                        _ => format!("{name} has ended"),
                    }
                }
            };
            listener(site, News::Closed(reason));
        })?;
        Ok(Self { carrier: Some(carrier), frames, words })
    }

    pub fn to_parent(site: usize, listener: Listener) -> io::Result<Self> {
        let (frames, queue) = channel();
        parent::stand_in(site, queue, listener)?;
        Ok(Self { carrier: None, frames, words: Words::default() })
    }

    /// If the agent is gone, the reading thread says so.
    pub fn send(&self, frame: Arc<[u8]>) {
        let _ = self.frames.send(frame);
    }

    /// What the carrier and the remote shell have said, as indented lines that each follow a newline.
    pub fn words(&self) -> String {
        let text = String::from_utf8_lossy(&self.words.lock()).into_owned();
        let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
        lines.map(|line| format!("\n    {}", printable(line))).collect()
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if let Some(carrier) = &mut self.carrier
            && let Ok(None) = carrier.try_wait()
        {
            kill_tree(Pid::from_raw(carrier.id() as i32));
            let _ = carrier.wait();
        }
    }
}

/// Passes on the agent's messages until the stream ends. An error says what was wrong with it.
fn receive(
    site: usize,
    speaker: Speaker,
    stdout: ChildStdout,
    banner: &mut Words,
    listener: &Listener,
) -> Result<(), String> {
    let mut stream = BufReader::with_capacity(64 << 10, stdout);
    loop {
        let mut line = Vec::new();
        if !matches!(stream.by_ref().take(WORDS_KEPT as u64).read_until(b'\n', &mut line), Ok(1..)) {
            return Ok(());
        }
        match String::from_utf8_lossy(&line).strip_suffix('\n') {
            Some(text) if text == greeting() => break,
            Some(text) if text.strip_suffix('\r') == Some(&greeting()) => {
                return Err("the remote shell runs on a terminal, which changes bytes; use `ssh -T`".into());
            }
            Some(text) if text.starts_with(GREETING_PREFIX) => {
                let (theirs, ours) = (printable(text), greeting());
                return Err(format!("it has {theirs} and this host has {ours}; install one version on both"));
            }
            _ => _ = banner.write(&line),
        }
    }
    banner.lock().clear();
    listener(site, News::Greeted);
    let pass_on = |report| listener(site, News::Report(report));
    match speaker {
        Speaker::Agent => read_frames(&mut stream, |(said, _): Terminated| pass_on(Report::Said(site, said))),
        Speaker::Branch => read_frames(&mut stream, |(report, _): Terminated<Report>| pass_on(report)),
    }
    .map_err(|_| "something else writes to the agent's output, such as a login script".into())
}

/// Gives each message of a stream to `take`, until the stream ends.
pub fn read_frames<Message: DeserializeOwned>(
    stream: &mut impl BufRead,
    take: impl Fn(Message),
) -> Result<(), rankwire_bootstrap::Error> {
    let mut decoder = frame::Decoder::default();
    while let Ok(bytes @ [_, ..]) = stream.fill_buf() {
        decoder.feed(bytes);
        let len = bytes.len();
        stream.consume(len);
        while let Some(message) = decoder.take()? {
            take(message);
        }
    }
    Ok(())
}

/// The last bytes that were written to it.
#[derive(Clone, Default)]
struct Words(Arc<Mutex<Vec<u8>>>);

impl Words {
    fn lock(&self) -> std::sync::MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Words {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut words = self.lock();
        words.extend(bytes);
        let excess = words.len().saturating_sub(WORDS_KEPT);
        words.drain(..excess);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
