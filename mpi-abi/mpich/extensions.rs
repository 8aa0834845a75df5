//! MPICH's `MPIX_` functions that installed programs import, and without which they would not load.

use crate::abi::*;
use crate::error::enter;

/// Functions that only raise an error, on the handler of `$comm`. They ignore the arguments after those named.
macro_rules! unsupported {
    ($parameters:tt, $comm:expr, $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name $parameters -> c_int {
            enter(stringify!($name), Owner::from($comm), || {
                bail!(MPI_ERR_UNSUPPORTED_OPERATION, "rankwire does not support this extension of MPICH's")
            })
        }
    )*};
}

// Communication in a GPU's stream.
unsupported!(
    (_buffer: usize, _count: c_int, _type: MPI_Datatype, _rank: c_int, _tag: c_int, comm: MPI_Comm),
    comm,
    MPIX_Send_enqueue MPIX_Recv_enqueue MPIX_Isend_enqueue MPIX_Irecv_enqueue
);
unsupported!(
    (_send: usize, _receive: usize, _count: c_int, _type: MPI_Datatype, _op: MPI_Op, comm: MPI_Comm),
    comm,
    MPIX_Allreduce_enqueue
);
unsupported!((comm: MPI_Comm), comm, MPIX_Stream_comm_create);
unsupported!(
    (),
    MPI_COMM_NULL,
    MPIX_Wait_enqueue MPIX_Waitall_enqueue MPIX_Stream_create MPIX_Stream_free MPIX_Info_set_hex
);

// The repair of a communicator that has lost a member.
unsupported!(
    (comm: MPI_Comm),
    comm,
    MPIX_Comm_agree MPIX_Comm_failure_ack MPIX_Comm_failure_get_acked MPIX_Comm_get_failed MPIX_Comm_revoke
    MPIX_Comm_shrink
);

// No buffer may be in a GPU's memory.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPIX_GPU_query_support(_kind: c_int, is_supported: *mut c_int) -> c_int {
    enter("MPIX_GPU_query_support", MPI_COMM_NULL.into(), || {
        Pointer::new(is_supported, "is_supported").set(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MPIX_Query_cuda_support() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn MPIX_Query_hip_support() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn MPIX_Query_ze_support() -> c_int {
    0
}
