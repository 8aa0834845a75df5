//! `rankwire cc`, `c++` and `fort`: the system's compiler, with the flags for our headers and library.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use crate::fort::{self, Modules};
use crate::installation::Installation;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    pub fn of(subcommand: &str) -> Option<Self> {
        match subcommand {
            "cc" => Some(Self::C),
            "c++" => Some(Self::Cxx),
            "fort" => Some(Self::Fortran),
            _ => None,
        }
    }

    /// The variable that names the compiler, and its default. It is not CC: build systems set that to this very command.
    fn compiler(self) -> (&'static str, &'static str) {
        match self {
            Self::C => ("RANKWIRE_CC", "cc"),
            Self::Cxx => ("RANKWIRE_CXX", "c++"),
            Self::Fortran => ("RANKWIRE_FC", "gfortran"),
        }
    }
}

/// What a program is built with.
struct Needs {
    includes: Vec<PathBuf>,
    options: Vec<OsString>,
    /// The first holds the shared library.
    library_folders: Vec<PathBuf>,
    libraries: Vec<&'static str>,
}

impl Needs {
    fn find(language: Language, compiler: &[OsString]) -> Result<Self, String> {
        let Installation { include, lib } = Installation::find()?;
        let source = include.join("mpi.f90");
        let mut needs = Self {
            includes: vec![include],
            options: vec![],
            library_folders: vec![lib],
            libraries: vec!["mpi_abi"],
        };
        if language == Language::Fortran {
            let Modules { folder, flags } = Modules::get(compiler, &source)?;
            needs.includes.push(folder.clone());
            needs.options = flags;
            needs.library_folders.push(folder);
            needs.libraries.insert(0, fort::ARCHIVE);
        }
        Ok(needs)
    }

    fn compile_flags(&self) -> Vec<OsString> {
        self.includes.iter().map(|folder| flag("-I", folder)).chain(self.options.clone()).collect()
    }

    fn link_flags(&self) -> Vec<OsString> {
        // `-Wl` would split the path at commas.
        let rpath =
            ["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), self.library_folders[0].clone().into()];
        let folders = self.library_folders.iter().map(|folder| flag("-L", folder));
        folders.chain(rpath).chain(self.libraries.iter().map(|name| format!("-l{name}").into())).collect()
    }
}

fn flag(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}

/// Becomes the compiler, or prints its flags for a build system that asks.
pub fn run(language: Language, args: Vec<OsString>) -> ExitCode {
    compile(language, args).map_or_else(
        |message| {
            eprintln!("rankwire: {message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn compile(language: Language, mut args: Vec<OsString>) -> Result<(), String> {
    let (variable, default) = language.compiler();
    let chosen = std::env::var(variable).ok().filter(|words| !words.trim().is_empty());
    let compiler: Vec<OsString> =
        chosen.as_deref().unwrap_or(default).split_whitespace().map(Into::into).collect();
    let found = Needs::find(language, &compiler)?;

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
        Some("incdirs") => show(&found.includes),
        Some("libdirs") => show(&found.library_folders),
        Some("libs") => show(&found.libraries),
        Some("version") => show(&["rankwire", env!("CARGO_PKG_VERSION")]),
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

fn show(words: &[impl AsRef<OsStr>]) -> Result<(), String> {
    let mut line = words.iter().map(|word| quoted(word.as_ref().as_bytes())).collect::<Vec<_>>().join(&b' ');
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
