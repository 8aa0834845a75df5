//! A target's datatype on the wire: a table of stretches, which are equally spaced runs.

use std::ops::Range;

use rankwire_datatype::{Datatype, Layout, Stretch};
use rankwire_pml::Breach;
use rankwire_ptl::copy_payload;

/// The most bytes that a table describes, which bounds the target's work for one message.
pub const MOST_DESCRIBED: usize = 16 << 20;
/// Four numbers of up to ten bytes.
const LONGEST_ENTRY: usize = 40;

type Coded = (isize, usize, usize, isize);

/// Appends a table of at most `room` bytes for the start of the `packed` range. Returns how many bytes it covers.
pub fn describe(datatype: &Datatype, packed: Range<usize>, room: usize, table: &mut Vec<u8>) -> usize {
    let mut covered = 0;
    let _ = datatype.for_each_stretch(packed, &mut |Stretch { offset, len, count, stride }| {
        let mut entry = [0; LONGEST_ENTRY];
        let entry =
            postcard::to_slice::<Coded>(&(offset, len, count, stride), &mut entry).expect("an entry fits");
        if table.len() + entry.len() > room {
            return Err(());
        }
        table.extend_from_slice(entry);
        covered += len * count;
        Ok(())
    });
    covered
}

/// A peer's table. Each stretch comes with the packed position at which it ends.
pub struct Stretches(Vec<(Stretch, usize)>);

impl Stretches {
    /// Reads a table that is to cover at least `len` bytes.
    pub fn parse(mut table: &[u8], len: usize) -> Result<Self, Breach> {
        const MALFORMED: Breach = "a window's message has a malformed datatype";
        let (mut all, mut end) = (Vec::new(), 0);
        while end < len {
            let ((offset, run, count, stride), rest) =
                postcard::take_from_bytes::<Coded>(table).or(Err(MALFORMED))?;
            end += run
                .checked_mul(count)
                .filter(|bytes| (1..=MOST_DESCRIBED - end).contains(bytes))
                .ok_or(MALFORMED)?;
            all.push((Stretch { offset, len: run, count, stride }, end));
            table = rest;
        }
        Ok(Self(all))
    }

    /// Whether each run lies in memory that `holds` the bytes from one offset to another.
    pub fn lie_within(&self, holds: impl Fn(i128, i128) -> bool) -> bool {
        self.0.iter().all(|&(Stretch { offset, len, count, stride }, _)| {
            let start = |index: usize| offset as i128 + index as i128 * stride as i128;
            let (first, last) = (start(0), start(count - 1));
            holds(first.min(last), first.max(last) + len as i128)
                || (0..count).map(start).all(|start| holds(start, start + len as i128))
        })
    }

    /// Visits the runs that hold the `packed` bytes: each one's offset, and its place among those bytes.
    fn visit(&self, packed: Range<usize>, mut visit: impl FnMut(isize, Range<usize>)) {
        let mut at = packed.start;
        for &(Stretch { offset, len, count, stride }, end) in
            &self.0[self.0.partition_point(|it| it.1 <= at)..]
        {
            let skipped = at - (end - len * count);
            let (mut start, mut within) =
                (offset.wrapping_add(stride.wrapping_mul((skipped / len) as isize)), skipped % len);
            while at < end.min(packed.end) {
                let take = (len - within).min(packed.end - at);
                visit(start.wrapping_add_unsigned(within), at - packed.start..at - packed.start + take);
                (at, start, within) = (at + take, start.wrapping_add(stride), 0);
            }
            if at == packed.end {
                return;
            }
        }
    }
}

impl Layout for Stretches {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller vouches for all that the layout covers.
        self.visit(offset..offset + out.len(), |start, part| unsafe {
            copy_payload(
                std::slice::from_raw_parts(base.wrapping_offset(start), part.len()),
                out[part].as_mut_ptr(),
            );
        });
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller vouches for all that the layout covers.
        self.visit(offset..offset + bytes.len(), |start, part| unsafe {
            copy_payload(&bytes[part], base.wrapping_offset(start));
        });
    }
}
