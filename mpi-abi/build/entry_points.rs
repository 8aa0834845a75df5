//! The Rust text of the exported symbols.

use crate::functions::{Function, Parameter};

pub fn is_handle(c_type: &str) -> bool {
    let kinds = [
        "Comm",
        "Datatype",
        "Errhandler",
        "File",
        "Group",
        "Info",
        "Message",
        "Op",
        "Request",
        "Session",
        "Win",
    ];
    c_type.strip_prefix("MPI_").is_some_and(|kind| kinds.contains(&kind))
}

/// The kinds of objects that an entry point holds, and their tables.
const HELD: [(&str, &str); 5] = [
    ("MPI_Comm", "comm::COMMS"),
    ("MPI_Datatype", "datatype::DERIVED"),
    ("MPI_Group", "group::GROUPS"),
    ("MPI_Op", "op::OPS"),
    ("MPI_Win", "window::WINDOWS"),
];

/// The body of an entry point: it calls the implementation, and raises its error.
pub fn body(function: &Function) -> String {
    let Function { name, section, stem, .. } = function;
    let arguments: Vec<String> = function.parameters.iter().map(argument).collect();
    let call = format!("crate::{section}::{}({})", stem.to_lowercase(), arguments.join(", "));
    let call = match function.quick || function.returns.is_some() {
        true => call,
        false => format!("(|| {{ {} {} {call} }})()", holds(function), room_for_request(function)),
    };
    // The plain sends and receives see to it off their fast path, which then has no pointer to keep.
    let call = match null_results(function) {
        nulls if nulls.is_empty() || section == "p2p::transfer" => call,
        nulls => format!("{call}.inspect_err(|_| {{ {nulls} }})"),
    };
    let owner = owner(function, |parameter| parameter.name.clone());
    match function.returns {
        Some(_) => call,
        None => format!("enter(\"MPI_{name}\", {owner}, || {call})"),
    }
}

fn holds(function: &Function) -> String {
    let hold = |Parameter { name, base, .. }: &Parameter| {
        let (_, table) = HELD.iter().find(|(kind, _)| kind == base)?;
        Some(format!("let _held = crate::object::{table}.hold({name});"))
    };
    function.parameters.iter().filter(|p| !p.is_pointer()).filter_map(hold).collect()
}

/// Most requests are slots of the runtime, whose table may be full.
fn room_for_request(function: &Function) -> &str {
    let starts = function.parameters.iter().any(|p| p.base == "MPI_Request" && p.stars == 1 && !p.inout);
    if starts { "crate::library::worker()?.make_room()?;" } else { "" }
}

/// Statements that make null each handle that a call would have given the program.
fn null_results(function: &Function) -> String {
    let null = |Parameter { name, base, .. }: &Parameter| match name.as_str() {
        _ if name.ends_with("keyval") => {
            Some(format!("Pointer::new({name}, \"\").set_if_given(MPI_KEYVAL_INVALID);"))
        }
        _ => is_handle(base).then(|| format!("Pointer::new({name}, \"\").set_if_given({base}::NULL);")),
    };
    function.parameters.iter().filter(|p| p.stars == 1 && !p.inout).filter_map(null).collect()
}

pub fn signature(function: &Function) -> String {
    let declared: String =
        function.parameters.iter().map(|p| format!("{}: {}, ", p.name, rust_type(p))).collect();
    format!("({declared}) -> {}", scalar(function.returns.as_deref().unwrap_or("int")))
}

/// Both symbols jump to one private body, so that replacing `MPI_Send` leaves `PMPI_Send` as it is.
pub fn to_rust(function: &Function) -> String {
    let (name, signature, body) = (&function.name, signature(function), body(function));
    let passed: String = function.parameters.iter().map(|p| format!("{}, ", p.name)).collect();
    let mut text =
        format!("#[inline(never)] pub unsafe extern \"C-unwind\" fn {name}{signature} {{ {body} }}\n");
    for prefix in ["MPI", "PMPI"] {
        text += &format!(
            "#[unsafe(no_mangle)] unsafe extern \"C-unwind\" fn {prefix}_{name}{signature} {{ {name}({passed}) }}\n"
        );
    }
    text
}

/// Whose error handler hears of a failure. Before there is a file, that is the null file.
pub fn owner(function: &Function, handle_of: impl Fn(&Parameter) -> String) -> String {
    let has_handler =
        |p: &&Parameter| matches!(&*p.base, "MPI_Comm" | "MPI_Win" | "MPI_File" | "MPI_Session");
    let handle = match function.parameters.iter().filter(|p| !p.is_pointer()).find(has_handler) {
        _ if matches!(&*function.stem, "File_open" | "File_delete" | "Register_datarep") => {
            "MPI_FILE_NULL".into()
        }
        Some(parameter) => handle_of(parameter),
        None => "MPI_COMM_NULL".into(),
    };
    format!("Owner::from({handle})")
}

pub fn scalar(c_type: &str) -> &str {
    match c_type {
        "int" | "MPI_Fint" | "MPI_T_cb_safety" | "MPI_T_source_order" => "c_int",
        "double" => "f64",
        "char" => "c_char",
        "void" => "u8",
        "MPI_Aint" => "isize",
        "MPI_Count" | "MPI_Offset" => "i64",
        "MPI_Status" => "Status",
        handle if is_handle(handle) => handle,
        _ => "usize",
    }
}

fn is_callback(parameter: &Parameter) -> bool {
    parameter.base.contains("_function")
}

fn rust_type(parameter: &Parameter) -> String {
    let base = scalar(&parameter.base);
    match parameter.brackets.as_str() {
        _ if is_callback(parameter) => "*const ()".to_owned(),
        "[][3]" => format!("*mut [{base}; 3]"),
        brackets => "*mut ".repeat(parameter.stars + usize::from(!brackets.is_empty())) + base,
    }
}

/// Pointers and counts carry their names along, for error messages. Buffers stay raw pointers.
fn argument(parameter: &Parameter) -> String {
    let name = &parameter.name;
    match parameter.base.as_str() {
        "MPI_User_function" => format!("crate::object::op::UserFunction::plain({name})"),
        "MPI_User_function_c" => format!("crate::object::op::UserFunction::large({name})"),
        "MPI_Datarep_conversion_function" => format!("crate::file::view::Converter::<c_int>::new({name})"),
        "MPI_Datarep_conversion_function_c" => format!("crate::file::view::Converter::<i64>::new({name})"),
        base if base == "void" || is_callback(parameter) => name.clone(),
        "MPI_Status" => format!("Status::argument({name}, {name:?})"),
        _ if parameter.is_pointer() => format!("Pointer::new({name}, {name:?})"),
        base if parameter.widens || base == "MPI_Count" => format!("Number::new({name}, {name:?})"),
        _ => parameter.translator.map_or(name.clone(), |translator| format!("{translator}({name})")),
    }
}
