use rankwire_runtime::Reduction;

use crate::{COMPOSE, SUM, data, on_each_size, reduced};

/// Nothing, one element, more than fits on the stack, and enough for the algorithms for large data.
const LENS: [usize; 4] = [0, 3, 2103, 100_011];

#[test]
fn allreduce_keeps_rank_order() {
    on_each_size(|comm, rank, size, call| {
        for (operation, len) in [&SUM, &COMPOSE].into_iter().flat_map(|it| LENS.map(|len| (it, len))) {
            let (mut own, mut result) = (data(rank, len), vec![0; len]);
            comm.collectives().allreduce(Some(&own), &mut result, operation, call)?;
            comm.collectives().allreduce(None, &mut own, operation, call)?;
            assert!(result == reduced(operation, 0..size, len) && own == result, "{len} bytes");
        }
        Ok(())
    });
}

#[test]
fn all_ranks_get_the_same_bits_from_an_operation_that_only_claims_to_commute() {
    let combine = |left: &[u8], right: &mut [u8]| {
        assert!(left.as_ptr().addr().is_multiple_of(8) && right.as_ptr().addr().is_multiple_of(8));
        right
            .iter_mut()
            .zip(left)
            .for_each(|(right, left)| *right = left.wrapping_mul(3).wrapping_sub(*right));
    };
    on_each_size(|comm, rank, _, call| {
        for len in [8, 80_008] {
            let mut result = data(rank, len);
            comm.collectives().allreduce(
                None,
                &mut result,
                &Reduction { element: 8, commutative: true, combine },
                call,
            )?;
            let mut first = result.clone();
            comm.collectives().broadcast(&mut first, 0, call)?;
            assert!(result == first, "{len} bytes");
        }
        Ok(())
    });
}

#[test]
fn reduce_reaches_each_root() {
    on_each_size(|comm, rank, size, call| {
        for (operation, len) in [&SUM, &COMPOSE].into_iter().flat_map(|it| LENS.map(|len| (it, len))) {
            let (own, expected) = (data(rank, len), reduced(operation, 0..size, len));
            for root in 0..size {
                if rank != root {
                    comm.collectives().reduce(Some(&own), &mut [], operation, root as i32, call)?;
                    comm.collectives().reduce(Some(&own), &mut [], operation, root as i32, call)?;
                    continue;
                }
                let (mut apart, mut in_place) = (vec![0; len], own.clone());
                comm.collectives().reduce(Some(&own), &mut apart, operation, root as i32, call)?;
                comm.collectives().reduce(None, &mut in_place, operation, root as i32, call)?;
                assert!(apart == expected && in_place == expected, "{len} bytes to {root}");
            }
        }
        Ok(())
    });
}

#[test]
fn scans_give_prefixes() {
    on_each_size(|comm, rank, _, call| {
        for len in LENS {
            let own = data(rank, len);
            for send in [Some(&own[..]), None] {
                let start = if send.is_some() { vec![7; len] } else { own.clone() };
                let (mut inclusive, mut exclusive) = (start.clone(), start.clone());
                comm.collectives().scan(send, &mut inclusive, &COMPOSE, call)?;
                comm.collectives().exscan(send, &mut exclusive, &COMPOSE, call)?;
                assert!(inclusive == reduced(&COMPOSE, 0..=rank, len));
                assert!(exclusive == if rank == 0 { start } else { reduced(&COMPOSE, 0..rank, len) });
            }
        }
        Ok(())
    });
}

#[test]
fn reduce_scatter_gives_each_rank_its_part() {
    on_each_size(|comm, rank, size, call| {
        for unit in [0, 3, 30_003] {
            let lens: Vec<_> = (0..size).map(|rank| (rank + 1) % 3 * unit).collect();
            let (total, start) = (lens.iter().sum(), lens[..rank].iter().sum());
            let expected = &reduced(&COMPOSE, 0..size, total)[start..][..lens[rank]];
            let (mut own, mut part) = (data(rank, total), vec![0; lens[rank]]);
            comm.collectives().reduce_scatter(Some(&own), &mut part, &lens, &COMPOSE, call)?;
            comm.collectives().reduce_scatter(None, &mut own, &lens, &COMPOSE, call)?;
            assert!(part == expected && own.starts_with(expected), "{lens:?}");
        }
        Ok(())
    });
}
