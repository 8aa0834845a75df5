//! A transfer that one rank does alone. A write touches only its own bytes, so it needs no lock.

use std::ops::Range;

use crate::descriptor::{Descriptor, Fault};
use crate::error::Result;
use crate::mode::Direction;
use crate::piece::Piece;
use crate::transfer::{Transfer, room};
use crate::view::View;

/// Copying this many bytes costs about as much as a system call.
const WIDEST_SIEVED_STRIDE: u64 = 4096;

/// Gives the number of bytes that were moved. It holds up to `window` bytes of the file in memory.
pub fn run(descriptor: &Descriptor, transfer: &Transfer, window: u64) -> Result<usize> {
    let Transfer { view, positions, .. } = transfer;
    let (mut space, mut done) = (Vec::new(), 0);
    if transfer.direction == Direction::Read && suits_sieve(transfer) {
        return sieve(descriptor, transfer, window);
    }
    let step = if transfer.is_contiguous_in_memory() { transfer.len().max(1) as u64 } else { window };
    for start in positions.clone().step_by(step as usize) {
        let part = start..positions.end.min(start + step);
        let len = (part.end - part.start) as usize;
        let moved = if transfer.direction == Direction::Write {
            let bytes = transfer.source(part.clone(), &mut space);
            each_run(view, part, |run, offset| {
                descriptor.write(&bytes[run.clone()], offset).map(|()| run.len())
            })
        } else {
            transfer.deliver(part.clone(), &mut space, |bytes| {
                each_run(view, part, |run, offset| descriptor.read(&mut bytes[run], offset))
            })
        }?;
        done += moved;
        if moved < len {
            break;
        }
    }
    Ok(done)
}

/// Calls `access` with each run's place among `positions`, and its offset. It stops at the first that is not moved
/// whole, and gives the number of bytes that were.
fn each_run(
    view: &View,
    positions: Range<u64>,
    mut access: impl FnMut(Range<usize>, u64) -> std::result::Result<usize, Fault>,
) -> Result<usize> {
    let mut done = 0;
    let ended = view.for_each_stretch(positions, |stretch| {
        stretch.offsets().try_for_each(|offset| {
            let moved = access(done..done + stretch.len, offset as u64).map_err(Some)?;
            done += moved;
            if moved == stretch.len { Ok(()) } else { Err(None) }
        })
    });
    ended.err().flatten().map_or(Ok(done), |fault: Fault| Err(fault.error))
}

/// Whether its runs are so close that it is quicker to read the gaps too.
fn suits_sieve(transfer: &Transfer) -> bool {
    let runs = transfer.view.runs(&transfer.positions);
    if runs == 1 || !transfer.view.ascends(&transfer.positions) {
        return false;
    }
    let (span, len) = (transfer.span(), transfer.len() as u64);
    (span.end - span.start) / runs <= WIDEST_SIEVED_STRIDE && span.end - span.start > len
}

/// Reads whole windows, and picks the runs out of them.
fn sieve(descriptor: &Descriptor, transfer: &Transfer, window: u64) -> Result<usize> {
    let (mut bytes, mut space) = (Vec::new(), Vec::new());
    let (mut next, mut done) = (transfer.next_offset(0), 0);
    while let Some(base) = next {
        let positions = transfer.positions_in(base..base + window);
        let mut piece = Piece::of(transfer.view, positions.clone(), base);
        let bytes = room(&mut bytes, piece.span().end);
        let found = descriptor.read(bytes, base)?;
        piece.cut_at(found);
        transfer.deliver_piece(positions.start, &piece, bytes, &mut space);
        done += piece.len();
        next = transfer.next_offset(base + window).filter(|_| found == bytes.len());
    }
    Ok(done)
}
