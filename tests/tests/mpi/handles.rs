//! Every function, in each face, is called with handles that name nothing.

use std::fs;

use rankwire_tests::{build_folder, compile_c};

use crate::oracle::built_by_mpich;
use crate::passes;

const KINDS: [&str; 10] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Op", "Request", "Session", "Win"];

/// A call whose handles are all `bad`, if the function takes any by value. Its other arguments are harmless.
fn call(prototype: &str) -> Option<String> {
    let (name, parameters) = prototype.strip_prefix("int MPI_")?.strip_suffix(");")?.split_once('(')?;
    let argument = |parameter: &str| match parameter.split(' ').next()? {
        _ if parameter.contains(['*', '[']) => Some("(void *)zeros".to_owned()),
        "..." => None,
        kind if KINDS.contains(&kind.trim_start_matches("MPI_")) => Some(format!("({kind})bad")),
        _ => Some("0".to_owned()),
    };
    let arguments = parameters.split(", ").filter_map(argument).collect::<Vec<_>>().join(", ");
    let may_fail = name != "Abort" && !name.ends_with("_toint");
    (may_fail && arguments.contains("bad")).then(|| format!("FAILS(MPI_{name}({arguments}))\n"))
}

fn source() -> String {
    let header = fs::read_to_string(build_folder().join("include/mpi.h")).unwrap();
    let calls: Vec<String> = header.lines().filter_map(call).collect();
    assert!(calls.len() > 450, "only {} calls were found", calls.len());
    let calls = calls.concat();
    format!(
        "#include <mpi.h>
        #include <stdio.h>
        #include <string.h>
        #define FAILS(call) memset(zeros, 0, sizeof zeros); if (call == MPI_SUCCESS) puts(#call);
        static long zeros[1024];
        static void call_all(size_t bad) {{ {calls} }}
        int main(void) {{
            MPI_Message message;
            MPI_Init(NULL, NULL);
            MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
            MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
            MPI_Mprobe(0, 0, MPI_COMM_SELF, &message, MPI_STATUS_IGNORE);
            call_all((size_t)message);
            call_all(0x12345678);
            call_all(0xa0001fff);
            call_all(0xfffffffe);
            MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
            MPI_Finalize();
            puts(\"ok\");
        }}"
    )
}

#[test]
fn a_bad_handle_is_an_error_in_every_function() {
    passes("-n 1", &compile_c(&source()));
}

#[test]
#[ignore = "needs MPICH 5"]
fn so_it_is_in_mpichs_abi() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("handles.c");
    fs::write(&file, source()).unwrap();
    passes("-n 1", &built_by_mpich("mpicc", &file, folder.path()));
}
