//! The lone process that has started this launcher in order to spawn. It is the job's rank 0, and has no agent.
//!
//! Its control channel is the launcher's standard input. Two threads stand in for an agent.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::getppid;
use rankwire_bootstrap::{FromRank, frame};
use rankwire_diagnose::verdict::Ending;

use super::event::{Listener, News};
use super::threads::spawn_thread;
use crate::protocol::{BEAT, FromAgent, Report, ToAgent};

/// Obeys the `frames` that are meant for the agent of `site`, and speaks for that.
pub fn stand_in(site: usize, frames: Receiver<Arc<[u8]>>, listener: Listener) -> io::Result<()> {
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    channel.set_read_timeout(Some(BEAT))?;
    let (to_parent, closing) = (channel.try_clone()?, Arc::clone(&listener));
    spawn_thread("to parent", move || {
        obey(&frames, to_parent);
        closing(site, News::Closed("it was left".into()));
    })?;
    spawn_thread("from parent", move || {
        let say = |message| listener(site, News::Report(Report::Said(site, message)));
        listener(site, News::Greeted);
        say(FromAgent::Hello { cores: Default::default() });
        let ending = listen(channel, |bytes| say(FromAgent::Control { rank: 0, bytes }));
        say(FromAgent::Ended { rank: 0, ending });
        listener(site, News::Closed("it has ended".into()));
    })
}

/// Returns when the job is to end. A terminal sends its signals to the parent itself.
fn obey(frames: &Receiver<Arc<[u8]>>, mut channel: UnixStream) {
    let mut decoder = frame::Decoder::default();
    for frame in frames {
        decoder.feed(&frame);
        match decoder.take() {
            Ok(Some(ToAgent::Control { frame, .. })) => _ = channel.write_all(&frame),
            Ok(Some(ToAgent::End(_))) => return,
            _ => {}
        }
    }
}

/// Passes on what the parent says until it finalizes or dies.
fn listen(mut channel: UnixStream, pass_on: impl Fn(Vec<u8>)) -> Ending {
    let (mut decoder, mut buffer) = (frame::Decoder::default(), vec![0; 64 << 10]);
    loop {
        match channel.read(&mut buffer) {
            Ok(len @ 1..) => {
                pass_on(buffer[..len].to_vec());
                decoder.feed(&buffer[..len]);
                if std::iter::from_fn(|| decoder.take().ok()?).any(|it: FromRank| it == FromRank::Finalized) {
                    return Ending::Exited(0);
                }
            }
            // A child of `fork` may keep a dead parent's channel open.
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) && is_alive() => {}
            _ => return Ending::Unfinalized,
        }
    }
}

/// Whether the process that made the channel is still this one's parent.
fn is_alive() -> bool {
    getsockopt(&io::stdin(), PeerCredentials).is_ok_and(|maker| maker.pid() == getppid().as_raw())
}

/// Ends the parent of a job that has failed, as an agent would its rank.
pub fn terminate() {
    let parent = getppid();
    if is_alive() {
        let _ = kill(parent, Signal::SIGTERM);
    }
}
