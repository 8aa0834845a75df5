//! Settings that libfabric takes only from the environment.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use rankwire_connect::adapter;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Sets what the user has not. This comes before the library is loaded.
pub fn prepare() {
    // A cache of registrations needs a monitor that sees memory go. libfabric's usual one rewrites the code of
    // `munmap` and its kin, which crashes any thread that is in one of them. Where the kernel refuses this one,
    // providers do without the cache, except for Omni-Path's `opx`, which would not open.
    if has_userfaultfd() || !adapter::active().iter().any(|adapter| adapter.device.starts_with("hfi1")) {
        set_default(c"FI_MR_CACHE_MONITOR=userfaultfd");
    }
    // `ofi_rxm` fills pools of thousands of buffers, 16 KiB each. Over `tcp` it can do without them.
    set_default(c"FI_OFI_RXM_ENABLE_PASSTHRU=1");
    set_default(c"FI_OFI_RXM_BUFFER_SIZE=4160");
    set_default(c"FI_OFI_RXM_MSG_RX_SIZE=128");
    if adapter::fork_moves_pages() {
        [c"RDMAV_FORK_SAFE=1", c"FI_EFA_FORK_SAFE=1", c"CXI_FORK_SAFE=1"].into_iter().for_each(set_default);
    }
}

fn has_userfaultfd() -> bool {
    // SAFETY: the call takes no pointer, and the descriptor that it gives is ours.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC);
        descriptor >= 0 && libc::close(descriptor as i32) == 0
    }
}

/// Runs `work` with `name` set to `value`, unless it is set, and gives the number that held.
///
/// The variable goes again, as the value does not suit another job that this process may start.
pub fn with_default(name: &str, value: usize, work: impl FnOnce()) -> usize {
    if let Some(text) = std::env::var_os(name) {
        work();
        return text.to_string_lossy().parse().unwrap_or(value);
    }
    let entry = CString::new(format!("{name}={value}")).expect("a name has no NUL");
    let entry: &CStr = Box::leak(entry.into());
    set_default(entry);
    work();
    edit(|entries| entries.retain(|&other| other != entry));
    value
}

/// Adds `entry`, which is `NAME=value`, unless the environment has that name.
fn set_default(entry: &'static CStr) {
    let name = entry.to_bytes().split_inclusive(|&byte| byte == b'=').next().unwrap_or_default();
    edit(|entries| {
        if !entries.iter().any(|other| other.to_bytes().starts_with(name)) {
            entries.push(entry);
        }
    });
}

/// `setenv` may free the list under a thread that reads it. This publishes a changed copy, and frees nothing.
fn edit(change: impl FnOnce(&mut Vec<&CStr>)) {
    // SAFETY: the list is null or ends with null, and holds C strings. Whoever changes the environment
    // must see to it that nobody reads it meanwhile, and this needs no more than a reader does.
    unsafe {
        let list = AtomicPtr::from_ptr(&raw mut environ);
        let old = list.load(Ordering::Acquire);
        let entries = (0..).map_while(|at| (!old.is_null()).then(|| *old.add(at)));
        let mut entries = entries.take_while(|entry| !entry.is_null()).map(|it| CStr::from_ptr(it)).collect();
        change(&mut entries);
        let new: Vec<_> = entries.iter().map(|entry| entry.as_ptr().cast_mut()).chain([null_mut()]).collect();
        list.store(new.leak().as_mut_ptr(), Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_default_is_added_once_or_for_a_while_and_the_rest_stays() {
        let mut expected: Vec<_> = std::env::vars_os().collect();
        for entry in [c"FABRIC_TEST_LONGER=0", c"FABRIC_TEST=1", c"FABRIC_TEST=2"] {
            super::set_default(entry);
        }
        let seen = || assert_eq!(std::env::var("FABRIC_TEST_BRIEF").unwrap(), "7");
        assert_eq!(super::with_default("FABRIC_TEST_BRIEF", 7, seen), 7);
        assert_eq!(super::with_default("FABRIC_TEST", 7, || {}), 1);
        let added = [("FABRIC_TEST_LONGER", "0"), ("FABRIC_TEST", "1")];
        expected.extend(added.map(|(name, value)| (name.into(), value.into())));
        assert_eq!(std::env::vars_os().collect::<Vec<_>>(), expected);
    }
}
