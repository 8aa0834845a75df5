//! Typed parameters, and the reading of their values.

use std::time::Duration;

use crate::Error;

/// What values a parameter takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Kind {
    /// `true` or `false`; also `1`, `0`, `yes`, `no`, `on`, `off`.
    Flag,
    /// A whole number between two bounds, both included.
    Count(u64, u64),
    /// A number of bytes, with an optional unit, between two bounds.
    Size(u64, u64),
    /// A time with a unit: `us`, `ms`, `s` or `min`. A bare number is seconds.
    Duration,
    /// One of some words.
    Choice(&'static [&'static str]),
    /// Any text.
    Text,
    /// Text that a function accepts, or says what it expected.
    Checked(fn(&str) -> Result<(), String>),
}

/// One row of a component's table.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name after the component's, in `snake_case`.
    pub name: &'static str,
    /// What values it takes.
    pub kind: Kind,
    /// Its value unless set, as a user would write it.
    pub default: &'static str,
    /// What it does, in a sentence.
    pub help: &'static str,
}

impl Parameter {
    /// A row for a table.
    pub const fn new(name: &'static str, kind: Kind, default: &'static str, help: &'static str) -> Self {
        Self { name, kind, default, help }
    }
}

impl Kind {
    /// One word for the kind.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Flag => "flag",
            Self::Count(..) => "count",
            Self::Size(..) => "size",
            Self::Duration => "duration",
            Self::Choice(_) => "choice",
            Self::Text | Self::Checked(_) => "text",
        }
    }

    pub(crate) fn check(&self, text: &str) -> Result<(), String> {
        let within = |value: Option<u64>, min, max| value.is_some_and(|value| (min..=max).contains(&value));
        let expected = match *self {
            Self::Flag if parse_flag(text).is_none() => "true or false".to_owned(),
            Self::Count(min, max) if !within(text.parse().ok(), min, max) => {
                format!("a whole number from {min} to {max}")
            }
            Self::Size(min, max) if !within(parse_size(text), min, max) => {
                format!(
                    "a size from {} to {}, with a unit such as KiB or MiB",
                    show_size(min),
                    show_size(max)
                )
            }
            Self::Duration if parse_duration(text).is_none() => {
                "a time of up to a year, such as 50us, 200ms, 30s or 2min".to_owned()
            }
            Self::Choice(words) if !words.contains(&text) => format!("one of {}", words.join(", ")),
            Self::Checked(check) => return check(text),
            _ => return Ok(()),
        };
        Err(format!("expected {expected}"))
    }
}

fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Some(true),
        "false" | "0" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn split_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim_start().to_ascii_lowercase()))
}

/// Reads `4096`, `64k`, `1.5 MiB` or `2GB`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = split_unit(text)?;
    let shift = match unit.as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    let bytes = number * (1u64 << shift) as f64;
    (bytes.fract() == 0.0 && bytes <= (1u64 << f64::MANTISSA_DIGITS) as f64).then_some(bytes as u64)
}

/// Reads `50us`, `200ms`, `1.5s`, `2min` or `30` (seconds), up to a year.
pub fn parse_duration(text: &str) -> Option<Duration> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let (number, unit) = split_unit(text)?;
    let seconds = match unit.as_str() {
        "us" | "µs" => number / 1e6,
        "ms" => number / 1e3,
        "" | "s" => number,
        "m" | "min" => number * 60.0,
        _ => return None,
    };
    (seconds <= YEAR).then(|| Duration::from_secs_f64(seconds))
}

fn show_size(bytes: u64) -> String {
    [(30, "GiB"), (20, "MiB"), (10, "KiB")]
        .iter()
        .find(|(shift, _)| bytes != 0 && bytes.trailing_zeros() >= *shift)
        .map_or_else(|| bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

/// The values of one component's parameters, each already checked.
///
/// The getters panic on a name or a kind that is not in the component's own table.
#[derive(Clone, Debug)]
pub struct Values {
    pub(crate) component: &'static str,
    pub(crate) table: &'static [Parameter],
    set: Vec<Option<String>>,
}

impl Values {
    /// The defaults of a table.
    pub fn new(component: &'static str, table: &'static [Parameter]) -> Self {
        Self { component, table, set: vec![None; table.len()] }
    }

    /// The component whose values these are.
    pub fn component(&self) -> &'static str {
        self.component
    }

    /// Its table.
    pub fn parameters(&self) -> &'static [Parameter] {
        self.table
    }

    /// Sets a parameter, named without its component.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let (component, value) = (self.component, value.trim());
        let row =
            self.row(name).ok_or_else(|| Error::new(format!("unknown parameter {component}.{name}")))?;
        let checked = self.table[row].kind.check(value);
        checked.map_err(|cause| {
            Error::during(format_args!("bad value {value:?} for {component}.{name}"), cause)
        })?;
        self.set[row] = Some(value.to_owned());
        Ok(())
    }

    /// Whether the user gave the parameter a value.
    pub fn is_set(&self, name: &str) -> bool {
        self.row(name).is_some_and(|row| self.set[row].is_some())
    }

    /// A parameter of any kind, as it was written.
    pub fn text(&self, name: &str) -> &str {
        let row = self.row(name).expect("the parameter is in its component's table");
        self.set[row].as_deref().unwrap_or(self.table[row].default)
    }

    /// A [`Kind::Flag`].
    pub fn flag(&self, name: &str) -> bool {
        parse_flag(self.text(name)).expect("the parameter is a flag")
    }

    /// A [`Kind::Count`] or a [`Kind::Size`].
    pub fn number(&self, name: &str) -> usize {
        let text = self.text(name);
        let number = text.parse().ok().or_else(|| parse_size(text)).expect("the parameter is a number");
        usize::try_from(number).unwrap_or(usize::MAX)
    }

    /// A [`Kind::Duration`].
    pub fn duration(&self, name: &str) -> Duration {
        parse_duration(self.text(name)).expect("the parameter is a duration")
    }

    fn row(&self, name: &str) -> Option<usize> {
        self.table.iter().position(|parameter| parameter.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_take_units() {
        for (text, bytes) in [("0", 0), ("64k", 65536), ("1.5 MiB", 3 << 19), (" 2GB ", 2 << 30)] {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in ["", "-1", "1.5", "4 pages", "MiB", "1e3", "99999999999TiB"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
        assert_eq!(parse_duration("1.5ms"), Some(Duration::from_micros(1500)));
        assert_eq!(parse_duration("2"), Some(Duration::from_secs(2)));
        assert_eq!(parse_duration(&"9".repeat(400)), None);
    }
}
