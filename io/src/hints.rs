//! The hints that a program can give about a file.

/// A key and its value.
pub type Hint = (String, String);

/// When a collective access goes through aggregators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffering {
    /// When that joins small pieces into large ones.
    Automatic,
    /// Whenever the views allow it.
    Always,
    /// Never.
    Never,
}

const BUFFERING: [(Buffering, &str); 3] =
    [(Buffering::Automatic, "automatic"), (Buffering::Always, "true"), (Buffering::Never, "false")];

/// Places in a window fit in 32 bits.
const LARGEST_BUFFER: u64 = 1 << 30;
/// It is long enough to hide a round's messages, and short enough to stay in a cache between them and the system call.
const DEFAULT_BUFFER: u64 = 1 << 20;

/// The hints in use. All ranks have those of rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hints {
    /// `collective_buffering`.
    pub buffering: Buffering,
    /// `cb_buffer_size`: the bytes of the file that a rank holds in memory at a time.
    pub buffer_size: u64,
    /// `cb_nodes`: how many ranks access the file for all.
    pub aggregators: u64,
    /// `striping_unit`: the bytes to which their accesses are aligned.
    pub striping_unit: u64,
    /// `sync_on_close`: whether closing waits until written data is on the disk.
    pub sync_on_close: bool,
}

impl Hints {
    /// The defaults for a file system that prefers blocks of `block_size`.
    pub(crate) fn new(block_size: u64, aggregators: u64) -> Self {
        let striping_unit = block_size.clamp(1, LARGEST_BUFFER);
        let (buffering, buffer_size) = (Buffering::Automatic, DEFAULT_BUFFER.max(striping_unit));
        Self { buffering, buffer_size, aggregators, striping_unit, sync_on_close: true }
    }

    /// These hints, with those that are given for a file of `ranks` ranks. As MPI asks, others are passed over.
    pub(crate) fn with(mut self, given: &[Hint], ranks: u64) -> Self {
        for (key, value) in given {
            let value = value.trim();
            match (key.as_str(), value.parse::<u64>().ok().filter(|number| *number > 0)) {
                ("cb_buffer_size", Some(bytes)) => self.buffer_size = bytes.min(LARGEST_BUFFER),
                ("striping_unit", Some(bytes)) => self.striping_unit = bytes.min(LARGEST_BUFFER),
                ("cb_nodes", Some(count)) => self.aggregators = count.min(ranks),
                ("sync_on_close", _) => self.sync_on_close = value.parse().unwrap_or(self.sync_on_close),
                ("collective_buffering", _) => {
                    self.buffering =
                        BUFFERING.iter().find(|it| it.1 == value).map_or(self.buffering, |it| it.0)
                }
                _ => {}
            }
        }
        self
    }

    /// The keys and values that give these hints.
    pub fn entries(&self) -> [(&'static str, String); 5] {
        [
            ("collective_buffering", BUFFERING[self.buffering as usize].1.into()),
            ("cb_buffer_size", self.buffer_size.to_string()),
            ("cb_nodes", self.aggregators.to_string()),
            ("striping_unit", self.striping_unit.to_string()),
            ("sync_on_close", self.sync_on_close.to_string()),
        ]
    }

    /// The length of a window: as many whole stripes as the buffer holds, or all of a buffer that holds none.
    pub(crate) fn window(&self) -> u64 {
        match self.buffer_size / self.striping_unit {
            0 => self.buffer_size,
            stripes => stripes * self.striping_unit,
        }
    }

    pub(crate) fn to_words(self) -> [u64; 5] {
        [
            self.buffering as u64,
            self.buffer_size,
            self.aggregators,
            self.striping_unit,
            self.sync_on_close.into(),
        ]
    }

    /// Hints within their bounds, from any words.
    pub(crate) fn from_words([buffering, buffer, aggregators, unit, sync]: [u64; 5], ranks: u64) -> Self {
        Self {
            buffering: BUFFERING[buffering as usize % BUFFERING.len()].0,
            buffer_size: buffer.clamp(1, LARGEST_BUFFER),
            aggregators: aggregators.clamp(1, ranks),
            striping_unit: unit.clamp(1, LARGEST_BUFFER),
            sync_on_close: sync != 0,
        }
    }
}

/// The permissions of a new file, before the umask: those of the hint `file_perm`, in octal.
pub fn permissions(given: &[Hint]) -> u32 {
    let value = given.iter().find(|(key, _)| key == "file_perm").map(|(_, value)| value.trim());
    value.and_then(|value| u32::from_str_radix(value, 8).ok()).unwrap_or(0o666)
}
