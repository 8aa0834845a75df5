//! Hostfiles in Open MPI's form (`a slots=2`), MPICH's (`a:2`) and PBS's (a line for each slot).

use std::path::Path;

use super::hosts::{Host, HostList, Settings, slot_count};
use crate::text_file;

const MAX_LINE: usize = 64 << 10;

/// Adds the hosts of a line that is not empty, and has no comment.
pub type LineReader = fn(&str, &mut HostList) -> Result<(), String>;

pub fn read(path: &Path) -> Result<Vec<Host>, String> {
    read_with(path, parse_line)
}

pub fn read_with(path: &Path, read_line: LineReader) -> Result<Vec<Host>, String> {
    let name = path.display();
    match parse(&text_file::read(path, "hostfile")?, read_line) {
        Ok(hosts) if hosts.is_empty() => Err(format!("{name}: the hostfile names no host")),
        Ok(hosts) => Ok(hosts),
        Err((line, cause)) => Err(format!("{name}:{line}: {cause}")),
    }
}

/// An error comes with its line's number.
pub fn parse(bytes: &[u8], read_line: LineReader) -> Result<Vec<Host>, (usize, String)> {
    let mut hosts = HostList::default();
    for (index, line) in text_file::text(bytes).lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if !line.is_empty() {
            read_line(line, &mut hosts).map_err(|cause| (index + 1, cause))?;
        }
    }
    Ok(hosts.into_hosts())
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
            "port" => {
                let port = value.parse().map_err(|_| format!("{value:?} is not a port from 1 to 65535"))?;
                settings.port.replace(port).is_some()
            }
            "ifhn" => settings.interface.replace(value.into()).is_some(),
            "binding" => settings
                .binding
                .replace(value.parse().map_err(|cause| format!("binding: {cause}"))?)
                .is_some(),
            _ => {
                let keys = "slots, max_slots, user, port, ifhn and binding";
                return Err(format!("unknown key {key:?}; the keys are {keys}"));
            }
        };
        if repeated {
            return Err(format!("{key} is given twice"));
        }
    }
    hosts.add(list, &settings)
}
