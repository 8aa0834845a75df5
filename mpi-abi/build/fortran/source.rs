//! The text of `mpif.h` and of the modules.

use super::HANDLES;
use super::procedure::{Kind, exists};
use crate::constants::Constant;
use crate::entry_points::is_handle;
use crate::functions::{Function, Parameter};

#[derive(Clone, Copy, PartialEq)]
enum Module {
    Mpi,
    /// `mpi`, for the forms that return an address as a `TYPE(C_PTR)`.
    MpiWithPointer,
    F08,
}

/// Fills in `mpif.h.in` or `mpi.f90.in`. `shared` is what the header and the module `mpi` both declare.
pub fn fill(template: &str, shared: &str, constants: &[Constant], functions: &[Function]) -> String {
    let functions: Vec<_> = functions.iter().filter(|function| exists(function)).collect();
    let twice = |interface: &dyn Fn(&Function, &str) -> String| -> String {
        functions
            .iter()
            .flat_map(|function| ["MPI", "PMPI"].map(|prefix| interface(function, prefix)))
            .collect()
    };
    repeat(template)
        .replace("@CLASSIC@\n", shared)
        .replace("@INTEGERS@\n", &integers(constants))
        .replace("@HANDLES@\n", &handles(constants, Module::Mpi))
        .replace("@TYPED_HANDLES@\n", &handles(constants, Module::F08))
        .replace("@INTERFACES@\n", &twice(&classic))
        .replace("@F08_INTERFACES@\n", &twice(&|function, prefix| f08(function, prefix, &functions)))
}

/// Writes the lines between `@EACH WORD...` and `@END` once for each word, which `$1` stands for. A word may have a
/// second part after a slash, for `$2`. With no words, they are the kinds of handles.
fn repeat(template: &str) -> String {
    let mut parts = template.split("@EACH");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (words, rest) = part.split_once('\n').expect("a line after @EACH");
        let (block, rest) = rest.split_once("@END\n").expect("an @END for each @EACH");
        for word in if words.is_empty() { HANDLES.to_vec() } else { words.split_whitespace().collect() } {
            let (first, second) = word.split_once('/').unwrap_or((word, word));
            text += &block.replace("$1", first).replace("$2", second);
        }
        text += rest;
    }
    text
}

/// A line that is right in both source forms.
fn constant(kind: &str, name: &str, value: impl std::fmt::Display) -> String {
    format!("      {kind}, parameter :: {name} = {value}\n")
}

fn integers(constants: &[Constant]) -> String {
    let line =
        |Constant { name, c_type, value }: &Constant| match (c_type.as_str(), name.strip_prefix("MPI_F_")) {
            ("MPI_Offset", _) => Some(constant("integer(8)", name, value)),
            ("int", Some("STATUS_SIZE")) => Some(constant("integer(4)", "MPI_STATUS_SIZE", value)),
            ("int", Some(field)) => Some(constant("integer(4)", &format!("MPI_{field}"), value + 1)),
            // A Fortran string has no terminator.
            ("int", _) if name.starts_with("MPI_MAX_") => Some(constant("integer(4)", name, value - 1)),
            ("int", _) if !name.starts_with("MPI_T_") => Some(constant("integer(4)", name, value)),
            _ => None,
        };
    let kinds = [("INTEGER", 4), ("ADDRESS", 8), ("COUNT", 8), ("OFFSET", 8)];
    let kinds = kinds.map(|(name, kind)| constant("integer(4)", &format!("MPI_{name}_KIND"), kind));
    constants.iter().filter_map(line).chain(kinds).collect()
}

fn handles(constants: &[Constant], module: Module) -> String {
    let line = |Constant { name, c_type, value }: &Constant| match module {
        Module::F08 => constant(&format!("type({c_type})"), name, format_args!("{c_type}({value})")),
        _ => constant("integer(4)", name, value),
    };
    constants.iter().filter(|constant| is_handle(&constant.c_type)).map(line).collect()
}

fn classic(function: &Function, prefix: &str) -> String {
    let name = format!("{prefix}_{}", function.name);
    let body = procedure(function, &name, Module::Mpi);
    if function.is_large() {
        String::new()
    } else if function.has("baseptr") {
        let other = procedure(function, &format!("{name}_cptr"), Module::MpiWithPointer);
        format!("  interface {name}\n{body}{other}  end interface\n")
    } else {
        format!("  interface\n{body}  end interface\n")
    }
}

