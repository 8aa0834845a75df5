//! What a C function is in Fortran. The types and the standard's names of its parameters tell.

use crate::entry_points::is_handle;
use crate::functions::{Function, Parameter};

/// What a parameter is in Fortran.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// `argc` and `argv`, which only C passes.
    Absent,
    Integer,
    Logical,
    Handle,
    Status,
    Text,
    /// A buffer of any type.
    Choice,
    /// An address that the call returns.
    Address,
    /// The address of a buffer that the call detaches, which only `mpi_f08` returns.
    Detached,
    /// An attribute or a callback's state: a pointer in C, and an integer in Fortran.
    State,
    Callback,
}

const LOGICALS: [&str; 10] = [
    "commute",
    "flag",
    "high",
    "is_set",
    "logical_false",
    "logical_true",
    "periods",
    "remain_dims",
    "reorder",
    "weighted",
];

/// Whether Fortran has the function. It has no tool interface, and its handles need no conversion.
pub fn exists(function: &Function) -> bool {
    !function.name.starts_with("T_") && function.section != "integer_handle"
}

impl Parameter {
    /// Whether it is an array. C declares some as pointers, so that they can be given a sentinel.
    pub fn is_array(&self) -> bool {
        !self.brackets.is_empty() || self.name.starts_with("array_of_") || self.name.ends_with("weights")
    }
}

impl Function {
    pub fn kind(&self, parameter: &Parameter) -> Kind {
        match (&*parameter.base, &*parameter.name) {
            (_, "argc" | "argv") if self.has("argc") => Kind::Absent,
            (_, name) if LOGICALS.contains(&name) => Kind::Logical,
            ("void", "baseptr") => Kind::Address,
            ("void", "buffer_addr") => Kind::Detached,
            ("void", "attribute_val" | "extra_state") => Kind::State,
            ("void", _) => Kind::Choice,
            ("char", _) => Kind::Text,
            ("MPI_Status", _) => Kind::Status,
            (base, _) if base.contains("_function") => Kind::Callback,
            (base, _) if is_handle(base) => Kind::Handle,
            _ => Kind::Integer,
        }
    }

    /// The parameters in Fortran, but for `ierror`.
    pub fn dummies(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| self.kind(parameter) != Kind::Absent)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| self.kind(parameter) == kind)
    }

    pub fn has(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.name == name)
    }

    pub fn has_ierror(&self) -> bool {
        self.returns.is_none() && self.name != "Pcontrol"
    }

    /// Whether it is a large-count form, which only `mpi_f08` has.
    pub fn is_large(&self) -> bool {
        self.name.ends_with("_c")
    }

    /// Whether it is one of MPI 1's calls on attributes, whose values are plain integers. `mpi_f08` has none.
    pub fn is_mpi_1(&self) -> bool {
        self.name.starts_with("Attr_") || self.name.starts_with("Keyval_")
    }

    /// The name of its specific procedure in `mpi_f08`, without `MPI_`. The standard fixes the suffixes.
    pub fn f08_name(&self) -> String {
        format!("{}_{}", self.name, if self.all(Kind::Choice).next().is_some() { "f08ts" } else { "f08" })
    }
}
