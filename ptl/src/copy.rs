//! Copying to and from memory that another core is using.

/// Copies `bytes`, which another core may just have written, to `to`.
///
/// On AMD's processors the C library chooses badly for that. Up to Zen 4, `rep movsb` moves lines between
/// cores at little over half the speed of a vector loop. From Zen 5 on it is the quicker, by far across caches.
///
/// # Safety
/// `to` is valid for writes of as many bytes, and does not overlap `bytes`.
#[inline(always)]
pub unsafe fn copy_between_cores(bytes: &[u8], to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { copy::<false>(bytes, to) }
}

/// As [`copy_between_cores`], where it is `to` that another core uses.
///
/// # Safety
/// The same.
#[inline(always)]
pub unsafe fn copy_to_another_core(bytes: &[u8], to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { copy::<true>(bytes, to) }
}

#[inline(always)]
unsafe fn copy<const OUTWARD: bool>(bytes: &[u8], to: *mut u8) {
    let (from, len) = (bytes.as_ptr(), bytes.len());
    // SAFETY: the caller's promise. No arm's `half` exceeds `len`.
    unsafe {
        // Two moves that may overlap save the call to `memcpy`.
        let both_ends = |half: usize| {
            to.copy_from_nonoverlapping(from, half);
            to.add(len - half).copy_from_nonoverlapping(from.add(len - half), half);
        };
        if len == 8 {
            to.copy_from_nonoverlapping(from, 8);
        } else if len > 64 {
            copy_long::<OUTWARD>(bytes, to);
        } else if len >= 16 {
            if len > 32 { both_ends(32) } else { both_ends(16) }
        } else if len >= 4 {
            if len > 8 { both_ends(8) } else { both_ends(4) }
        } else if len != 0 {
            if len > 1 { both_ends(2) } else { both_ends(1) }
        }
    }
}

