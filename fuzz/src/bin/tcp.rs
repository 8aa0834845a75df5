//! TCP's framing, the counts of a link that heals, and parameters of every kind.

#[path = "../../../ptl-tcp/src/cipher.rs"]
mod cipher;
#[path = "../../../ptl-tcp/src/config.rs"]
mod config;
#[path = "../../../ptl-tcp/src/frame.rs"]
mod frame;
#[path = "../../../ptl-tcp/src/inbox.rs"]
mod inbox;
#[path = "../../../ptl-tcp/src/replay.rs"]
mod replay;
#[path = "../../../ptl-tcp/src/stream.rs"]
mod stream;

use std::io::Write;
use std::os::unix::net::UnixStream;

use config::NAME;
use frame::Notes;
use inbox::{Inbox, Read, Receiving};
use rankwire_connect::{Records, noise};
use rankwire_fuzz::{CheckingSink, Input, Target};
use rankwire_ptl::{FreeList, Kind, Parameter, PeerId, Settings};
use replay::{Budget, Replay};
use stream::{Stream, Writing};

fn main() {
    rankwire_fuzz::main(&[
        Target { name: "tcp-frames", heap_kib: 4096, run: frames },
        Target { name: "parameters", heap_kib: 1024, run: parameters },
    ]);
}

/// A socket and its records, and the same for the peer.
fn connection(is_encrypted: bool) -> ((socket2::Socket, Records), (UnixStream, Records)) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).and(theirs.set_nonblocking(true)).unwrap();
    let [first, second] =
        if is_encrypted { noise::pair().unwrap().map(Records::new) } else { Default::default() };
    ((ours.into(), first), (theirs, second))
}

/// The peer has the keys. Meanwhile we write, and go on over new connections.
fn frames(mut input: Input) {
    let (is_encrypted, heals) = (input.byte() == 1, input.flag());
    let ((socket, records), mut theirs) = connection(is_encrypted);
    let mut stream = Stream::new(socket, records, heals.then(|| Replay::new(Budget::new(1 << 20))));
    let (mut inbox, mut sink, mut writing) = (Inbox::default(), CheckingSink::default(), Writing::default());
    let (mut shared, mut written) = (Receiving::new(FreeList::new(1, input.pick(&[1, 2]), 1)), 0);
    while let Some(step) = input.step(8).filter(|_| written < 1 << 19) {
        let bytes = match step {
            0 => {
                let mut prefix = frame::prefix(&[input.byte(); 16], input.number() as usize);
                prefix.annotate(Notes { count: input.flag().then(|| input.number()), ..Notes::default() });
                prefix.to_vec()
            }
            1 => vec![input.byte(); input.number() as usize % 40_000],
            2 | 3 => input.chunk().to_vec(),
            4 => {
                let _ = stream.flush(&mut writing).and(stream.write(input.chunk(), &[], &mut writing));
                continue;
            }
            5 if heals && !is_encrypted => {
                let ours;
                (ours, theirs) = connection(false);
                stream.resume(ours.0, ours.1, &mut writing);
                input.number().to_le_bytes().to_vec()
            }
            _ => {
                let read = inbox.receive(&mut stream, PeerId(1), &mut shared, &mut sink);
                match stream.settle(std::mem::take(&mut inbox.heard), &mut Vec::new()).and(read) {
                    Ok(Read::Starved) => panic!("the only link has lost its fragment"),
                    Ok(_) => continue,
                    Err(_) => break,
                }
            }
        };
        let bytes = if is_encrypted && step != 3 { theirs.1.wrap(&bytes) } else { bytes };
        written += theirs.0.write(&bytes).unwrap_or(0);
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
