use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rankwire_runtime::{Buffer, Input, Layout, Output};

use crate::{data, on, on_each_size};

const LENS: [usize; 4] = [0, 5, 700, 40_001];

pub fn inputs(blocks: &[Vec<u8>]) -> Vec<Input<'_>> {
    blocks.iter().map(|block| block[..].into()).collect()
}

pub fn outputs(blocks: &mut [Vec<u8>]) -> Vec<Output<'_>> {
    blocks.iter_mut().map(|block| (&mut block[..]).into()).collect()
}

/// Zeros in the shape of `blocks`, but for the one that is `kept`.
fn blank(blocks: &[Vec<u8>], kept: Option<usize>) -> Vec<Vec<u8>> {
    let blank =
        |(rank, block): (_, &Vec<u8>)| if Some(rank) == kept { block.clone() } else { vec![0; block.len()] };
    blocks.iter().enumerate().map(blank).collect()
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    for size in 1..=9 {
        let arrivals = AtomicUsize::new(0);
        on(size, |comm, call| {
            for round in 1..=20 {
                arrivals.fetch_add(1, SeqCst);
                comm.collectives().barrier(call)?;
                assert!(arrivals.load(SeqCst) >= round * size);
            }
            Ok(())
        });
    }
}

#[test]
fn broadcast_from_each_root() {
    on_each_size(|comm, rank, size, call| {
        for (root, len) in (0..size).flat_map(|root| [0, 23, 40_001, 300_007].map(|len| (root, len))) {
            let mut bytes = data(rank, len);
            comm.collectives().broadcast(&mut bytes, root as i32, call)?;
            assert!(bytes == data(root, len), "{len} bytes from {root}");
        }
        Ok(())
    });
}

#[test]
fn gather_and_scatter_at_each_root() {
    on_each_size(|comm, rank, size, call| {
        for len in LENS {
            let blocks: Vec<_> = (0..size).map(|rank| data(rank, len)).collect();
            for (root, in_place) in (0..size).flat_map(|root| [(root, false), (root, root == rank)]) {
                let mut all =
                    if rank == root { blank(&blocks, in_place.then_some(rank)).concat() } else { vec![] };
                comm.collectives().gather(
                    (!in_place).then_some(&blocks[rank]),
                    &mut all,
                    root as i32,
                    call,
                )?;
                assert!(rank != root || all == blocks.concat(), "{len} bytes to {root}");
                let mut own = vec![0; len];
                comm.collectives().scatter(&all, (!in_place).then_some(&mut own), root as i32, call)?;
                assert!(in_place || own == blocks[rank], "{len} bytes from {root}");
            }
        }
        Ok(())
    });
}

#[test]
fn gather_and_scatter_of_uneven_blocks() {
    on_each_size(|comm, rank, size, call| {
        let blocks: Vec<_> = (0..size).map(|rank| data(rank, LENS[(rank + 1) % 4])).collect();
        for (root, in_place) in (0..size).flat_map(|root| [(root, false), (root, root == rank)]) {
            let mut all = if rank == root { blank(&blocks, in_place.then_some(rank)) } else { vec![] };
            let send = (!in_place).then(|| blocks[rank][..].into());
            comm.collectives().gatherv(send, &mut outputs(&mut all), root as i32, call)?;
            assert!(rank != root || all == blocks);
            let mut own = vec![0; blocks[rank].len()];
            comm.collectives().scatterv(
                &inputs(&all),
                (!in_place).then(|| (&mut own[..]).into()),
                root as i32,
                call,
            )?;
            assert!(in_place || own == blocks[rank]);
        }
        Ok(())
    });
}

#[test]
fn allgather_of_even_and_uneven_blocks() {
    on_each_size(|comm, rank, size, call| {
        for (len, in_place) in LENS.into_iter().flat_map(|len| [(len, false), (len, true)]) {
            let blocks: Vec<_> = (0..size).map(|rank| data(rank, len)).collect();
            let mut all = blank(&blocks, in_place.then_some(rank)).concat();
            comm.collectives().allgather((!in_place).then_some(&blocks[rank]), &mut all, call)?;
            assert!(all == blocks.concat(), "{len} bytes");

            let blocks: Vec<_> = (0..size).map(|rank| data(rank, (rank + 1) % 3 * len)).collect();
            let mut all = blank(&blocks, in_place.then_some(rank));
            comm.collectives().allgatherv(
                (!in_place).then(|| blocks[rank][..].into()),
                &mut outputs(&mut all),
                call,
            )?;
            assert!(all == blocks, "multiples of {len} bytes");
        }
        Ok(())
    });
}

#[test]
fn alltoall_of_even_and_uneven_blocks() {
    on_each_size(|comm, rank, size, call| {
        for (len, is_even) in LENS.into_iter().flat_map(|len| [(len, false), (len, true)]) {
            let block = |from: usize, to: usize| {
                data(from * 16 + to, if is_even { len } else { (from + to) % 3 * len })
            };
            let mut sent: Vec<_> = (0..size).map(|to| block(rank, to)).collect();
            let expected: Vec<_> = (0..size).map(|from| block(from, rank)).collect();
            if is_even {
                let (mut sent, mut got) = (sent.concat(), vec![0; size * len]);
                comm.collectives().alltoall(Some(&sent), &mut got, call)?;
                comm.collectives().alltoall(None, &mut sent, call)?;
                assert!(got == expected.concat() && sent == got, "{len} bytes");
            } else {
                let mut got = blank(&expected, None);
                comm.collectives().alltoallv(Some(&inputs(&sent)), &mut outputs(&mut got), call)?;
                comm.collectives().alltoallv(None, &mut outputs(&mut sent), call)?;
                assert!(got == expected && sent == got, "multiples of {len} bytes");
            }
        }
        Ok(())
    });
}

/// Every `self.0`th byte.
struct Column(usize);

impl Layout for Column {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller's promise.
        out.iter_mut().zip(offset..).for_each(|(byte, row)| *byte = unsafe { *base.add(row * self.0) });
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        bytes.iter().zip(offset..).for_each(|(byte, row)| unsafe { *base.add(row * self.0) = *byte });
    }
}

#[test]
fn blocks_may_interleave() {
    on(3, |comm, call| {
        for rows in [4, 50_000] {
            let mut matrix = vec![0u8; 3 * rows];
            let base = matrix.as_mut_ptr();
            let column = |index| {
                let buffer = Buffer {
                    layout: Some(Arc::new(Column(3))),
                    ..Buffer::contiguous(base.wrapping_add(index), rows)
                };
                // SAFETY: the columns are apart, and inside a matrix that is not touched until they are dropped.
                unsafe { Output::from_buffer(buffer) }
            };
            let own = data(comm.rank() as usize, rows);
            comm.collectives().allgatherv(Some(own[..].into()), &mut [0, 1, 2].map(column), call)?;
            assert!((0..3).all(|rank| matrix[rank..].iter().step_by(3).eq(&data(rank, rows))));
        }
        Ok(())
    });
}
