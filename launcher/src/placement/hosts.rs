//! Hosts and their slots, as `--host` and each line of a hostfile give them.

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;

use rankwire_diagnose::text::counted;

use super::limits::{MAX_HOSTS, MAX_NAME, MAX_RANKS};
use super::policy::BindTo;
use super::ranges;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    /// A name or an address, without brackets.
    pub name: String,
    pub user: Option<String>,
    /// How many ranks the host takes in one round of the mapping.
    pub slots: u32,
    /// How many it takes in all.
    pub max_slots: Option<u32>,
    /// Where its ssh listens.
    pub port: Option<NonZeroU16>,
    /// The interface for messages, by its own name, an address or a name of that.
    pub interface: Option<String>,
    pub binding: Option<BindTo>,
    /// How many of the parts that ranks are mapped to it has, where that matters.
    pub parts: Option<u32>,
}

impl Host {
    pub fn new(name: impl Into<String>, slots: u32) -> Self {
        Self { name: name.into(), slots, ..Self::default() }
    }

    /// Adds what a host of the same name among `known` says about reaching and using it.
    pub fn completed_by(self, known: &[Self]) -> Self {
        match known.iter().find(|known| known.name.eq_ignore_ascii_case(&self.name)).cloned() {
            Some(known) => {
                Self { user: self.user.or(known.user), slots: self.slots, max_slots: None, ..known }
            }
            None => self,
        }
    }

    /// The host as ssh takes it.
    pub fn destination(&self) -> String {
        self.user.as_ref().map_or_else(|| self.name.clone(), |user| format!("{user}@{}", self.name))
    }
}

/// The `key=value` words after a host.
#[derive(Default)]
pub struct Settings {
    pub slots: Option<u32>,
    pub max_slots: Option<u32>,
    pub user: Option<String>,
    pub port: Option<NonZeroU16>,
    pub interface: Option<String>,
    pub binding: Option<BindTo>,
}

/// Hosts in the order of their first mention. Repeated names add up.
#[derive(Default)]
pub struct HostList {
    hosts: Vec<Host>,
    positions: HashMap<String, usize>,
    mentions: u32,
}

impl HostList {
    /// Adds a list such as `a:2,me@b[1-3],[::1]:4`.
    pub fn add(&mut self, list: &str, settings: &Settings) -> Result<(), String> {
        let mut entries = ranges::split_list(list).filter(|entry| !entry.is_empty()).peekable();
        if entries.peek().is_none() {
            return Err("a host name is missing".into());
        }
        entries.try_for_each(|entry| self.add_entry(entry, settings))
    }

    pub fn into_hosts(self) -> Vec<Host> {
        self.hosts
    }

    fn add_entry(&mut self, entry: &str, settings: &Settings) -> Result<(), String> {
        let (user, rest) =
            entry.rsplit_once('@').map_or((settings.user.as_deref(), entry), |(u, r)| (Some(u), r));
        if let Some(user) = user.filter(|user| !is_word(user, "@")) {
            return Err(format!("{user:?} is not a user name"));
        }
        if let Some(name) = settings.interface.as_ref().filter(|name| !is_word(name, "") && !is_ipv6(name)) {
            return Err(format!("ifhn={name:?} is not a name or an address"));
        }
        let (names, counts) = names_and_counts(rest)?;
        let counts = match (counts, settings.slots) {
            (Some(_), Some(_)) => return Err(format!("{entry:?} has a count and also slots=; keep one")),
            (Some(counts), None) if counts.contains('(') => ranges::expand_counts(counts)?,
            (Some(count), None) => vec![slot_count(count)?; names.len()],
            (None, slots) => vec![slots.or(settings.max_slots).unwrap_or(1); names.len()],
        };
        if counts.len() != names.len() {
            return Err(format!(
                "{entry:?} has {} and {}",
                counted(names.len(), "host"),
                counted(counts.len(), "count")
            ));
        }
        for (name, slots) in names.into_iter().zip(counts) {
            slot_count(&slots.to_string())?;
            if let Some(max) = settings.max_slots.filter(|&max| max < slots) {
                return Err(format!("{name} has {slots} slots, more than its max_slots={max}"));
            }
            self.merge(Host {
                user: user.map(str::to_owned),
                max_slots: settings.max_slots,
                port: settings.port,
                interface: settings.interface.clone(),
                binding: settings.binding.clone(),
                ..Host::new(name, slots)
            })?;
        }
        Ok(())
    }

    fn merge(&mut self, host: Host) -> Result<(), String> {
        self.mentions += 1;
        if self.mentions > MAX_RANKS {
            return Err(format!("there are more slots than the limit of {MAX_RANKS}"));
        }
        let position = *self.positions.entry(host.name.to_lowercase()).or_insert(self.hosts.len());
        let Some(known) = self.hosts.get_mut(position) else {
            self.hosts.push(host);
            return if position < MAX_HOSTS {
                Ok(())
            } else {
                Err(format!("this is past the limit of {MAX_HOSTS} hosts"))
            };
        };
        if known.user.is_some() && host.user.is_some() && known.user != host.user {
            return Err(format!(
                "{} is also listed as {}; use one user",
                host.destination(),
                known.destination()
            ));
        }
        known.user = known.user.take().or(host.user);
        agree(&mut known.port, host.port, "port")?;
        agree(&mut known.interface, host.interface, "ifhn")?;
        agree(&mut known.binding, host.binding, "binding")?;
        known.max_slots = (known.max_slots.is_some() || host.max_slots.is_some()).then(|| {
            known.max_slots.unwrap_or(known.slots).saturating_add(host.max_slots.unwrap_or(host.slots))
        });
        known.slots = known.slots.saturating_add(host.slots);
        Ok(())
    }
}

fn agree<T: PartialEq>(known: &mut Option<T>, new: Option<T>, key: &str) -> Result<(), String> {
    if known.is_some() && new.is_some() && *known != new {
        return Err(format!("this host is also listed with another {key}; use one"));
    }
    *known = known.take().or(new);
    Ok(())
}

pub fn slot_count(text: &str) -> Result<u32, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("{text:?} is not a number of slots from 1 to {MAX_RANKS}"))
}

fn names_and_counts(entry: &str) -> Result<(Vec<String>, Option<&str>), String> {
    if is_ipv6(entry) {
        return Ok((vec![entry.into()], None));
    }
    let (pattern, counts) = match entry.rsplit_once(':') {
        Some((pattern, counts)) if !counts.contains(']') => (pattern.trim_end(), Some(counts)),
        _ => (entry, None),
    };
    if let Some(address) = pattern.strip_prefix('[').and_then(|p| p.strip_suffix(']')).filter(|a| is_ipv6(a))
    {
        return Ok((vec![address.into()], counts));
    }
    if pattern.contains(':') {
        return Err(format!("{entry:?} is not HOST, HOST:SLOTS or [IPV6-ADDRESS]:SLOTS"));
    }
    let names = ranges::expand(pattern)?;
    match names.iter().find(|name| !is_word(name, "")) {
        Some(name) => {
            Err(format!("{name:?} is not a host name: use letters, digits, `.`, `_` and an inner `-`"))
        }
        None => Ok((names, counts)),
    }
}

fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, "0"));
    address.parse::<Ipv6Addr>().is_ok() && is_word(zone, "")
}

/// Whether neither a shell nor ssh can read `text` as anything but a name.
fn is_word(text: &str, also: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || also.contains(c);
    (1..=MAX_NAME).contains(&text.len()) && !text.starts_with('-') && text.chars().all(allowed)
}
