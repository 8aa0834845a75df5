//! Settings that libfabric takes only from the environment.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Adds `entry`, which is `NAME=value`, unless the environment has that name.
///
/// `setenv` may free the list under a thread that reads it. This publishes a longer copy, and frees nothing.
pub fn set_default(entry: &'static CStr) {
    let name = entry.to_bytes().split_inclusive(|&byte| byte == b'=').next().unwrap_or_default();
    // SAFETY: the list is null or ends with null, and holds C strings. Whoever changes the environment
    // must see to it that nobody reads it meanwhile, and this needs no more than a reader does.
    unsafe {
        let list = AtomicPtr::from_ptr(&raw mut environ);
        let old = list.load(Ordering::Acquire);
        let entries = (0..).map_while(|at| (!old.is_null()).then(|| *old.add(at)));
        let mut new: Vec<_> = entries.take_while(|entry| !entry.is_null()).collect();
        if !new.iter().any(|&entry| CStr::from_ptr(entry).to_bytes().starts_with(name)) {
            new.extend([entry.as_ptr().cast_mut(), null_mut()]);
            list.store(new.leak().as_mut_ptr(), Ordering::Release);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_default_is_added_once_and_the_rest_stays() {
        let mut expected: Vec<_> = std::env::vars_os().collect();
        for entry in [c"FABRIC_TEST_LONGER=0", c"FABRIC_TEST=1", c"FABRIC_TEST=2"] {
            super::set_default(entry);
        }
        let added = [("FABRIC_TEST_LONGER", "0"), ("FABRIC_TEST", "1")];
        expected.extend(added.map(|(name, value)| (name.into(), value.into())));
        assert_eq!(std::env::vars_os().collect::<Vec<_>>(), expected);
    }
}
