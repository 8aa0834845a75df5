//! Merges the ranks' output into one file, so that lines from different ranks never mix.
//!
//! Whole lines go out as they come. An unfinished line is held back until it looks like a prompt or is too
//! long to hold. It then goes out, and its rank has the *floor*: the others wait for the end of that line. A
//! rank that falls silent with the floor has its line ended for it, as it may be waiting for the others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::protocol::{OUTPUT_WINDOW, Stream};

/// An unfinished line that has stood for this long is a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(50);

/// Unless it ends where stdio cuts a full buffer, so that the rest is likely in the next one.
const STDIO_BLOCK: usize = 4096;
const STDIO_DELAY: Duration = Duration::from_secs(60);

/// How long others wait for a silent rank that has the floor.
const PATIENCE: Duration = Duration::from_secs(3);

/// Who writes. The launcher's own words come after the ranks'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writer {
    Rank(u32),
    Launcher,
}

/// For each rank and stream, a number of bytes that have left the merger.
pub type Credits = Vec<(u32, Stream, usize)>;

/// Bytes that are ready for the file.
#[derive(Default)]
pub struct Piece {
    pub bytes: Vec<u8>,
    pub credits: Credits,
}

type Key = (Writer, Stream);

struct Held {
    bytes: Vec<u8>,
    /// When an unfinished line at the end of `bytes` may go out.
    due: Instant,
    /// How many of the bytes are whole lines.
    whole: usize,
}

struct Floor {
    writer: Writer,
    /// A stream so long that its agent may have cut it for lack of credit. The writer's other one must then wait too.
    only: Option<Stream>,
    /// When the line is ended for the writer, if another one waits.
    until: Instant,
}

pub struct Merger {
    tagged: bool,
    terminal: bool,
    held: BTreeMap<Key, Held>,
    /// Those in `held` that have whole lines, or whose writers have ended. With these two, no turn walks all writers.
    finished: BTreeSet<Key>,
    /// All in `held`, by when they are due.
    by_due: BTreeSet<(Instant, Key)>,
    totals: BTreeMap<Key, usize>,
    floor: Option<Floor>,
    ended: BTreeSet<Writer>,
}

impl Merger {
    pub fn new(tagged: bool, terminal: bool) -> Self {
        Self {
            tagged,
            terminal,
            held: BTreeMap::new(),
            finished: BTreeSet::new(),
            by_due: BTreeSet::new(),
            totals: BTreeMap::new(),
            floor: None,
            ended: BTreeSet::new(),
        }
    }

    pub fn push(&mut self, writer: Writer, stream: Stream, bytes: &[u8], now: Instant) {
        let total = self.totals.entry((writer, stream)).or_default();
        *total = total.wrapping_add(bytes.len());
        let cut_by_stdio = total.is_multiple_of(STDIO_BLOCK);
        let fresh = Held { bytes: Vec::new(), due: now + PROMPT_DELAY, whole: 0 };
        let mut held = self.release((writer, stream)).unwrap_or(fresh);
        let last_newline = bytes.iter().rposition(|&byte| byte == b'\n');
        if cut_by_stdio {
            held.due = now + STDIO_DELAY;
        } else if last_newline.is_some() || held.due > now + PROMPT_DELAY {
            held.due = now + PROMPT_DELAY;
        }
        held.whole = last_newline.map_or(held.whole, |index| held.bytes.len() + index + 1);
        held.bytes.extend_from_slice(bytes);
        if held.bytes.len() - held.whole >= OUTPUT_WINDOW / 2 {
            held.due = now;
        }
        self.hold((writer, stream), held);
    }

    fn hold(&mut self, key: Key, held: Held) {
        if held.whole > 0 || self.ended.contains(&key.0) {
            self.finished.insert(key);
        }
        self.by_due.insert((held.due, key));
        self.held.insert(key, held);
    }

    fn release(&mut self, key: Key) -> Option<Held> {
        let held = self.held.remove(&key)?;
        self.finished.remove(&key);
        self.by_due.remove(&(held.due, key));
        Some(held)
    }

    /// Notes that a rank will finish no more lines.
    pub fn end(&mut self, rank: u32) {
        self.ended.insert(Writer::Rank(rank));
        self.hold_anew(rank);
    }

    /// Takes that back.
    pub fn hold_lines(&mut self, rank: u32) {
        self.ended.remove(&Writer::Rank(rank));
        self.hold_anew(rank);
    }

    fn hold_anew(&mut self, rank: u32) {
        for key in [Stream::Stdout, Stream::Stderr].map(|stream| (Writer::Rank(rank), stream)) {
            if let Some(held) = self.release(key) {
                self.hold(key, held);
            }
        }
    }

