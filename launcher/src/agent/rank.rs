//! One rank, as its agent sees it.

use std::io;

use mio::{Interest, Registry, Token};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rankwire_bootstrap::pmi::MAX_LINE;
use rankwire_diagnose::verdict::Ending;

use super::pmi::Session;
use super::port::Port;
use super::spawn::Spawned;
use super::uplink::Uplink;
use crate::protocol::{FromAgent, OUTPUT_WINDOW, Stream};

/// No less than a pipe or a socket holds, so one read of this size takes all that a dead rank left.
const READ_LIMIT: usize = 1 << 20;

/// What an event on one of a rank's descriptors is about.
#[derive(Clone, Copy)]
pub enum Channel {
    Output(Stream),
    Pmi,
    Control,
}

const CHANNELS: [Channel; 4] =
    [Channel::Output(Stream::Stdout), Channel::Output(Stream::Stderr), Channel::Pmi, Channel::Control];

/// The local rank and the channel that a rank's token stands for.
pub fn decode_token(token: Token) -> (usize, Channel) {
    (token.0 / CHANNELS.len(), CHANNELS[token.0 % CHANNELS.len()])
}

pub struct Rank {
    pub number: u32,
    /// `None` once it is reaped, when the id may become another process's.
    pub pid: Option<Pid>,
    pub session: Session,
    pub in_barrier: bool,
    pub pmi: Port,
    pub control: Port,
    partial_request: Vec<u8>,
    /// Each stream, with the number of its bytes that the launcher has yet to write.
    outputs: [(Port, usize); 2],
    reported: bool,
}

impl Rank {
    pub fn new(
        number: u32,
        local: usize,
        appnum: usize,
        spawned: Spawned,
        registry: &Registry,
    ) -> io::Result<Self> {
        let Spawned { mut child, pmi, control } = spawned;
        let token = |channel| Token(local * CHANNELS.len() + channel);
        let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
            unreachable!("a rank's output is piped")
        };
        Ok(Self {
            number,
            pid: Some(Pid::from_raw(child.id() as i32)),
            session: Session { appnum, active: false },
            in_barrier: false,
            outputs: [
                (Port::new(stdout, registry, token(0), Interest::READABLE)?, 0),
                (Port::new(stderr, registry, token(1), Interest::READABLE)?, 0),
            ],
            pmi: Port::new(pmi, registry, token(2), Interest::READABLE | Interest::WRITABLE)?,
            control: Port::new(control, registry, token(3), Interest::READABLE | Interest::WRITABLE)?,
            partial_request: Vec::new(),
            reported: false,
        })
    }

    /// Signals the rank's process group.
    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid {
            // A rank that has moved to another group still gets its own.
            let _ = killpg(pid, signal).or_else(|_| nix::sys::signal::kill(pid, signal));
        }
    }

    /// Forwards as much of a stream as the launcher has room for, after it has written `written` more bytes.
    pub fn forward_output(&mut self, stream: Stream, written: usize, uplink: &mut Uplink) {
        let in_flight = &mut self.outputs[stream as usize].1;
        *in_flight = in_flight.saturating_sub(written);
        let room = OUTPUT_WINDOW.saturating_sub(*in_flight);
        self.forward_up_to(room, stream, uplink);
    }

    /// Forwards what both pipes hold, with or without credit.
    pub fn drain_output(&mut self, uplink: &mut Uplink) {
        self.forward_up_to(READ_LIMIT, Stream::Stdout, uplink);
        self.forward_up_to(READ_LIMIT, Stream::Stderr, uplink);
    }

    fn forward_up_to(&mut self, limit: usize, stream: Stream, uplink: &mut Uplink) {
        let (port, in_flight) = &mut self.outputs[stream as usize];
        let bytes = port.read(limit);
        if !bytes.is_empty() {
            *in_flight += bytes.len();
            uplink.send(FromAgent::Output { rank: self.number, stream, bytes });
        }
    }

    pub fn has_open_output(&self) -> bool {
        self.outputs.iter().any(|(port, _)| port.is_open())
    }

    pub fn forward_control(&mut self, uplink: &mut Uplink) {
        loop {
            let bytes = self.control.read(READ_LIMIT);
            let len = bytes.len();
            if len > 0 {
                uplink.send(FromAgent::Control { rank: self.number, bytes });
            }
            if len < READ_LIMIT {
                return;
            }
        }
    }

    /// The PMI requests that have arrived. An endless line is cut, and counts as one.
    pub fn requests(&mut self) -> Vec<String> {
        let pending = &mut self.partial_request;
        pending.extend(self.pmi.read(READ_LIMIT));
        let complete = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1);
        let end = if pending.len() - complete > MAX_LINE { pending.len() } else { complete };
        String::from_utf8_lossy(pending.drain(..end).as_slice()).lines().map(str::to_owned).collect()
    }

    /// Tells the launcher how the rank ended, once, and after its last words.
    pub fn report(&mut self, ending: Ending, uplink: &mut Uplink) {
        self.forward_control(uplink);
        self.drain_output(uplink);
        if !std::mem::replace(&mut self.reported, true) {
            uplink.send(FromAgent::Ended { rank: self.number, ending });
        }
    }
}
