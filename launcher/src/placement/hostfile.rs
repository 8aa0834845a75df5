//! Hostfiles in Open MPI's form (`a slots=2`), MPICH's (`a:2`) and PBS's (a line for each slot).

use std::io::Read;
use std::path::Path;

use super::hosts::{Host, HostList, Settings, slot_count};

const MAX_BYTES: usize = 16 << 20;
const MAX_LINE: usize = 64 << 10;

/// Adds the hosts of a line that is not empty, and has no comment.
pub type LineReader = fn(&str, &mut HostList) -> Result<(), String>;

pub fn read(path: &Path) -> Result<Vec<Host>, String> {
    read_with(path, parse_line)
}

pub fn read_with(path: &Path, read_line: LineReader) -> Result<Vec<Host>, String> {
    let name = path.display();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read the hostfile {name}: {error}"))?;
    if bytes.len() > MAX_BYTES {
        return Err(format!("{name}: a hostfile may hold at most {} MiB", MAX_BYTES >> 20));
    }
    match parse(&bytes, read_line) {
        Ok(hosts) if hosts.is_empty() => Err(format!("{name}: the hostfile names no host")),
        Ok(hosts) => Ok(hosts),
        Err((line, cause)) => Err(format!("{name}:{line}: {cause}")),
    }
}

/// An error comes with its line's number.
pub fn parse(bytes: &[u8], read_line: LineReader) -> Result<Vec<Host>, (usize, String)> {
    let mut hosts = HostList::default();
    // Joined files have byte-order marks inside, pasted text has zero-width spaces, and DOS ends a file with ^Z.
    let text = decode(bytes).replace(['\u{feff}', '\u{200b}', '\u{1a}'], "").replace("\r\n", "\n");
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if !line.is_empty() {
            read_line(line, &mut hosts).map_err(|cause| (index + 1, cause))?;
        }
    }
    Ok(hosts.into_hosts())
}

/// Reads UTF-8, or the UTF-16 that PowerShell and Notepad write. Other encodings differ only in comments.
fn decode(bytes: &[u8]) -> String {
    let unit = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => u16::from_be_bytes,
        _ => return String::from_utf8_lossy(bytes).into_owned(),
    };
    String::from_utf16_lossy(&bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect::<Vec<_>>())
}

pub fn parse_line(line: &str, hosts: &mut HostList) -> Result<(), String> {
    if line.len() > MAX_LINE {
        return Err(format!("the line is longer than the limit of {MAX_LINE} bytes"));
    }
    let mut line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    for sign in ["=", ":", ","] {
        line = line.split(sign).map(str::trim).collect::<Vec<_>>().join(sign);
    }
    let mut words = line.split(' ');
    let list = words.next().unwrap_or_default();
    if list.contains('=') {
        return Err(format!("a host name must come before {list:?}"));
    }
    let mut settings = Settings::default();
    for word in words {
        let Some((key, value)) = word.split_once('=') else {
            return Err(format!(
                "cannot read {word:?}; write one host on a line, as `HOST slots=N` or `HOST:N`"
            ));
        };
        let repeated = match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "cpu" | "count" => settings.slots.replace(slot_count(value)?).is_some(),
            "max_slots" => settings.max_slots.replace(slot_count(value)?).is_some(),
            "user" | "username" => settings.user.replace(value.into()).is_some(),
            _ => return Err(format!("unknown key {key:?}; the keys are slots, max_slots and user")),
        };
        if repeated {
            return Err(format!("{key} is given twice"));
        }
    }
    hosts.add(list, &settings)
}
