//! Generates `libmpi_abi.so.1`'s symbols, `mpi.h` and what Fortran needs.

fn main() -> std::io::Result<()> {
    let face = rankwire_mpi_build::Face::read("standard")?;
    face.generate()?;
    face.name_library("libmpi_abi.so", &["libmpi_abi.so.1"])?;
    face.install_header()?;
    face.install_fortran()
}
