use rankwire::{Any, ErrorKind, View, ViewMut, run_local};

use crate::{LONG, assert_fails, numbers, on_each_transport};

/// Joins two numbers' digits, each given with a power of ten. It is associative and not commutative.
pub fn join(left: [u64; 2], right: [u64; 2]) -> [u64; 2] {
    [left[0] * right[1] + right[0], left[1] * right[1]]
}

#[test]
fn reductions_keep_the_order_of_the_ranks() {
    on_each_transport(5, |world| {
        let (rank, own) = (world.rank(), [[world.rank() as u64 + 1, 10]]);
        let (mut all, mut at_root, mut prefix) = (own, own, own);
        world.all_reduce(&mut all, join)?;
        world.reduce(3, &mut at_root, join)?;
        world.scan(&mut prefix, join)?;
        assert_eq!(all[0][0], 12345);
        assert_eq!(at_root, if rank == 3 { all } else { own });
        assert_eq!(prefix[0][0], [1, 12, 123, 1234, 12345][rank]);

        let mut long = if rank == 2 { numbers(LONG) } else { vec![0; LONG] };
        world.broadcast(2, &mut long)?;
        world.all_reduce(&mut long, |a, b| a + b)?;
        assert!(long.into_iter().eq(numbers(LONG).into_iter().map(|value| 5 * value)));
        Ok(())
    });
}

#[test]
fn equal_blocks_are_gathered_scattered_and_transposed() {
    on_each_transport(3, |world| {
        let (rank, mut all, mut own) = (world.rank(), [0_usize; 3], 0_usize);
        world.gather(1, &(10 + rank), &mut all)?;
        assert_eq!(all, if rank == 1 { [10, 11, 12] } else { [0; 3] });
        world.scatter(1, &all, &mut own)?;
        assert_eq!(own, 10 + rank);
        world.all_gather(&rank, &mut all)?;
        assert_eq!(all, [0, 1, 2]);

        let (source, mut target) = ([10 * rank, 9, 10 * rank + 1, 9, 10 * rank + 2], [7; 5]);
        world.all_to_all(&View::strided(&source, 3, 1, 2)?, &mut ViewMut::strided(&mut target, 3, 1, 2)?)?;
        assert_eq!(target, [rank, 7, 10 + rank, 7, 20 + rank]);
        assert_fails(world.all_to_all(&[0_u8; 4], &mut [0; 4]), ErrorKind::InvalidArgument, "4 elements");
        Ok(())
    });
}

#[test]
fn uneven_blocks_bring_their_lengths() {
    on_each_transport(3, |world| {
        let (rank, blocks) = (world.rank(), [numbers(0), numbers(5), numbers(LONG)]);
        assert_eq!(world.gather_vecs(2, &blocks[rank])?, if rank == 2 { &blocks[..] } else { &[] });
        assert_eq!(world.all_gather_vecs(&blocks[rank])?, blocks);
        assert_eq!(world.scatter_vecs(1, if rank == 1 { &blocks[..] } else { &[] })?, blocks[rank]);
        let received = world.all_to_all_vecs(&[0, 1, 2].map(|to| numbers(3 * rank + to)))?;
        assert_eq!(received, [0, 1, 2].map(|from| numbers(3 * from + rank)));
        Ok(())
    });
}

#[test]
fn a_disagreement_is_an_error_and_leaves_nobody_waiting() {
    on_each_transport(3, |world| {
        let uneven = world.all_reduce(&mut numbers(1 + world.rank() / 2), u64::max);
        assert_fails(uneven, ErrorKind::Truncated, "disagree on the length");
        match world.with_limit(100).gather_vecs(0, &numbers(LONG * world.rank())) {
            refused if world.rank() == 0 => assert_fails(refused, ErrorKind::Truncated, "limit of 100"),
            sent => assert!(sent?.is_empty()),
        }
        match world.split(if world.rank() == 0 { usize::MAX } else { 0 }, 0) {
            refused if world.rank() == 0 => assert_fails(refused, ErrorKind::InvalidArgument, "color"),
            made => assert_eq!(made?.size(), 2),
        }
        world.barrier()
    });
}

