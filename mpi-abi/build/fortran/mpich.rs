//! The Rust text of the constants and operators that a program takes from the objects of MPICH's modules.

use super::HANDLES;
use crate::constants::Constant;
use crate::entry_points::is_handle;

pub fn to_rust(constants: &[Constant]) -> String {
    let mut rust = String::new();
    for Constant { name, value, .. } in constants.iter().filter(|constant| is_handle(&constant.c_type)) {
        let symbol = format!("__mpi_f08_compile_constants_MOD_{}", name.to_lowercase());
        rust += &format!("#[unsafe(no_mangle)] static {symbol}: u32 = {value};\n");
    }
    for kind in HANDLES.map(str::to_lowercase) {
        for (relation, operator) in [("eq", "=="), ("neq", "!=")] {
            let f08 = format!("__mpi_f08_types_MOD_mpi_{kind}");
            for symbol in [
                format!("__mpi_constants_MOD_{kind}{relation}"),
                format!("{f08}_{relation}"),
                format!("{f08}_f08_{relation}_f"),
                format!("{f08}_f_{relation}_f08"),
            ] {
                rust += &format!(
                    "#[unsafe(no_mangle)] extern \"C\" fn {symbol}(a: &u32, b: &u32) -> u32 {{ (a {operator} b).into() }}\n"
                );
            }
        }
    }
    rust
}