/// A large-count form goes by its sibling's name, if a compiler can tell their calls apart.
fn f08(function: &Function, prefix: &str, all: &[&Function]) -> String {
    let plain_name = function.name.strip_suffix("_c").unwrap_or(&function.name);
    let sibling = all.iter().find(|other| function.is_large() && other.name == plain_name);
    let types = |function: &Function| -> Vec<_> {
        function.dummies().map(|parameter| declared_type(function, parameter, Module::F08)).collect()
    };
    if function.is_mpi_1() || sibling.is_some_and(|sibling| types(sibling) == types(function)) {
        return String::new();
    }
    let generic = if function.all(Kind::Callback).next().is_some() { &function.name } else { plain_name };
    let body = procedure(function, &format!("{prefix}_{}", function.f08_name()), Module::F08);
    format!("  interface {prefix}_{generic}\n{body}  end interface\n")
}

fn procedure(function: &Function, name: &str, module: Module) -> String {
    let names: Vec<&str> = function
        .dummies()
        .map(|p| p.name.as_str())
        .chain(function.has_ierror().then_some("ierror"))
        .collect();
    let list = names.chunks(3).map(|chunk| chunk.join(", ")).collect::<Vec<_>>().join(", &\n        ");
    let mut lines: String =
        function.dummies().map(|parameter| declaration(function, parameter, module)).collect();
    if function.has_ierror() {
        let optional = if module == Module::F08 { ", optional" } else { "" };
        lines += &format!("      integer(4){optional}, intent(out) :: ierror\n");
    }
    let sort = function
        .returns
        .as_deref()
        .map_or("subroutine".into(), |value| format!("{} function", number(value)));
    format!("    {sort} {name}({list})\n      import\n{lines}    end\n")
}

fn number(c_type: &str) -> &'static str {
    match c_type {
        "int" => "integer(4)",
        "double" => "real(8)",
        _ => "integer(8)",
    }
}

fn declared_type(function: &Function, parameter: &Parameter, module: Module) -> String {
    let base = &parameter.base;
    match (function.kind(parameter), module) {
        (Kind::Handle | Kind::Status, Module::F08) => return format!("type({base})"),
        (Kind::Callback, Module::F08) => return format!("procedure({base})"),
        (Kind::Callback, _) => "external",
        (Kind::Handle | Kind::Status, _) => "integer(4)",
        (Kind::Address | Kind::Detached, Module::F08) | (Kind::Address, Module::MpiWithPointer) => {
            "type(c_ptr)"
        }
        (Kind::Choice | Kind::Detached, _) => "type(*)",
        (Kind::Logical, _) => "logical(4)",
        (Kind::Text, _) => "character(len=*)",
        (Kind::State, _) if function.is_mpi_1() => "integer(4)",
        _ => number(base),
    }
    .into()
}

fn declaration(function: &Function, parameter: &Parameter, module: Module) -> String {
    let (name, kind, f08) = (&parameter.name, function.kind(parameter), module == Module::F08);
    let declared = declared_type(function, parameter, module);
    let is_untyped = declared == "type(*)";
    let only_read = !parameter.is_pointer()
        || parameter.constant
        || kind == Kind::State && !function.has("flag")
        || kind == Kind::Logical && function.name == "Abi_set_fortran_booleans";
    let intent = match kind {
        Kind::Callback => "",
        _ if only_read => ", intent(in)",
        _ if parameter.inout => ", intent(inout)",
        // These may be sentinels, or be written only in part.
        _ if is_untyped || parameter.is_array() || kind == Kind::Status => "",
        _ => ", intent(out)",
    };
    let shape = match (kind, parameter.is_array()) {
        (Kind::Choice, _) if f08 => "(..)",
        (Kind::Status, false) if !f08 => "(MPI_STATUS_SIZE)",
        (Kind::Status, true) if !f08 => "(MPI_STATUS_SIZE, *)",
        _ if name == "array_of_argv" => "(count, *)",
        _ if parameter.brackets == "[][3]" => "(3, *)",
        (_, true) => "(*)",
        _ if is_untyped => "(*)",
        _ => "",
    };
    if !is_untyped {
        return format!("      {declared}{intent} :: {name}{shape}\n");
    }
    // Without `target`, gfortran takes it that no later call, such as MPI_Wait, can reach the buffer.
    let asynchronous = if f08 && outlives_the_call(function) { ", asynchronous" } else { "" };
    let unchecked =
        if f08 { String::new() } else { format!("      !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n") };
    format!("{unchecked}      {declared}{intent}, target{asynchronous} :: {name}{shape}\n")
}

/// Whether the library may use the function's buffers after it returns.
fn outlives_the_call(function: &Function) -> bool {
    let marks = ["_begin", "_end", "attach", "Get_address", "Free_mem"];
    function.has("request") || function.has("win") || marks.iter().any(|mark| function.name.contains(mark))
}
