//! libibverbs under its own names. It is loaded when first needed, so that a host without it can run the rest.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use rankwire_connect::adapter;
use rankwire_ptl::Error;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod types {
    include!(concat!(env!("OUT_DIR"), "/verbs.rs"));
}
pub(super) use types::*;

static LIBRARY: OnceLock<Result<Library, Error>> = OnceLock::new();

/// Loads the library, for the life of the process. This comes before any other function here.
pub(super) fn load() -> Result<(), Error> {
    LIBRARY.get_or_init(open).as_ref().map(drop).map_err(Error::clone)
}

fn open() -> Result<Library, Error> {
    // SAFETY: the name is a C string, the handle is checked, and `ibv_fork_init` may be called at any time.
    unsafe {
        let handle = libc::dlopen(c"libibverbs.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        let Some(library) = (!handle.is_null()).then(|| Library::find(handle)).flatten() else {
            let cause = libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy());
            return Err(Error::new(format!(
                "cannot load libibverbs: {}; install it (libibverbs1 and ibverbs-providers on Debian), or set \
                 LD_LIBRARY_PATH",
                cause.unwrap_or_default()
            )));
        };
        // This guards the device's own queues. It fails only if the program has registered memory before.
        if adapter::fork_moves_pages() {
            (library.ibv_fork_init)();
        }
        Ok(library)
    }
}

/// The functions that the library exports. Each gets a function of its name here.
macro_rules! exported {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        struct Library {
            ibv_fork_init: unsafe extern "C" fn() -> c_int,
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        impl Library {
            /// # Safety
            /// `handle` is that of libibverbs.
            unsafe fn find(handle: *mut c_void) -> Option<Self> {
                // SAFETY: each field has the type of the function of its name.
                unsafe {
                    Some(Self {
                        ibv_fork_init: symbol(handle, "ibv_fork_init\0")?,
                        $($name: symbol(handle, concat!(stringify!($name), "\0"))?,)*
                    })
                }
            }
        }

        $(pub(super) unsafe fn $name($($argument: $type),*) $(-> $result)? {
            let Some(Ok(library)) = LIBRARY.get() else { unreachable!("the library is loaded first") };
            // SAFETY: the caller keeps the function's contract.
            unsafe { (library.$name)($($argument),*) }
        })*
    };
}

/// # Safety
/// `handle` is from `dlopen`, `name` ends in a zero, and `F` is the type of a pointer to that function.
unsafe fn symbol<F>(handle: *mut c_void, name: &str) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr().cast());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

exported! {
    fn ibv_get_device_list(count: *mut c_int) -> *mut *mut ibv_device;
    fn ibv_free_device_list(list: *mut *mut ibv_device);
    fn ibv_get_device_name(device: *mut ibv_device) -> *const c_char;
    fn ibv_open_device(device: *mut ibv_device) -> *mut ibv_context;
    fn ibv_close_device(context: *mut ibv_context) -> c_int;
    fn ibv_query_device(context: *mut ibv_context, into: *mut ibv_device_attr) -> c_int;
    fn ibv_query_port(context: *mut ibv_context, port: u8, into: *mut ibv_port_attr) -> c_int;
    fn ibv_query_gid(context: *mut ibv_context, port: u8, index: c_int, into: *mut ibv_gid) -> c_int;
    fn ibv_query_pkey(context: *mut ibv_context, port: u8, index: c_int, into: *mut u16) -> c_int;
    fn ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd;
    fn ibv_dealloc_pd(domain: *mut ibv_pd) -> c_int;
    fn ibv_reg_mr(domain: *mut ibv_pd, start: *mut c_void, len: usize, access: c_int) -> *mut ibv_mr;
    fn ibv_dereg_mr(region: *mut ibv_mr) -> c_int;
    fn ibv_create_comp_channel(context: *mut ibv_context) -> *mut ibv_comp_channel;
    fn ibv_destroy_comp_channel(channel: *mut ibv_comp_channel) -> c_int;
    fn ibv_create_cq(
        context: *mut ibv_context, depth: c_int, tag: *mut c_void, channel: *mut ibv_comp_channel, vector: c_int
    ) -> *mut ibv_cq;
    fn ibv_destroy_cq(queue: *mut ibv_cq) -> c_int;
    fn ibv_get_cq_event(channel: *mut ibv_comp_channel, queue: *mut *mut ibv_cq, tag: *mut *mut c_void) -> c_int;
    fn ibv_ack_cq_events(queue: *mut ibv_cq, count: c_uint);
    fn ibv_create_qp(domain: *mut ibv_pd, attributes: *mut ibv_qp_init_attr) -> *mut ibv_qp;
    fn ibv_modify_qp(pair: *mut ibv_qp, attributes: *mut ibv_qp_attr, fields: c_int) -> c_int;
    fn ibv_destroy_qp(pair: *mut ibv_qp) -> c_int;
    fn ibv_create_ah(domain: *mut ibv_pd, path: *mut ibv_ah_attr) -> *mut ibv_ah;
    fn ibv_destroy_ah(handle: *mut ibv_ah) -> c_int;
    fn ibv_wc_status_str(status: ibv_wc_status::Type) -> *const c_char;
}

/// The functions that the header has inline. Each calls an entry in the driver's table.
macro_rules! inline {
    ($(fn $name:ident($object:ident: $kind:ty $(, $argument:ident: $type:ty)*) -> $result:ty = $entry:expr;)*) => {$(
        #[inline]
        pub(super) unsafe fn $name($object: $kind $(, $argument: $type)*) -> $result {
            // SAFETY: the caller keeps the function's contract, so the object is open.
            unsafe { $entry.expect("drivers fill their tables")($object $(, $argument)*) }
        }
    )*};
}

inline! {
    fn ibv_poll_cq(queue: *mut ibv_cq, room: c_int, into: *mut ibv_wc) -> c_int = (*(*queue).context).ops.poll_cq;
    fn ibv_req_notify_cq(queue: *mut ibv_cq, solicited: c_int) -> c_int = (*(*queue).context).ops.req_notify_cq;
    fn ibv_post_send(pair: *mut ibv_qp, first: *mut ibv_send_wr, refused: *mut *mut ibv_send_wr) -> c_int =
        (*(*pair).context).ops.post_send;
    fn ibv_post_recv(pair: *mut ibv_qp, first: *mut ibv_recv_wr, refused: *mut *mut ibv_recv_wr) -> c_int =
        (*(*pair).context).ops.post_recv;
    fn ibv_start_poll(queue: *mut ibv_cq_ex, attributes: *mut ibv_poll_cq_attr) -> c_int = (*queue).start_poll;
    fn ibv_end_poll(queue: *mut ibv_cq_ex) -> () = (*queue).end_poll;
    fn ibv_wc_read_byte_len(queue: *mut ibv_cq_ex) -> u32 = (*queue).read_byte_len;
    fn ibv_wc_read_completion_ts(queue: *mut ibv_cq_ex) -> u64 = (*queue).read_completion_ts;
}