    /// When [`Merger::take`] may have more to give, without any new output.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let &(earliest, _) = self.by_due.first()?;
        let floor =
            self.floor.as_ref().filter(|floor| floor.until > now && !self.ended.contains(&floor.writer));
        Some(floor.map_or(earliest, |floor| floor.until))
    }

    /// Takes what may be written now. With `last`, that is everything.
    pub fn take(&mut self, now: Instant, last: bool) -> Piece {
        let mut piece = Piece::default();
        while let Some((key, len)) = self.next_turn(now, last) {
            self.emit(key, len, now, &mut piece);
        }
        piece
    }

    /// Who writes next, and how many bytes.
    fn next_turn(&self, now: Instant, last: bool) -> Option<(Key, usize)> {
        if let Some(Floor { writer, only, until }) = self.floor {
            let only = only.filter(|_| !self.ended.contains(&writer));
            let streams = (writer, only.unwrap_or(Stream::Stdout))..=(writer, only.unwrap_or(Stream::Stderr));
            if let Some((&key, held)) = self.held.range(streams).next() {
                return Some((key, if held.whole > 0 { held.whole } else { held.bytes.len() }));
            }
            if now < until && !last && !self.ended.contains(&writer) {
                return None;
            }
        }
        // Whatever leaves the floor free goes first.
        let finished = if last { self.held.keys().next() } else { self.finished.first() };
        let due = || self.by_due.first().filter(|(due, _)| now >= *due).map(|(_, key)| key);
        let (&key, held) = self.held.get_key_value(finished.or_else(due)?)?;
        let takes_all = last || held.whole == 0 || self.ended.contains(&key.0);
        Some((key, if takes_all { held.bytes.len() } else { held.whole }))
    }

    fn emit(&mut self, key: Key, len: usize, now: Instant, piece: &mut Piece) {
        let ((writer, stream), Some(mut held)) = (key, self.release(key)) else { return };
        let previous = self.floor.take();
        if previous.as_ref().is_some_and(|floor| floor.writer != writer) {
            piece.bytes.push(b'\n');
        }
        let continued = previous.filter(|floor| floor.writer == writer);
        let bytes = &held.bytes[..len];
        match writer {
            Writer::Rank(rank) if self.tagged => {
                for (index, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
                    if index > 0 || continued.is_none() {
                        piece.bytes.extend_from_slice(format!("[{rank}] ").as_bytes());
                    }
                    piece.bytes.extend_from_slice(line);
                }
            }
            _ => piece.bytes.extend_from_slice(bytes),
        }
        if let Writer::Rank(rank) = writer {
            piece.credits.push((rank, stream, len));
        }
        if !bytes.ends_with(b"\n") {
            // On a terminal, a progress bar must not keep the floor for the whole job.
            let trickle = continued.filter(|_| self.terminal && len < STDIO_BLOCK);
            let only = self.totals.get(&key).filter(|&&total| total >= OUTPUT_WINDOW).map(|_| stream);
            self.floor =
                Some(Floor { writer, only, until: trickle.map_or(now + PATIENCE, |floor| floor.until) });
        }
        held.bytes.drain(..len);
        if !held.bytes.is_empty() {
            self.hold(key, Held { whole: 0, ..held });
        }
    }

    /// Notes that a piece is in the file. A rank that had to wait for that was not silent.
    pub fn written(&mut self, credits: &Credits, now: Instant) {
        let was_large = credits.iter().any(|&(_, _, len)| len >= STDIO_BLOCK);
        if let Some(floor) = self.floor.as_mut().filter(|_| was_large) {
            floor.until = now + PATIENCE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays `(milliseconds, rank, text)` steps, and returns what came out after each.
    fn play(tagged: bool, steps: &[(u64, u32, &str)]) -> Vec<String> {
        let (mut merger, start) = (Merger::new(tagged, false), Instant::now());
        let step = |&(time, rank, text): &(u64, u32, &str)| {
            let now = start + Duration::from_millis(time);
            if !text.is_empty() {
                merger.push(Writer::Rank(rank), Stream::Stdout, text.as_bytes(), now);
            }
            String::from_utf8(merger.take(now, false).bytes).unwrap()
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn an_unfinished_line_lets_whole_ones_pass() {
        assert_eq!(
            play(true, &[(0, 0, "a\nb"), (1, 1, "c\n"), (2, 0, "d\n")]),
            ["[0] a\n", "[1] c\n", "[0] bd\n"]
        );
    }

    #[test]
    fn a_prompt_appears_and_others_wait_for_its_line() {
        let steps = [(0, 0, "name? "), (60, 0, ""), (70, 1, "c\n"), (900, 0, "ok\n")];
        assert_eq!(play(true, &steps), ["", "[0] name? ", "", "ok\n[1] c\n"]);
    }

    #[test]
    fn a_silent_rank_loses_the_floor() {
        let steps = [(0, 0, "wait"), (60, 0, ""), (70, 1, "c\n"), (3100, 0, ""), (3200, 0, "ed\n")];
        assert_eq!(play(false, &steps), ["", "wait", "", "\nc\n", "ed\n"]);
    }

    /// A turn that looked at every unfinished line would make this take minutes.
    #[test]
    fn unfinished_lines_of_many_ranks_do_not_slow_another_down() {
        const RANKS: u32 = 20_000;
        let unfinished = "x".repeat(100);
        let mut steps: Vec<_> = (0..RANKS).map(|rank| (0, rank, &unfinished[..])).collect();
        steps.extend((0..RANKS).map(|_| (0, RANKS, "y\n")));
        assert!(play(false, &steps).concat() == "y\n".repeat(RANKS as usize));
    }

    #[test]
    fn a_line_that_the_window_cut_is_not_continued_by_the_other_stream() {
        let (mut merger, start) = (Merger::new(false, false), Instant::now());
        merger.push(Writer::Rank(0), Stream::Stdout, ("\n".repeat(OUTPUT_WINDOW) + "a").as_bytes(), start);
        let now = start + PROMPT_DELAY;
        assert!(merger.take(now, false).bytes.ends_with(b"\na"));
        merger.push(Writer::Rank(0), Stream::Stderr, b"error\n", now);
        assert_eq!(merger.take(now, false).bytes, b"");
        merger.push(Writer::Rank(0), Stream::Stdout, b"b\n", now);
        assert_eq!(merger.take(now, false).bytes, b"b\nerror\n");
    }

    #[test]
    fn a_line_that_stdio_cut_waits_for_its_rest() {
        let block = "x".repeat(STDIO_BLOCK);
        let out = play(false, &[(0, 0, &block), (5000, 1, "c\n"), (9000, 0, "y\n")]);
        assert_eq!(out, ["", "c\n", &format!("{block}y\n")]);
    }
}
