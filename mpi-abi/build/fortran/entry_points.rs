//! The Rust text of the symbols that Fortran calls. Each converts its arguments, and calls the C entry point.

use super::procedure::{Kind, exists};
use crate::entry_points::{self as c, owner};
use crate::functions::{Function, Parameter};

/// The calls whose Fortran form has a copy of the C entry point, to save a call between the two.
const INLINED: [&str; 4] = ["Send", "Isend", "Recv", "Irecv"];

/// `f08_twin` is the prefix of the profiling names of `mpi_f08`.
pub fn to_rust(functions: &[Function], f08_twin: &str) -> String {
    let mut rust = String::new();
    for function in functions.iter().filter(|function| exists(function)) {
        let (name, plain) = (&function.name, call(function, &function.name, false));
        // Only `mpi_f08` returns a detached buffer's address.
        let differs = function.has("buffer_addr");
        if !(differs && function.is_large()) {
            rust += &define(function, name, &body(function, false));
        }
        if INLINED.contains(&name.as_str()) {
            let (signature, body) = (c::signature(function), c::body(function));
            rust += &format!("#[inline(always)] unsafe fn {name}_inlined{signature} {{ {body} }}\n");
        }
        if !function.is_large() {
            rust += &export(function, name, "pmpi", &plain);
            if function.has("baseptr") {
                rust += &export(function, &format!("{name}_cptr"), "pmpi", &plain);
            }
        }
        let private = function.f08_name();
        let f08 = if differs {
            rust += &define(function, &private, &body(function, true));
            call(function, &private, false)
        } else if function.all(Kind::Choice).next().is_some() {
            rust += &format!("#[cold] {}", define(function, &private, &with_sections(function)));
            let tests: Vec<_> =
                function.all(Kind::Choice).map(|p| format!("{}.is_plain()", p.name)).collect();
            let (whole, sections) = (call(function, name, true), call(function, &private, false));
            format!("if {} {{ {whole} }} else {{ {sections} }}", tests.join(" && "))
        } else {
            plain
        };
        if !function.is_mpi_1() {
            rust += &export(function, &private, f08_twin, &f08);
        }
    }
    rust
}

/// What gfortran passes: the address of each argument, and then the length of each string.
fn passed(function: &Function) -> Vec<(String, &'static str)> {
    let names =
        function.dummies().map(|p| p.name.clone()).chain(function.has_ierror().then(|| "ierror".into()));
    let lengths = function.all(Kind::Text).map(|p| (format!("{}_length", p.name), "usize"));
    names.map(|name| (name, "Argument")).chain(lengths).collect()
}

fn signature(function: &Function) -> String {
    let list: String = passed(function).iter().map(|(name, kind)| format!("{name}: {kind}, ")).collect();
    format!("({list}) -> {}", function.returns.as_deref().map_or("()", c::scalar))
}

/// A call of `callee` with the function's own arguments. `described` says that its buffers are descriptors.
fn call(function: &Function, callee: &str, described: bool) -> String {
    let argument =
        |(name, _): (String, _)| match described && function.all(Kind::Choice).any(|p| p.name == name) {
            true => format!("{name}.base(), "),
            false => format!("{name}, "),
        };
    format!("{callee}({})", passed(function).into_iter().map(argument).collect::<String>())
}

fn define(function: &Function, name: &str, body: &str) -> String {
    format!("#[inline(never)] pub unsafe extern \"C-unwind\" fn {name}{} {{ {body} }}\n", signature(function))
}

fn export(function: &Function, name: &str, twin: &str, body: &str) -> String {
    let (name, signature) = (name.to_lowercase(), signature(function));
    let symbol = |prefix| {
        format!(
            "#[unsafe(no_mangle)] unsafe extern \"C-unwind\" fn {prefix}_{name}_{signature} {{ {body} }}\n"
        )
    };
    symbol("mpi") + &symbol(twin)
}

