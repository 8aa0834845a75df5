//! `rankwire cc` and `rankwire c++`: the system's compiler, with the flags for our header and library.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::installation::Installation;

impl Installation {
    fn compile_flags(&self) -> Vec<OsString> {
        vec![flag("-I", &self.include)]
    }

    fn link_flags(&self) -> Vec<OsString> {
        // `-Wl` would split the path at commas.
        let rpath = ["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), self.lib.clone().into()];
        [&[flag("-L", &self.lib)], &rpath[..], &["-lmpi_abi".into()]].concat()
    }
}

fn flag(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}

/// Becomes the C or C++ compiler, or prints its flags for a build system that asks.
pub fn run(cxx: bool, args: Vec<OsString>) -> ExitCode {
    compile(cxx, args).map_or_else(
        |message| {
            eprintln!("rankwire: {message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn compile(cxx: bool, mut args: Vec<OsString>) -> Result<(), String> {
    let found = Installation::find()?;

    // Not CC: build systems set that to this very command.
    let (variable, default) = if cxx { ("RANKWIRE_CXX", "c++") } else { ("RANKWIRE_CC", "cc") };
    let chosen = std::env::var(variable).ok().filter(|words| !words.trim().is_empty());
    let compiler: Vec<OsString> =
        chosen.as_deref().unwrap_or(default).split_whitespace().map(Into::into).collect();

    let question = args.iter().position(|arg| question(arg).is_some()).map(|index| args.remove(index));
    let has = |flags: &[&str]| args.iter().any(|arg| flags.iter().any(|flag| arg == flag));
    // A library on the line would make `cc -v`, or `cc` alone, try to link.
    let only_asks = question.is_none() && args.iter().all(|arg| arg == "-v");
    let links = !only_asks && !has(&["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"]);
    let link_flags = if links { found.link_flags() } else { Vec::new() };
    let command = [compiler, found.compile_flags(), args, link_flags].concat();

    match question.as_ref().and_then(self::question) {
        Some("compile") => show(&found.compile_flags()),
        Some("link") => show(&found.link_flags()),
        Some("incdirs") => show(&[found.include.into()]),
        Some("libdirs") => show(&[found.lib.into()]),
        Some("libs") => show(&["mpi_abi".into()]),
        Some("version") => show(&["rankwire".into(), env!("CARGO_PKG_VERSION").into()]),
        Some("") => show(&command),
        Some(other) => {
            Err(format!("-showme:{other} is unknown; try compile, link, incdirs, libdirs, libs or version"))
        }
        None => {
            let error = Command::new(&command[0]).args(&command[1..]).exec();
            Err(format!(
                "cannot run {}: {error}; install a compiler, or name one in {variable}",
                command[0].display()
            ))
        }
    }
}

/// What `arg` asks to see, in the spellings of MPICH's and Open MPI's wrappers. Empty for the whole command.
fn question(arg: &OsString) -> Option<&str> {
    let name = arg.to_str()?.strip_prefix('-')?;
    match name.strip_prefix('-').unwrap_or(name) {
        "show" | "showme" | "compile-info" | "compile_info" | "link-info" | "link_info" => Some(""),
        name => name.strip_prefix("showme:"),
    }
}

fn show(words: &[OsString]) -> Result<(), String> {
    let mut line = words.iter().map(|word| quoted(word.as_bytes())).collect::<Vec<_>>().join(&b' ');
    line.push(b'\n');
    io::stdout().write_all(&line).map_err(|error| format!("cannot print the flags: {error}"))
}

/// Quotes for a shell, in the one form that CMake also reads: `-I"a b"`.
fn quoted(word: &[u8]) -> Vec<u8> {
    if !word.is_empty()
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_./,:=+@%".contains(byte))
    {
        return word.to_vec();
    }
    let (flag, rest) = word.split_at(if word.starts_with(b"-I") || word.starts_with(b"-L") { 2 } else { 0 });
    let escaped =
        rest.iter().flat_map(|byte| b"\"$`\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
    [flag, b"\"", &escaped.collect::<Vec<_>>(), b"\""].concat()
}