#[test]
fn new_communicators_have_their_own_ranks_and_messages() {
    on_each_transport(4, |world| {
        let (rank, twin) = (world.rank(), world.dup()?);
        let pair = world.split(rank % 2, world.size() - rank)?;
        assert_eq!((pair.size(), pair.rank(), world.split_by_host()?.size()), (2, 1 - rank / 2, 4));
        let sending = twin.isend((rank + 2) % 4, 0, vec![usize::MAX])?;
        let mut partner = 0_usize;
        let status = pair.send_recv(1 - pair.rank(), 0, &rank, Any, Any, &mut partner)?;
        assert_eq!((partner, status.source()), ((rank + 2) % 4, 1 - pair.rank()));
        assert_eq!(twin.recv_vec::<usize>(Any, Any)?.0, [usize::MAX]);
        sending.wait().map(drop)
    });
}

#[test]
fn a_grid_wraps_only_where_it_is_periodic() {
    let seen = run_local(6, |world| {
        assert_fails(world.grid([4, 0], [false; 2]), ErrorKind::InvalidArgument, "cannot fill");
        assert_fails(world.grid([usize::MAX], [false]), ErrorKind::InvalidArgument, "cannot fill");
        let grid = world.grid([2, 0], [false, true])?;
        assert_eq!(grid.dims(), [2, 3]);
        assert_fails(grid.shift(2, 1), ErrorKind::InvalidArgument, "no dimension 2");
        Ok((grid.coords(), grid.shift(0, 1)?, grid.shift(1, 1)?, grid.neighbor([1, -1])))
    });
    let seen = seen.unwrap();
    assert_eq!(seen[0], ([0, 0], (None, Some(3)), (Some(2), Some(1)), Some(5)));
    assert_eq!(seen[5], ([1, 2], (Some(2), None), (Some(4), Some(3)), None));
}

#[test]
fn an_exclusive_scan_starts_from_the_identity() {
    on_each_transport(4, |world| {
        let mut before = [[world.rank() as u64 + 1, 10]; 3];
        world.exclusive_scan(&mut before, [0, 1], join)?;
        assert_eq!(before.map(|[digits, _]| digits), [[0, 1, 12, 123][world.rank()]; 3]);
        Ok(())
    });
}

#[test]
fn a_broadcast_vector_takes_the_length_of_the_root() {
    on_each_transport(4, |world| {
        for len in [LONG, 0, 3] {
            let mut data = if world.rank() == 1 { numbers(len) } else { vec![9; 5] };
            world.broadcast_vec(1, &mut data)?;
            assert!(data == numbers(len));
        }
        let (limit, text) =
            if world.rank() == 2 { (100, "limit of 100") } else { (1 << 30, "rank 2 cannot take") };
        let mut data = numbers(if world.rank() == 0 { LONG } else { 0 });
        assert_fails(world.with_limit(limit).broadcast_vec(0, &mut data), ErrorKind::Truncated, text);
        world.barrier()
    });
}

#[test]
fn a_graph_tells_each_rank_its_sources() {
    on_each_transport(4, |world| {
        let graph = world.graph([&[3, 1, 3][..], &[1], &[], &[1, 0]][world.rank()])?;
        assert_eq!(graph.sources(), [&[3][..], &[0, 1, 3], &[], &[0, 0]][world.rank()]);
        match world.graph(&[world.rank() + 1]) {
            refused if world.rank() == 3 => assert_fails(refused, ErrorKind::InvalidRank, "rank 4"),
            refused => assert_fails(refused, ErrorKind::InvalidArgument, "graph failed on another rank"),
        }
        Ok(())
    });
}