fn body(function: &Function, f08: bool) -> String {
    if let Some(call) = with_state(function) {
        return format!("ierror.report({call})");
    }
    let (mut before, mut arguments, mut after) = (String::new(), String::new(), String::new());
    for parameter in &function.parameters {
        let (local, argument, store) = convert(function, parameter, f08);
        if !local.is_empty() {
            before += &format!("let mut {}_c = {local}; ", parameter.name);
        }
        arguments += &format!("{argument}, ");
        if !store.is_empty() {
            after += &format!("{store}; ");
        }
    }
    let name = &function.name;
    let callee =
        if INLINED.contains(&name.as_str()) { format!("{name}_inlined") } else { format!("c::{name}") };
    let end = match function.returns {
        Some(_) => "code",
        None if function.has_ierror() => "ierror.report(code)",
        None => "",
    };
    format!("{before}let code = {callee}({arguments}); {after}{end}")
}

/// A parameter's way to C and back: the value of a local `NAME_c` if it needs one, the argument, and what is left
/// to do after the call.
fn convert(function: &Function, parameter: &Parameter, f08: bool) -> (String, String, String) {
    let (name, base) = (parameter.name.as_str(), &parameter.base);
    let direct = |method: &str| (String::new(), format!("{name}.{method}()"), String::new());
    let local =
        |value: String, store: &str| (value, format!("&mut {name}_c"), format!("{name}.{store}({name}_c)"));
    let text = |value: String, store: String| (value, format!("{name}_c.pointer()"), store);
    let string = format!("{name}, {name}_length");
    let at_root = "is_root(root, comm)";
    match (function.kind(parameter), name) {
        (Kind::Absent, _) => (String::new(), "std::mem::zeroed()".into(), String::new()),
        (Kind::Choice, "buffer") if function.name.contains("attach") => direct("attached"),
        (Kind::Choice, _) => direct("buffer"),
        (Kind::Status, _) => direct("status"),
        (Kind::Callback, _) => direct("procedure"),
        (Kind::Detached, _) => {
            let store = if f08 { format!("{name}.set_detached({name}_c)") } else { String::new() };
            ("std::ptr::null_mut::<u8>()".into(), format!("(&raw mut {name}_c).cast()"), store)
        }

        (Kind::Handle, _) if parameter.is_array() => {
            let store = if parameter.constant { String::new() } else { format!("{name}_c.store({name})") };
            ("Handles::new()".into(), format!("{name}_c.load({name}, {})", length(function, name)), store)
        }
        (Kind::Handle, _) if parameter.inout => local(format!("{name}.handle()"), "set_handle"),
        (Kind::Handle, _) if parameter.is_pointer() => local(format!("{base}::NULL"), "set_handle"),
        (Kind::Handle, _) => direct("handle"),

        (Kind::Text, "argv") => text(format!("Words::arguments({string}, {at_root})"), String::new()),
        (Kind::Text, "array_of_commands") => {
            text(format!("Words::commands({string}, count.value(), {at_root})"), String::new())
        }
        (Kind::Text, "array_of_argv") => {
            text(format!("WordTable::new({string}, count.value(), {at_root})"), String::new())
        }
        (Kind::Text, _) if !parameter.constant => {
            text("Text::room()".into(), format!("{name}_c.store({string})"))
        }
        // Only the names of objects and the texts of errors keep their leading blanks.
        (Kind::Text, "comm_name" | "type_name" | "win_name" | "string") => {
            text(format!("Text::indented({string})"), String::new())
        }
        (Kind::Text, _) => text(format!("Text::new({string})"), String::new()),

        (_, "index") if !parameter.is_array() => local("MPI_UNDEFINED".into(), "set_index"),
        (_, "array_of_indices") => {
            (String::new(), format!("{name}.pointer()"), format!("{name}.count_from_one(outcount, code)"))
        }
        (_, "buflen" | "pset_len") => local(format!("{name}.capacity()"), "set_capacity"),
        (_, "array_of_errcodes") => direct("errcodes"),
        _ if name.ends_with("weights") => direct("weights"),
        _ if parameter.is_pointer() => direct("pointer"),
        _ => direct("value"),
    }
}

