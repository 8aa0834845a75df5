//! The hosts of the PBS, LSF or Grid Engine allocation that the launcher runs in.

use std::env;
use std::path::Path;

use super::hostfile;
use super::hosts::{Host, HostList, Settings, slot_count};

/// `None` outside an allocation. `own_name` is this host's.
pub fn hosts(own_name: &str) -> Result<Option<Vec<Host>>, String> {
    // A job inside a rank inherits the variables, but the slots are taken, and the files may be on another host.
    let variable =
        |name| env::var_os(name).filter(|value| !value.is_empty() && env::var_os("RANKWIRE_RANK").is_none());
    let mut hosts = if let Some(path) = variable("PBS_NODEFILE") {
        hostfile::read(Path::new(&path)).map_err(|cause| format!("PBS_NODEFILE: {cause}"))?
    } else if let Some(list) = variable("LSB_MCPU_HOSTS") {
        parse_lsf(&list.to_string_lossy()).map_err(|cause| format!("LSB_MCPU_HOSTS: {cause}"))?
    } else if let Some(path) = variable("PE_HOSTFILE") {
        hostfile::read_with(Path::new(&path), parse_grid_engine)
            .map_err(|cause| format!("PE_HOSTFILE: {cause}"))?
    } else {
        return Ok(None);
    };
    // A scheduler may add the domain to this host's name, which would make it one to reach by ssh.
    let is_own =
        |host: &&mut Host| host.name.split('.').next().is_some_and(|it| it.eq_ignore_ascii_case(own_name));
    if let [own] = &mut hosts.iter_mut().filter(is_own).collect::<Vec<_>>()[..] {
        own.name = own_name.into();
    }
    Ok(Some(hosts))
}

/// Reads `HOST SLOTS HOST SLOTS ...`.
pub fn parse_lsf(list: &str) -> Result<Vec<Host>, String> {
    let (mut hosts, mut words) = (HostList::default(), list.split_whitespace().peekable());
    words.peek().ok_or("it names no host")?;
    while let Some(name) = words.next() {
        add(name, words.next(), &mut hosts)?;
    }
    Ok(hosts.into_hosts())
}

/// Reads `HOST SLOTS QUEUE PROCESSORS`. A host has a line for each of its queues.
pub fn parse_grid_engine(line: &str, hosts: &mut HostList) -> Result<(), String> {
    let mut words = line.split_whitespace();
    add(words.next().unwrap_or_default(), words.next(), hosts)
}

fn add(name: &str, slots: Option<&str>, hosts: &mut HostList) -> Result<(), String> {
    let slots = slot_count(slots.ok_or_else(|| format!("a number of slots must follow {name:?}"))?)?;
    hosts.add(name, &Settings { slots: Some(slots), ..Settings::default() })
}
