//! Operations on memory that this process can address: a part that is mapped here, or our own for a peer.

use rankwire_pml::Buffer;
use rankwire_ptl::copy_payload;

use crate::access::Operation;
use crate::table::Entry;
use crate::update::{Action, Update};

/// An accumulate lets others in after about this many bytes, and packs as many at a time. They fit a second-level cache,
/// and the lock is a small part of their time.
const STEP: usize = 64 << 10;

/// Does `operation` to `memory`, which is in the part of the rank with this `entry`.
///
/// # Safety
/// `memory` is valid, and so are the operation's buffers, which are apart from it.
pub unsafe fn perform(operation: &Operation, memory: &Buffer, entry: &Entry) {
    // SAFETY: the caller's promise.
    unsafe {
        match operation {
            Operation::Put(data) => copy(data, memory),
            Operation::Get(into) => copy(memory, into),
            Operation::Accumulate { update, operand, result } => {
                accumulate(update, operand, result.as_ref(), memory, entry);
            }
            Operation::CompareAndSwap { new, expected, result } => {
                compare_and_swap((new.ptr, expected.ptr, result.ptr), memory.ptr, memory.len, entry);
            }
        }
    }
}

/// # Safety
/// Both are valid for as many bytes as `from` has.
unsafe fn copy(from: &Buffer, to: &Buffer) {
    // SAFETY: the caller's promise.
    unsafe {
        if from.layout.is_some() && to.layout.is_none() {
            from.read(0, std::slice::from_raw_parts_mut(to.ptr, from.len));
        } else {
            from.copy_to(to, from.len);
        }
    }
}

/// Updates a short run of `len` bytes, whose old values go to `result` unless that is null.
///
/// # Safety
/// As for [`perform`].
#[inline(always)]
pub unsafe fn update_run(
    update: &Update,
    (operand, result): (*const u8, *mut u8),
    memory: *mut u8,
    len: usize,
    entry: &Entry,
) {
    // SAFETY: the caller's promise. No other accumulate touches the memory meanwhile.
    entry.atomically(|| unsafe {
        let memory = std::slice::from_raw_parts_mut(memory, len);
        if !result.is_null() {
            copy_payload(memory, result);
        }
        if update.action != Action::Keep {
            (update.kernel)(std::slice::from_raw_parts(operand, len), memory);
        }
    });
}

/// # Safety
/// As for [`perform`].
#[inline(always)]
pub unsafe fn compare_and_swap(
    (new, expected, result): (*const u8, *const u8, *mut u8),
    memory: *mut u8,
    len: usize,
    entry: &Entry,
) {
    let mut old = [0; Operation::LONGEST_SWAP];
    let old = &mut old[..len];
    // SAFETY: the caller's promise. The result is written last, as programs give the expected value's place for it.
    unsafe {
        entry.atomically(|| {
            copy_payload(std::slice::from_raw_parts(memory, len), old.as_mut_ptr());
            if old == std::slice::from_raw_parts(expected, len) {
                copy_payload(std::slice::from_raw_parts(new, len), memory);
            }
        });
        copy_payload(old, result);
    }
}

/// # Safety
/// As for [`perform`].
unsafe fn accumulate(
    update: &Update,
    operand: &Buffer,
    result: Option<&Buffer>,
    memory: &Buffer,
    entry: &Entry,
) {
    let (step, writes) = (STEP - STEP % update.size(), update.action != Action::Keep);
    let is_plain = memory.layout.is_none() && result.is_none_or(|result| result.layout.is_none());
    let (mut operands, mut values) = (Vec::new(), Vec::new());
    for at in (0..memory.len).step_by(step) {
        let len = step.min(memory.len - at);
        // SAFETY: the caller's promise, for a part of each buffer.
        unsafe {
            let operand = if writes && operand.layout.is_some() {
                operands.resize(len, 0);
                operand.read(at, &mut operands);
                operands.as_ptr()
            } else {
                operand.ptr.wrapping_add(at)
            };
            if is_plain {
                let result = result.map_or(std::ptr::null_mut(), |result| result.ptr.add(at));
                update_run(update, (operand, result), memory.ptr.add(at), len, entry);
                continue;
            }
            values.resize(len, 0);
            entry.atomically(|| {
                memory.read(at, &mut values);
                result.inspect(|result| result.write(at, &values));
                if writes {
                    (update.kernel)(std::slice::from_raw_parts(operand, len), &mut values);
                    memory.write(at, &values);
                }
            });
        }
    }
}

/// Whether [`update_run`] may take so many bytes at once.
#[inline(always)]
pub fn is_short(len: usize) -> bool {
    len <= STEP
}
