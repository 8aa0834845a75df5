//! Room for the thread-local variables of the program's libraries.
//!
//! glibc sizes each thread's static block once it has loaded them. With an auditor it does so before, and then cannot
//! load a library that needs much of it, such as jemalloc or ThreadSanitizer. So such a process starts again and asks
//! for the room.

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::text::Text;
use super::{process, system};

const TUNABLES: &[u8] = b"GLIBC_TUNABLES=";
const TUNABLE: &[u8] = b"glibc.rtld.optional_static_tls=";

/// The bytes that surely fit in what glibc keeps spare, which is at least 1664.
const SPARE: usize = 1024;

static STARTING: AtomicBool = AtomicBool::new(true);
static NEEDED: AtomicUsize = AtomicUsize::new(0);

/// What is loaded from now on gets no more room without an auditor either.
pub fn end_start_up() {
    STARTING.store(false, Relaxed);
}

pub fn make_room_for(library: &CStr) {
    if !STARTING.load(Relaxed) {
        return;
    }
    // On AArch64, `fetch_add` would call a helper that may need libc.
    let needed = NEEDED.load(Relaxed) + size_in(library).unwrap_or(0);
    NEEDED.store(needed, Relaxed);
    let tunables = process::variable(TUNABLES).unwrap_or_default();
    let mut settings = tunables.rsplit(|&byte| byte == b':');
    let granted =
        settings.find_map(|setting| str::from_utf8(setting.strip_prefix(TUNABLE)?).ok()?.parse().ok());
    if needed > granted.unwrap_or(SPARE) {
        // The margin spares most programs a second restart. The last setting of a tunable counts.
        let mut digits = [0; 20];
        let room = decimal(needed + 2 * SPARE, &mut digits);
        let colon: &[u8] = if tunables.is_empty() { b"" } else { b":" };
        process::restart_with(TUNABLES, &Text::join(&[TUNABLES, tunables, colon, TUNABLE, room]));
    }
}

/// The size of a 64-bit ELF file's `PT_TLS` segment, with its alignment.
fn size_in(library: &CStr) -> Option<usize> {
    const PT_TLS: u32 = 7;
    const PROGRAM_HEADER: usize = 56;
    let word = |bytes: &[u8], at: usize| Some(usize::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let mut start = [0; 2048];
    system::read_start(library, &mut start);
    let (offset, count) = (word(&start, 32)?, u16::from_ne_bytes([start[56], start[57]]));
    let mut headers = start.get(offset..)?.chunks_exact(PROGRAM_HEADER).take(count.into());
    let tls = headers.find(|header| header.starts_with(&PT_TLS.to_ne_bytes()))?;
    Some(word(tls, 40)? + word(tls, 48)?)
}

fn decimal(mut number: usize, digits: &mut [u8; 20]) -> &[u8] {
    let len = number.ilog10() as usize + 1;
    for digit in digits[..len].iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    &digits[..len]
}
