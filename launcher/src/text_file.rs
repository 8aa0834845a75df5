//! Reads the files that users write, however their editors saved them.

use std::io::Read;
use std::path::Path;

const MAX_BYTES: usize = 16 << 20;

/// `kind` is what errors call the file.
pub fn read(path: &Path, kind: &str) -> Result<Vec<u8>, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read the {kind} {name}: {error}"))?;
    if bytes.len() > MAX_BYTES {
        return Err(format!("{name}: the {kind} may hold at most {} MiB", MAX_BYTES >> 20));
    }
    Ok(bytes)
}

/// The text, with `\n` at the end of each line.
pub fn text(bytes: &[u8]) -> String {
    // Joined files have byte-order marks inside, pasted text has zero-width spaces, and DOS ends a file with ^Z.
    decode(bytes).replace(['\u{feff}', '\u{200b}', '\u{1a}'], "").replace("\r\n", "\n").replace('\r', "\n")
}

/// Reads UTF-8, or the UTF-16 that PowerShell and Notepad write.
fn decode(bytes: &[u8]) -> String {
    let unit = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => u16::from_be_bytes,
        _ => return String::from_utf8_lossy(bytes).into_owned(),
    };
    String::from_utf16_lossy(&bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect::<Vec<_>>())
}
