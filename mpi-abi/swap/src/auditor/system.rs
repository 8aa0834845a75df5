//! System calls without libc. An auditor would get a second copy of it, which slows each start and upsets Valgrind.

use core::ffi::{CStr, c_char};

use self::machine::{CLOSE, EXECVE, EXIT_GROUP, OPENAT, READ, READLINKAT, WRITE, call};

const AT_FDCWD: usize = -100_isize as usize;

/// Prints on the standard error, and exits.
pub fn fail(message: &[u8]) -> ! {
    // SAFETY: it reads only the slice.
    unsafe { call(WRITE, [2, message.as_ptr() as usize, message.len(), 0]) };
    loop {
        // SAFETY: it takes no pointer.
        unsafe { call(EXIT_GROUP, [126, 0, 0, 0]) };
    }
}

/// Leaves `buffer` as it is if the file cannot be read.
pub fn read_start(file: &CStr, buffer: &mut [u8]) {
    // SAFETY: they read a C string, and write only the slice.
    unsafe {
        if let Ok(fd) = usize::try_from(call(OPENAT, [AT_FDCWD, file.as_ptr() as usize, 0, 0])) {
            call(READ, [fd, buffer.as_mut_ptr() as usize, buffer.len(), 0]);
            call(CLOSE, [fd, 0, 0, 0]);
        }
    }
}

/// Executes the running program, by its own path so that the process keeps its name.
///
/// # Safety
/// As for `execve`.
pub unsafe fn execute_again(arguments: *const *const c_char, environment: *const *const c_char) {
    let mut path = [0_u8; 4096];
    let (link, room) = (c"/proc/self/exe".as_ptr() as usize, path.len() - 1);
    // SAFETY: the path keeps its last zero, and the caller vouches for the lists.
    unsafe {
        call(READLINKAT, [AT_FDCWD, link, path.as_mut_ptr() as usize, room]);
        call(EXECVE, [path.as_ptr() as usize, arguments as usize, environment as usize, 0]);
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    pub const READ: usize = 0;
    pub const WRITE: usize = 1;
    pub const CLOSE: usize = 3;
    pub const EXECVE: usize = 59;
    pub const EXIT_GROUP: usize = 231;
    pub const OPENAT: usize = 257;
    pub const READLINKAT: usize = 267;

    pub unsafe fn call(number: usize, [a, b, c, d]: [usize; 4]) -> isize {
        let result;
        // SAFETY: this is the kernel's convention, and the caller vouches for the arguments.
        unsafe {
            core::arch::asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
                in("r10") d, lateout("rcx") _, lateout("r11") _, options(nostack));
        }
        result
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    pub const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const READ: usize = 63;
    pub const WRITE: usize = 64;
    pub const READLINKAT: usize = 78;
    pub const EXIT_GROUP: usize = 94;
    pub const EXECVE: usize = 221;

    pub unsafe fn call(number: usize, [a, b, c, d]: [usize; 4]) -> isize {
        let result;
        // SAFETY: this is the kernel's convention, and the caller vouches for the arguments.
        unsafe {
            core::arch::asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
                in("x3") d, options(nostack));
        }
        result
    }
}
