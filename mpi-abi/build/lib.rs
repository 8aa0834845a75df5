//! Turns the tables in `interface/` into a face's Rust constants, exported symbols and header.

mod constants;
mod entry_points;
mod fortran;
mod functions;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::constants::Constant;
use crate::functions::{Function, Parser};

/// One ABI, for the build script of its crate.
pub struct Face {
    name: &'static str,
    constants: Vec<Constant>,
    functions: Vec<Function>,
    /// How many of them, from the first on, are the standard's.
    shared: usize,
    out: PathBuf,
}

const INTERFACE: &str = "../interface";

impl Face {
    /// Reads the tables that all faces share, and those in the folder `name`.
    pub fn read(name: &'static str) -> io::Result<Self> {
        println!("cargo::rerun-if-changed={INTERFACE}");
        let interface = Path::new(INTERFACE);
        let mut common = Parser::default();
        common.parse(&fs::read_to_string(interface.join("abbreviations.txt"))?);
        let chapters = fs::read_dir(interface.join("functions"))?.map(|entry| Ok(entry?.path()));
        let mut chapters = chapters.collect::<io::Result<Vec<_>>>()?;
        chapters.sort();
        let mut functions = Vec::new();
        for chapter in chapters {
            functions.extend(common.clone().parse(&fs::read_to_string(chapter)?));
        }
        let (shared, extra) = (functions.len(), interface.join(name).join("functions.txt"));
        if extra.exists() {
            functions.extend(common.parse(&fs::read_to_string(extra)?));
        }
        let constants = constants::parse(&fs::read_to_string(interface.join(name).join("constants.txt"))?);
        Ok(Self {
            name,
            constants,
            functions,
            shared,
            out: env::var_os("OUT_DIR").expect("cargo sets OUT_DIR").into(),
        })
    }

    /// Writes the Rust that the core includes.
    pub fn generate(&self) -> io::Result<()> {
        println!("cargo::rustc-check-cfg=cfg(face, values(\"standard\", \"mpich\"))");
        println!("cargo::rustc-cfg=face=\"{}\"", self.name);
        fs::write(self.out.join("constants.rs"), constants::to_rust(&self.constants))?;
        let is_mpich = self.name == "mpich";
        if is_mpich {
            fs::write(self.out.join("mpich_modules.rs"), fortran::mpich::to_rust(&self.constants))?;
        }
        let f08_twin = if is_mpich { "pmpir" } else { "pmpi" };
        fs::write(
            self.out.join("fortran.rs"),
            fortran::entry_points::to_rust(&self.functions[..self.shared], f08_twin),
        )?;
        let entry_points: String = self.functions.iter().map(entry_points::to_rust).collect();
        fs::write(self.out.join("entry_points.rs"), entry_points)
    }

    /// Gives the library that cargo calls `file` the `names` that programs load it by. The first is its soname.
    pub fn name_library(&self, file: &str, names: &[&str]) -> io::Result<()> {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{}", names[0]);
        // The progress thread and the threads' destructors must not outlive their code.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
        names.iter().try_for_each(|name| match symlink(file, self.profile().join(name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            result => result,
        })
    }

    /// Writes `include/mpi.h` beside the library.
    pub fn install_header(&self) -> io::Result<()> {
        let template = fs::read_to_string(Path::new(INTERFACE).join(self.name).join("mpi.h.in"))?;
        let prototypes: String = self.functions.iter().map(Function::to_c).collect();
        let header = template.replace("@CONSTANTS@", &constants::to_c(&self.constants));
        self.install("include/mpi.h", &header.replace("@FUNCTIONS@", &prototypes))
    }

    /// Writes the constants and the prototypes alone, for a face whose header is another's to compare with.
    pub fn install_declarations(&self, name: &str) -> io::Result<()> {
        let prototypes: String = self.functions.iter().map(Function::to_c).collect();
        self.install(name, &(constants::to_c(&self.constants) + &prototypes))
    }

    /// Writes `mpif.h` and the source of the Fortran modules beside `mpi.h`.
    pub fn install_fortran(&self) -> io::Result<()> {
        let read = |name: &str| fs::read_to_string(format!("{INTERFACE}/fortran/{name}.in"));
        let (shared, functions) = (read("classic")?, &self.functions[..self.shared]);
        ["mpif.h", "mpi.f90"].into_iter().try_for_each(|name| {
            let text = fortran::source::fill(&read(name)?, &shared, &self.constants, functions);
            self.install(&format!("include/{name}"), &text)
        })
    }

    /// Writes a file into the build folder. One that is up to date keeps its time, so `make` rebuilds nothing.
    fn install(&self, name: &str, text: &str) -> io::Result<()> {
        let path = self.profile().join(name);
        if fs::read_to_string(&path).ok().as_deref() != Some(text) {
            fs::create_dir_all(path.parent().expect("a file in a folder"))?;
            fs::write(path, text)?;
        }
        Ok(())
    }

    /// Where cargo leaves the library: OUT_DIR is PROFILE/build/PACKAGE/out.
    fn profile(&self) -> &Path {
        self.out.ancestors().nth(3).expect("a profile folder")
    }
}

/// The C name of a type in a table.
fn c_type(name: &str) -> String {
    if name.starts_with(char::is_uppercase) { format!("MPI_{name}") } else { name.to_owned() }
}

/// A table's lines without comments, with indented lines joined to their predecessor.
fn lines(table: &str) -> Vec<String> {
    let joined = table.replace("\r\n", "\n").replace("\n    ", " ");
    joined.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
}