/// How many handles an array holds.
fn length(function: &Function, array: &str) -> &'static str {
    let neighbours = function.name.contains("eighbor");
    match array {
        "sendtypes" if neighbours => "degrees(comm).1",
        "recvtypes" if neighbours => "degrees(comm).0",
        "sendtypes" => "if sendbuf.buffer() == MPI_IN_PLACE { 0 } else { partners(comm) }",
        "recvtypes" => "partners(comm)",
        "array_of_info" => "if is_root(root, comm) { count.value::<c_int>().into() } else { 0 }",
        "array_of_datatypes" if function.is_large() => "max_datatypes.value()",
        "array_of_datatypes" => "max_datatypes.value::<c_int>().into()",
        _ if function.has("incount") => "incount.value::<c_int>().into()",
        _ if function.is_large() => "count.value()",
        _ => "count.value::<c_int>().into()",
    }
}

/// The call of a function that is written by hand, as Fortran's attributes and callbacks are not C's.
fn with_state(function: &Function) -> Option<String> {
    let state = function.all(Kind::State).next()?;
    let (name, arguments) = (&function.name, function.dummies().map(|p| format!("{}, ", p.name)));
    let arguments: String = arguments.collect();
    let holder = match name.split('_').next()? {
        "Comm" | "Attr" | "Keyval" => "MPI_Comm",
        "Type" => "MPI_Datatype",
        "Win" => "MPI_Win",
        "Grequest" => return Some(format!("callback::grequest_start({arguments})")),
        _ => {
            let count = if function.is_large() { "i64" } else { "c_int" };
            return Some(format!("callback::register_datarep::<{count}>({arguments}datarep_length)"));
        }
    };
    let integer = if function.is_mpi_1() { "c_int" } else { "isize" };
    let action = match &*state.name {
        "extra_state" => "create_keyval",
        _ if function.has("flag") => "get",
        _ => "set",
    };
    Some(format!("attribute::{action}::<{holder}, {integer}>(\"MPI_{name}\", {arguments})"))
}

/// The body for buffers that may have gaps.
fn with_sections(function: &Function) -> String {
    let Function { name, parameters, .. } = function;
    let two = function.all(Kind::Choice).count() > 1;
    // Between its calls, a window has no moment at which a copy could go back.
    let may_copy = two && !function.has("win");
    // A collective's count is for one of many blocks.
    let has_blocks = may_copy && function.has("comm") && !function.has("sendtag");
    let mut steps = String::new();
    for (index, Parameter { name: buffer, constant, .. }) in
        parameters.iter().enumerate().filter(|(_, p)| function.kind(p) == Kind::Choice)
    {
        steps += &match &parameters[index + 1..] {
            [count, datatype, ..]
                if datatype.base == "MPI_Datatype" && count.widens && !has_blocks && buffer != "inoutbuf" =>
            {
                let (integer, triple) =
                    (c::scalar(&count.base), format!("{buffer}, {}, {}", count.name, datatype.name));
                format!("let ({triple}) = sections.describe::<{integer}>({triple})?; ")
            }
            _ if may_copy => format!("let {buffer} = sections.copy({buffer}, {})?; ", !constant),
            // These touch one element or none.
            _ if two || buffer == "location" || name.ends_with("_end") => {
                format!("let {buffer} = {buffer}.base(); ")
            }
            _ => format!("let {buffer} = section::contiguous({buffer}, {buffer:?})?; "),
        };
    }
    let owner = owner(function, |p| format!("{}.handle::<{}>()", p.name, p.base));
    let request = if function.has("request") { "Some(request)" } else { "None" };
    let call = call(function, name, false);
    format!(
        "section::call(\"MPI_{name}\", {owner}, {request}, ierror, &mut |sections| {{ {steps}{call}; Ok(()) }})"
    )
}
