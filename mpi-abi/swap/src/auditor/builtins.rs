//! What `core` expects of libc, with libc's contracts. Volatile access keeps a loop from becoming a call to itself.

#![allow(unsafe_op_in_unsafe_fn)]

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    super::system::fail(b"rankwire: the swap of MPI libraries failed; try --no-swap\n")
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    (0..len).for_each(|index| to.add(index).write_volatile(*from.add(index)));
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, len: usize) -> *mut u8 {
    (0..len).for_each(|index| to.add(index).write_volatile(byte as u8));
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, len: usize) -> i32 {
    let mut differences = (0..len).map(|index| i32::from(*a.add(index)) - i32::from(*b.add(index)));
    differences.find(|&difference| difference != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(a: *const u8, b: *const u8, len: usize) -> i32 {
    memcmp(a, b, len)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const u8) -> usize {
    (0..).take_while(|&index| text.add(index).read_volatile() != 0).count()
}
