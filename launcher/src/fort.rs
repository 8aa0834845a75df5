//! The Fortran modules. A module file fits only the compiler that made it, so they are compiled at their first use.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// The archive with the modules' own code and constants. It is static, so no program depends on the cache.
pub const ARCHIVE: &str = "rankwire_modules";

/// The modules for one compiler.
pub struct Modules {
    pub folder: PathBuf,
    /// What else programs are compiled with.
    pub flags: Vec<OsString>,
}

impl Modules {
    /// Finds them in the user's cache, or else compiles `source` into it.
    pub fn get(compiler: &[OsString], source: &Path) -> Result<Self, String> {
        let version = output(command(compiler).arg("-dumpfullversion"))
            .map_err(|why| format!("{why}; install gfortran, or name one in RANKWIRE_FC"))?;
        let major: u32 = version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
        if major < 8 {
            return Err(format!(
                "{} is not gfortran 8 or later; name one in RANKWIRE_FC",
                compiler[0].display()
            ));
        }
        let text = fs::read(source).map_err(|error| format!("cannot read {}: {error}", source.display()))?;
        let mut hasher = DefaultHasher::new();
        (compiler, env::consts::ARCH, text).hash(&mut hasher);
        let folder = cache()?.join(format!("gfortran-{}-{:016x}", version.trim(), hasher.finish()));
        if !folder.exists() {
            compile(compiler, source, &folder)?;
        }
        // With `mpif.h`, buffers of two types in one file are an error since version 10. This makes it a warning.
        let flags = if major >= 10 { vec!["-fallow-argument-mismatch".into()] } else { Vec::new() };
        Ok(Self { folder, flags })
    }
}

fn cache() -> Result<PathBuf, String> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.ok_or("there is no home for the Fortran modules; set XDG_CACHE_HOME")?.join("rankwire"))
}

/// The folder appears whole or not at all, so any number of commands may do this at once.
fn compile(compiler: &[OsString], source: &Path, folder: &Path) -> Result<(), String> {
    let cache = folder.parent().expect("a folder in the cache");
    let unwritable = |error| {
        format!(
            "cannot keep the Fortran modules in {}: {error}; set XDG_CACHE_HOME to another place",
            cache.display()
        )
    };
    let scratch = fs::create_dir_all(cache).and_then(|()| tempfile::tempdir_in(cache)).map_err(unwritable)?;
    let fresh = scratch.path().join("modules");
    fs::create_dir(&fresh).map_err(unwritable)?;
    output(command(compiler).args(["-O2", "-fPIC", "-c", "-o", "../mpi.o"]).arg(source).current_dir(&fresh))?;
    output(Command::new("ar").args(["rcs", &format!("lib{ARCHIVE}.a"), "../mpi.o"]).current_dir(&fresh))?;
    fs::rename(fresh, folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(unwritable(error)) })
}

fn command(words: &[OsString]) -> Command {
    // The compiler runs in another folder.
    let program = Path::new(&words[0]);
    let absolute = std::path::absolute(program).ok().filter(|_| program.components().count() > 1);
    let mut command = Command::new(absolute.as_deref().unwrap_or(program));
    command.args(&words[1..]);
    command
}

fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output =
        command.stdin(Stdio::null()).output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
