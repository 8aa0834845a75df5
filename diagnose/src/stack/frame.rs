//! Turns addresses into places in files, which mean the same to another process.

use nix::fcntl::{OFlag, open};
use nix::sys::stat::{Mode, stat};
use serde::{Deserialize, Serialize};

use super::unwind::{MOST_FRAMES, walk};

/// A file with a longer path is not named. `nix` would allocate for it.
pub const LONGEST_PATH: usize = 1023;

/// An instruction in a program or a library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame<Path = Vec<u8>> {
    pub(super) file: Path,
    /// By this the launcher tells whether its own host has the same file. 0 if the file is gone.
    pub(super) file_len: u64,
    pub(super) offset: u64,
}

/// The call by which the calling thread entered the shared library that this code is part of.
pub fn caller() -> Option<Frame> {
    let mut addresses = Vec::new();
    walk(&mut |address, _| {
        addresses.push(address);
        addresses.len() < MOST_FRAMES
    });
    let mut frames = vec![None; addresses.len()];
    locate(&addresses, |depth, Frame { file, file_len, offset }| {
        frames[depth] = Some(Frame { file: file.to_vec(), file_len, offset });
    });
    let library = frames.first()?.clone()?.file;
    frames.into_iter().find(|frame| frame.as_ref().is_none_or(|frame| frame.file != library))?
}

/// Calls `found` with the index and the place of each address that is mapped. It neither allocates nor locks.
pub(super) fn locate(addresses: &[usize], mut found: impl FnMut(usize, Frame<&[u8]>)) {
    for_each_mapping(|(range, start, file)| {
        for (index, address) in addresses.iter().enumerate().filter(|(_, address)| range.contains(address)) {
            let file_len = stat(file).map_or(0, |status| status.st_size as u64);
            found(index, Frame { file, file_len, offset: (start + (address - range.start)) as u64 });
        }
    });
}

/// Whether the library of CUDA, HIP or Level Zero is loaded. It neither allocates nor locks.
pub(super) fn uses_a_gpu() -> bool {
    let mut found = false;
    for_each_mapping(|(_, _, path)| {
        let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        found |= ["libcuda.so", "libamdhip64", "libze_loader"]
            .iter()
            .any(|name| file.starts_with(name.as_bytes()));
    });
    found
}

/// The addresses, the offset in the file, and its path.
type Mapping<'a> = (std::ops::Range<usize>, usize, &'a [u8]);

fn for_each_mapping(mut visit: impl FnMut(Mapping)) {
    let Ok(maps) = open(c"/proc/self/maps", OFlag::O_CLOEXEC, Mode::empty()) else { return };
    let (mut buffer, mut held) = ([0; 2 * LONGEST_PATH], 0);
    while let Ok(len @ 1..) = nix::unistd::read(&maps, &mut buffer[held..]) {
        let end = held + len;
        let whole = buffer[..end].iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        buffer[..whole].split(|&byte| byte == b'\n').filter_map(mapping).for_each(&mut visit);
        buffer.copy_within(whole..end, 0);
        // A line that fills the buffer is dropped.
        held = (end - whole) % buffer.len();
    }
}

/// Reads `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
fn mapping(line: &[u8]) -> Option<Mapping<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let number = |digits| usize::from_str_radix(digits, 16).ok();
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let offset = number(str::from_utf8(fields.nth(1)?).ok()?)?;
    let file = fields.nth(2)?.trim_ascii_start();
    (file.len() <= LONGEST_PATH).then_some((number(start)?..number(end)?, offset, file))
}
