use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankwire_runtime::Reduction;

use crate::{data, on_cores};

#[test]
fn one_rank_computes_the_bits_that_all_would() {
    for (size, len) in (5..=13).map(|size| (size, 8)).chain([(6, 0), (7, 2104), (6, 80_008)]) {
        let [with_hub, without] = [1, size].map(|cores| {
            on_cores(cores, size, |comm, call| {
                let combined = &AtomicUsize::new(0);
                // This is neither associative nor commutative.
                let combine = |left: &[u8], right: &mut [u8]| {
                    combined.fetch_add(1, Relaxed);
                    right.iter_mut().zip(left).for_each(|(right, left)| {
                        *right = left.wrapping_mul(3).wrapping_sub(right.wrapping_mul(5))
                    });
                };
                let (own, mut result) = (data(comm.rank() as usize, len), vec![0; len]);
                comm.collectives().allreduce(
                    Some(&own),
                    &mut result,
                    &Reduction { element: 8, commutative: false, combine },
                    call,
                )?;
                Ok((result, combined.load(Relaxed)))
            })
        });
        assert!(
            with_hub.iter().zip(&without).all(|(one, other)| one.0 == other.0),
            "{len} bytes on {size} ranks"
        );
        assert!(len != 8 || with_hub[size - 1].1 == size - 1, "{size} ranks used no hub");
    }
}

#[test]
fn an_all_to_all_gives_each_rank_its_blocks() {
    for (size, len, in_place) in
        [(5, 0, false), (5, 3, true), (8, 1024, false), (8, 1025, true), (13, 8, false)]
    {
        on_cores(1, size, |comm, call| {
            let rank = comm.rank() as usize;
            let own: Vec<_> = (0..size).flat_map(|to| data(rank * size + to, len)).collect();
            let mut blocks = if in_place { own.clone() } else { vec![0; own.len()] };
            comm.collectives().alltoall((!in_place).then_some(&own), &mut blocks, call)?;
            assert!(blocks.into_iter().eq((0..size).flat_map(|from| data(from * size + rank, len))));
            Ok(())
        });
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    let arrivals = AtomicUsize::new(0);
    on_cores(1, 7, |comm, call| {
        (1..=100).try_for_each(|round| {
            arrivals.fetch_add(1, Relaxed);
            comm.collectives().barrier(call).map(|()| assert!(arrivals.load(Relaxed) >= 7 * round))
        })
    });
}
