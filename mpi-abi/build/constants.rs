//! The table of constants.

use crate::{c_type, lines};

pub struct Constant {
    pub name: String,
    pub c_type: String,
    pub value: i64,
}

pub fn parse(table: &str) -> Vec<Constant> {
    let mut constants = Vec::new();
    for line in lines(table) {
        let (head, entries) = line.split_once(':').unwrap_or_else(|| panic!("no colon in {line:?}"));
        let (kind, prefix) = head.split_once(' ').unwrap_or((head, ""));
        let mut value = 0;
        for entry in entries.split_whitespace() {
            let (name, given) =
                entry.split_once('=').map_or((entry, None), |(name, value)| (name, Some(value)));
            value = given.map_or(value + 1, number);
            constants.push(Constant { name: format!("MPI_{prefix}{name}"), c_type: c_type(kind), value });
        }
    }
    constants
}

fn number(text: &str) -> i64 {
    let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16));
    parsed.unwrap_or_else(|_| panic!("{text:?} is not a number"))
}

pub fn to_c(constants: &[Constant]) -> String {
    let define = |Constant { name, c_type, value }: &Constant| match c_type.as_str() {
        "int" if *value >= 0 => format!("#define {name} {value}\n"),
        "int" => format!("#define {name} ({value})\n"),
        _ => format!("#define {name} (({c_type}){value})\n"),
    };
    constants.iter().map(define).collect()
}

/// The constants that the core has with the runtime's values. The face's get `FACE_` in place of `MPI_`.
const TRANSLATED: [&str; 4] = ["MPI_ANY_SOURCE", "MPI_ANY_TAG", "MPI_PROC_NULL", "MPI_ROOT"];

/// All but the callbacks, and the names of the error classes.
pub fn to_rust(constants: &[Constant]) -> String {
    let mut rust = String::new();
    for Constant { name, c_type, value } in constants {
        let address = format!("std::ptr::without_provenance_mut({value}_isize as usize)");
        let (rust_type, value) = match c_type.as_str() {
            "int" => ("c_int", value.to_string()),
            "MPI_Offset" => ("i64", value.to_string()),
            "void*" => ("*mut u8", address),
            "int*" => ("*mut c_int", address),
            "MPI_Status*" => ("*mut super::Status", address),
            tool if tool.starts_with("MPI_T_") => ("usize", value.to_string()),
            handle if crate::entry_points::is_handle(handle) => (handle, format!("{handle}({value})")),
            _ => continue,
        };
        let name =
            if TRANSLATED.contains(&name.as_str()) { name.replace("MPI_", "FACE_") } else { name.clone() };
        rust += &format!("pub const {name}: {rust_type} = {value};\n");
    }
    let is_class = |name: &&str| {
        name.starts_with("MPI_ERR_") || name.starts_with("MPI_T_ERR_") || *name == "MPI_SUCCESS"
    };
    let classes: Vec<&str> =
        constants.iter().map(|constant| constant.name.as_str()).filter(is_class).collect();
    let classes: String = classes.iter().map(|name| format!("({name}, {name:?}),")).collect();
    rust + &format!("pub const ERROR_CLASSES: &[(c_int, &str)] = &[{classes}];\n")
}
