//! Options as other launchers spell them.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// Their name, and our option. `{}` stands for the value that follows. Mere synonyms are aliases of the options.
const SPELLINGS: &[(&str, &str)] = &[
    ("bind-to-core", "--bind-to=core"),
    ("bind-to-none", "--bind-to=none"),
    ("bind-to-socket", "--bind-to=socket"),
    ("bycore", "--map-by=core"),
    ("bynode", "--map-by=node"),
    ("byslot", "--map-by=slot"),
    ("bysocket", "--map-by=socket"),
    ("iface", "--set=tcp.if_include={}"),
    ("npersocket", "--map-by=ppr:{}:socket"),
    ("pernode", "--ppn=1"),
    // These take `NAME=VALUE`, or the two apart.
    ("env", "--env={}"),
    ("genv", "--genv={}"),
];

/// One option, in our spelling, with its values.
pub struct Spelled {
    pub id: clap::Id,
    pub words: Vec<OsString>,
}

/// Rewrites `-np` as `--np`, and so on for every option before the program's name.
pub fn translate(syntax: &clap::Command, words: Vec<OsString>) -> Vec<OsString> {
    let (options, rest) = split(syntax, words);
    options.into_iter().flat_map(|option| option.words).chain(rest).collect()
}

/// The known options at the start of `words`, and the words after them.
pub fn split(syntax: &clap::Command, words: Vec<OsString>) -> (Vec<Spelled>, Vec<OsString>) {
    let (mut words, mut options) = (VecDeque::from(words), Vec::new());
    loop {
        if let Some((ours, len)) = look_up(&words).filter(|(ours, _)| find_option(syntax, ours).is_some()) {
            words.drain(..len);
            words.push_front(ours);
        }
        let Some((mut option, values)) = words.front().and_then(|word| find_option(syntax, word)) else {
            return (options, words.into());
        };
        option.words.extend(words.drain(..words.len().min(1 + values)).skip(1));
        options.push(option);
    }
}

/// Our word for the start of `words`, and how many of those it replaces.
fn look_up(words: &VecDeque<OsString>) -> Option<(OsString, usize)> {
    let name = words.front()?.to_str()?.strip_prefix('-')?;
    let &(name, ours) = SPELLINGS.iter().find(|(theirs, _)| *theirs == name.trim_start_matches('-'))?;
    let Some((before, after)) = ours.split_once("{}") else { return Some((ours.into(), 1)) };
    let (mut value, mut len) = (words.get(1)?.clone(), 2);
    if name.ends_with("env") && !value.as_bytes().contains(&b'=') {
        (value, len) = ([&*value, words.get(2)?].join(OsStr::new("=")), 3);
    }
    Some(([before.as_ref(), &*value, after.as_ref()].join(OsStr::new("")), len))
}

/// The option that a word names, and how many values follow it.
fn find_option(syntax: &clap::Command, word: &OsString) -> Option<(Spelled, usize)> {
    let after_dash = word.as_bytes().strip_prefix(b"-")?;
    let body = after_dash.strip_prefix(b"-").unwrap_or(after_dash);
    let name = body.split(|&byte| byte == b'=').next()?;
    let found = |option: &clap::Arg, word: OsString, attached: bool| {
        let values = match option.get_action().takes_values() && !attached {
            true => option.get_num_args().map_or(1, |range| range.min_values()),
            false => 0,
        };
        Some((Spelled { id: option.get_id().clone(), words: vec![word] }, values))
    };
    let is_long = |option: &&clap::Arg| {
        let mut names = option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
        names.any(|long| long.as_bytes() == name)
    };
    if let Some(option) = syntax.get_arguments().find(is_long) {
        return found(option, OsStr::from_bytes(&[b"--", body].concat()).into(), name.len() < body.len());
    }
    let (&letter, attached) = after_dash.split_first()?;
    let is_short = |option: &&clap::Arg| {
        let mut letters =
            option.get_short().into_iter().chain(option.get_all_short_aliases().unwrap_or_default());
        letters.any(|short| short == char::from(letter))
    };
    found(syntax.get_arguments().find(is_short)?, word.clone(), !attached.is_empty())
}
