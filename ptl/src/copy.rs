//! Copying a frame's payload.

/// Copies `bytes` to `to`, with no call for the shortest. The two may overlap.
///
/// # Safety
/// `to` is valid for writes of as many bytes, if there are any.
#[inline(always)]
pub unsafe fn copy_payload(bytes: &[u8], to: *mut u8) {
    /// Moves a `T` at each end, which covers lengths from one `T` to two.
    #[inline(always)]
    unsafe fn both_ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both ends are within both ranges.
        unsafe {
            let ends = (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
            to.cast::<T>().write_unaligned(ends.0);
            to.add(last).cast::<T>().write_unaligned(ends.1);
        }
    }
    let (from, len) = (bytes.as_ptr(), bytes.len());
    // SAFETY: the caller's promise. Each arm's type is no longer than `len`.
    unsafe {
        if (8..=16).contains(&len) {
            both_ends::<u64>(from, to, len);
        } else if len > 64 {
            to.copy_from(from, len);
        } else if len > 32 {
            both_ends::<[u128; 2]>(from, to, len);
        } else if len > 16 {
            both_ends::<u128>(from, to, len);
        } else if len >= 4 {
            both_ends::<u32>(from, to, len);
        } else if len >= 2 {
            both_ends::<u16>(from, to, len);
        } else if len == 1 {
            both_ends::<u8>(from, to, len);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_and_alignment_is_copied_and_nothing_more() {
        let source: Vec<u8> = (0..70_000).map(|at| (at % 251) as u8).collect();
        for (len, shift) in (0..300).chain(2000..2200).chain([65_537]).flat_map(|len| [(len, 0), (len, 3)]) {
            let mut target = vec![255; len + 8];
            // SAFETY: the target has room for `len` bytes after `shift`.
            unsafe { super::copy_payload(&source[1..=len], target[shift..].as_mut_ptr()) };
            assert_eq!(target[shift..shift + len], source[1..=len]);
            assert!(target[..shift].iter().chain(&target[shift + len..]).all(|&byte| byte == 255));
        }
    }
}