#[inline(never)]
unsafe fn copy_long<const OUTWARD: bool>(bytes: &[u8], to: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= x86::SHORTEST {
        // SAFETY: the caller's promise, and a processor with a preference has AVX2.
        unsafe {
            match x86::preference() {
                Some(x86::Way::Vectors) => return x86::copy_prefetching::<OUTWARD>(bytes, to),
                Some(x86::Way::String) if OUTWARD || bytes.len() >= x86::SHORTEST_STRING_READ => {
                    return x86::copy_string(bytes, to);
                }
                Some(x86::Way::String) => return x86::copy_vectors(bytes, to, |_| ()),
                None => {}
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
}

/// As [`copy_between_cores`], for lines that the two cores pass back and forth. Asking for those ahead costs
/// more than it saves.
///
/// # Safety
/// The same.
#[inline(always)]
pub unsafe fn copy_unprefetched(bytes: &[u8], to: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= x86::SHORTEST && string_copies_are_slow() {
        // SAFETY: the caller's promise, and a processor with a preference has AVX2.
        return unsafe { x86::copy_vectors(bytes, to, |_| ()) };
    }
    // SAFETY: the caller's promise.
    unsafe { copy_between_cores(bytes, to) }
}

/// As [`copy_to_another_core`], but straight to memory, where the processor can do that.
///
/// # Safety
/// The same.
pub unsafe fn copy_past_caches(bytes: &[u8], to: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the caller's promise, and the processor has AVX.
        return unsafe { x86::copy_streaming(bytes, to) };
    }
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
}

/// Starts no later access to memory before the earlier ones have ended, so that one can be timed.
#[inline(always)]
pub fn finish_accesses() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: fences change nothing.
    unsafe {
        std::arch::asm!("mfence", "lfence", options(nostack, preserves_flags));
    }
}

/// Starts to fetch the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch touches nothing, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// As [`prefetch`], for a write that is about to come.
#[inline(always)]
pub fn prefetch_to_write(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch touches nothing, whatever the address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Whether `rep movsb`, which the kernel copies with too, is the slower way on this processor.
pub fn string_copies_are_slow() -> bool {
    #[cfg(target_arch = "x86_64")]
    return x86::preference() == Some(x86::Way::Vectors);
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether [`copy_between_cores`] is so quick on this processor that two such copies, made side by side,
/// beat one by the kernel, even between last-level caches.
pub fn string_copies_are_fast() -> bool {
    #[cfg(target_arch = "x86_64")]
    return x86::preference() == Some(x86::Way::String);
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__cpuid, __m256i, _mm_sfence, _mm256_stream_si256};
    use std::sync::LazyLock;

    pub const SHORTEST: usize = 2048;
    pub const SHORTEST_STRING_READ: usize = 8 << 10;
    const LINE: usize = 64;
    /// How far ahead lines are asked for: the process's own, which may be in memory, and the shared ones.
    const OWN_AHEAD: usize = 4096;
    const SHARED_AHEAD: usize = 1024;
    const ZEN_5: u32 = 0x1a;

    #[derive(Clone, Copy, PartialEq)]
    pub enum Way {
        Vectors,
        String,
    }

    /// The way that beats the C library's, if one does.
    #[inline]
    pub fn preference() -> Option<Way> {
        static PREFERENCE: LazyLock<Option<Way>> = LazyLock::new(|| {
            #[allow(unused_unsafe, reason = "older compilers take `cpuid` for unsafe")]
            // SAFETY: every x86-64 processor has `cpuid`.
            let (vendor, version) = unsafe { (__cpuid(0).ebx, __cpuid(1).eax) };
            let family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
            let is_zen = vendor.to_le_bytes() == *b"Auth" && is_x86_feature_detected!("avx2");
            is_zen.then_some(if family >= ZEN_5 { Way::String } else { Way::Vectors })
        });
        *PREFERENCE
    }

    pub unsafe fn copy_string(bytes: &[u8], to: *mut u8) {
        // SAFETY: this copies just the range. Its stores are ordered before any later one.
        unsafe {
            std::arch::asm!(
                "rep movsb",
                inout("rcx") bytes.len() => _,
                inout("rsi") bytes.as_ptr() => _,
                inout("rdi") to => _,
                options(nostack, preserves_flags),
            );
        }
    }

    #[target_feature(enable = "avx")]
    pub unsafe fn copy_streaming(bytes: &[u8], to: *mut u8) {
        let (start, aligned) = bytes.split_at((to.addr().wrapping_neg() % LINE).min(bytes.len()));
        let (lines, rest) = aligned.as_chunks::<LINE>();
        // SAFETY: the three parts make up the range, and the lines are aligned in `to`. The fence orders
        // their stores before any later one.
        unsafe {
            to.copy_from_nonoverlapping(start.as_ptr(), start.len());
            to.add(bytes.len() - rest.len()).copy_from_nonoverlapping(rest.as_ptr(), rest.len());
            for (at, line) in (start.len()..).step_by(LINE).zip(lines) {
                let (from, to) = (line.as_ptr().cast::<__m256i>(), to.add(at).cast::<__m256i>());
                _mm256_stream_si256(to, from.read_unaligned());
                _mm256_stream_si256(to.add(1), from.add(1).read_unaligned());
            }
            _mm_sfence();
        }
    }

    /// Copies with vectors, and asks for the lines of both sides before it needs them.
    #[target_feature(enable = "avx2")]
    pub unsafe fn copy_prefetching<const OUTWARD: bool>(bytes: &[u8], to: *mut u8) {
        let (from, len) = (bytes.as_ptr(), bytes.len());
        // A long copy is mostly a piece of a longer one, so its own side is fetched past its end. The lines
        // past the end of the shared side are the other core's.
        let prefetch = |at: usize| {
            let (own, shared) = (at + OWN_AHEAD, at + SHARED_AHEAD);
            let (own, shared) = ((len >= OWN_AHEAD).then_some(own), (shared < len).then_some(shared));
            let (read, write) = if OUTWARD { (own, shared) } else { (shared, own) };
            read.inspect(|&at| super::prefetch(from.wrapping_add(at)));
            write.inspect(|&at| super::prefetch_to_write(to.wrapping_add(at)));
        };
        // SAFETY: the caller's promise.
        unsafe { copy_vectors(bytes, to, prefetch) }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub unsafe fn copy_vectors(bytes: &[u8], to: *mut u8, before_line: impl Fn(usize)) {
        let (lines, rest) = bytes.as_chunks::<LINE>();
        for (at, line) in (0..).step_by(LINE).zip(lines) {
            before_line(at);
            // SAFETY: the line is within both ranges. The empty assembly keeps the compiler from turning the
            // loop back into a call.
            unsafe {
                std::arch::asm!("", options(nostack, preserves_flags));
                let (from, to) = (line.as_ptr().cast::<__m256i>(), to.add(at).cast::<__m256i>());
                to.write_unaligned(from.read_unaligned());
                to.add(1).write_unaligned(from.add(1).read_unaligned());
            }
        }
        // SAFETY: this is the end of the range.
        unsafe { to.add(bytes.len() - rest.len()).copy_from_nonoverlapping(rest.as_ptr(), rest.len()) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_and_alignment_is_copied_and_nothing_more() {
        check(super::copy_between_cores);
        check(super::copy_to_another_core);
        check(super::copy_past_caches);
        check(super::copy_unprefetched);
        #[cfg(target_arch = "x86_64")]
        {
            check(super::x86::copy_string);
            if is_x86_feature_detected!("avx2") {
                check(super::x86::copy_prefetching::<true>);
                check(super::x86::copy_prefetching::<false>);
            }
        }
    }

    fn check(copy: unsafe fn(&[u8], *mut u8)) {
        let source: Vec<u8> = (0..5000).map(|at| (at % 251) as u8).collect();
        for (len, shift) in (0..70).chain(2000..2200).chain([4096]).flat_map(|len| [(len, 0), (len, 3)]) {
            let mut target = vec![255; len + 8];
            // SAFETY: the target has room for `len` bytes after `shift`.
            unsafe { copy(&source[1..=len], target[shift..].as_mut_ptr()) };
            assert_eq!(target[shift..shift + len], source[1..=len]);
            assert!(target[..shift].iter().chain(&target[shift + len..]).all(|&byte| byte == 255));
        }
    }
}
