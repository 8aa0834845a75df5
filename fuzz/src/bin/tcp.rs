//! TCP's framing, and parameters of every kind.

#[path = "../../../ptl-tcp/src/config.rs"]
mod config;
#[path = "../../../ptl-tcp/src/frame.rs"]
mod frame;
#[path = "../../../ptl-tcp/src/inbox.rs"]
mod inbox;

use std::io::Write;
use std::os::unix::net::UnixStream;

use config::NAME;
use inbox::{Inbox, Read, Receiving};
use rankwire_fuzz::{CheckingSink, Input, Target};
use rankwire_ptl::{FreeList, Kind, Parameter, PeerId, Settings};

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "tcp-frames", heap_kib: 4096, run: frames },
        Target { name: "parameters", heap_kib: 1024, run: parameters },
    ]);
}

fn connection() -> (socket2::Socket, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).and(theirs.set_nonblocking(true)).unwrap();
    (ours.into(), theirs)
}

fn frames(mut input: Input) {
    let ((ours, mut theirs), mut inbox, mut sink) = (connection(), Inbox::default(), CheckingSink::default());
    let fragments = FreeList::new(1, input.pick(&[1, 2]), 1);
    let mut shared = Receiving { fragments, unfinished: 0, reads: 0, frames: 0, bytes: 0 };
    let mut written = 0;
    while let Some(step) = input.step(4).filter(|_| written < 1 << 19) {
        let bytes = match step {
            0 => frame::prefix(&[input.byte(); 16], input.number() as usize).to_vec(),
            1 => vec![input.byte(); input.number() as usize % 40_000],
            2 => input.chunk().to_vec(),
            _ => match inbox.receive(&ours, PeerId(1), &mut shared, &mut sink) {
                Ok(Read::Starved) => panic!("the only link has lost its fragment"),
                Ok(_) => continue,
                Err(_) => break,
            },
        };
        written += theirs.write(&bytes).unwrap_or(0);
    }
    sink.end(inbox.abandon(&mut shared));
    assert_eq!(shared.unfinished, 0);
}

/// Lines of `NAME=VALUE`. A value that is taken must also be readable.
fn parameters(input: Input) {
    const KINDS: &[Parameter] = &[
        Parameter::new("flag", Kind::Flag, "on", ""),
        Parameter::new("count", Kind::Count(0, u64::MAX), "0", ""),
        Parameter::new("size", Kind::Size(0, u64::MAX), "0", ""),
        Parameter::new("time", Kind::Duration, "0", ""),
        Parameter::new("choice", Kind::Choice(&["on", "off"]), "on", ""),
    ];
    let mut settings = Settings::default();
    settings.declare("any", KINDS);
    settings.declare(NAME, config::PARAMETERS);
    for line in String::from_utf8_lossy(input.0).lines().take(4) {
        let (name, value) = line.split_once('=').unwrap_or(("any.size", line));
        let _ = settings.set(name, value);
        let _ = settings.read_environment([(name.into(), value.into())]);
    }
    let values = settings.of("any");
    let _ = (values.flag("flag"), values.number("count"), values.number("size"), values.duration("time"));
    if let Ok(config) = config::Config::new(settings.of(NAME)) {
        assert!(config.silent_looks() > 0 && config.free_list().available() > 0);
    }
}
