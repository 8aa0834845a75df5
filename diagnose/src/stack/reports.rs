//! The frames that ranks have sent, and their text.

use std::collections::{BTreeMap, HashMap};

use super::frame::Frame;
use super::symbols::{Symbol, Symbols};
use crate::hang::Standing;
use crate::text::plain;

/// What the launcher knows of the ranks' stacks.
#[derive(Default)]
pub struct Stacks {
    symbols: Symbols,
    /// By rank and depth.
    crashes: BTreeMap<(u32, u8), Frame>,
    /// By rank and thread: the number of its last long wait, and the call.
    waits: HashMap<(u32, u32), (u64, Frame)>,
}

impl Stacks {
    /// Notes one frame of a rank's crash.
    pub fn add_crash(&mut self, rank: u32, depth: u8, frame: Frame) {
        self.crashes.insert((rank, depth), frame);
    }

    /// Notes where a wait was called.
    pub fn add_wait(&mut self, rank: u32, thread: u32, serial: u64, caller: Frame) {
        self.waits.insert((rank, thread), (serial, caller));
    }

    /// Gives each wait its file and line, where its caller has debug information.
    pub fn locate_waits(&mut self, standings: &mut [Standing]) {
        for (rank, standing) in (0..).zip(standings) {
            let Standing::Seen(snapshot) = standing else { continue };
            for wait in snapshot.waits.iter_mut().filter(|wait| wait.location.is_none()) {
                let known = self.waits.get(&(rank, wait.thread)).filter(|(serial, _)| *serial == wait.serial);
                wait.location = known.and_then(|(_, caller)| self.symbols.of(caller).swap_remove(0).location);
            }
        }
    }

    /// A rank's crash, as indented lines that each follow a newline. It is empty if there was none.
    pub fn backtrace(&mut self, rank: u32) -> String {
        let mut lines = Vec::new();
        for (_, frame) in self.crashes.range((rank, 0)..=(rank, u8::MAX)) {
            for Symbol { function, location } in self.symbols.of(frame) {
                let place = match location {
                    Some(location) => format!("at {location}"),
                    None => format!("in {}+{:#x}", String::from_utf8_lossy(&frame.file), frame.offset),
                };
                lines.push(plain(&format!("{} {place}", function.as_deref().unwrap_or("?"))));
            }
        }
        let (mut text, mut number) = (String::new(), 0);
        for same in lines.chunk_by(|a, b| a == b) {
            let times = if same.len() > 1 { format!(" ({} times)", same.len()) } else { String::new() };
            text += &format!("\n  #{number} {}{times}", same[0]);
            number += same.len();
        }
        text
    }
}
