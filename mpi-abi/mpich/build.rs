//! Generates `libmpi.so.12`'s symbols.

fn main() -> std::io::Result<()> {
    let face = rankwire_mpi_build::Face::read("mpich")?;
    face.generate()?;
    face.install_declarations("mpich-declarations.h")?;
    face.name_library("libmpi_mpich.so", &["libmpi.so.12", "libmpifort.so.12", "libmpicxx.so.12"])
}
