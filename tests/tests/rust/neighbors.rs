use rankwire::{ErrorKind, View, ViewMut};

use crate::{LONG, assert_fails, numbers, on_each_transport};

#[test]
fn a_grid_trades_with_the_rank_before_and_the_one_after() {
    const UNTOUCHED: usize = 99;
    on_each_transport(6, |world| {
        // In the dimension that wraps, both neighbours are one rank.
        let grid = world.grid([2, 3], [true, false])?;
        let around = [[-1, 0], [1, 0], [0, -1], [0, 1]].map(|offset| grid.neighbor(offset));
        let (mut ranks, mut blocks) = ([UNTOUCHED; 4], [UNTOUCHED; 8]);
        grid.neighbor_all_gather(&grid.rank(), &mut ranks)?;
        assert_eq!(ranks, around.map(|rank| rank.unwrap_or(UNTOUCHED)));

        let own = [0, 1, 2, 3].map(|side| 10 * grid.rank() + side);
        let expected = [0, 1, 2, 3].map(|side| around[side].map_or(UNTOUCHED, |rank| 10 * rank + (side ^ 1)));
        grid.neighbor_all_to_all(&own, &mut ViewMut::strided(&mut blocks, 4, 1, 2)?)?;
        assert_eq!(blocks, expected.map(|block| [block, UNTOUCHED]).as_flattened());
        assert_eq!(grid.ineighbor_all_to_all(own.to_vec(), vec![UNTOUCHED; 4])?.wait()?.1, expected);
        assert_eq!(grid.ineighbor_all_gather(vec![grid.rank()], vec![UNTOUCHED; 4])?.wait()?.1, ranks);
        Ok(())
    });
}

#[test]
fn columns_travel_as_views() {
    on_each_transport(3, |world| {
        let ring = world.grid([3], [true])?;
        let cells_of = |rank: usize| [0, 1, 2, 3].map(|cell| 10 * (rank % 3) + cell);
        let (cells, mut halos) = (cells_of(ring.rank()), [0; 4]);
        let column = |index| View::new(&cells, [2, 2])?.slice([0..2, index..index + 1]);
        let mut parts = ViewMut::new(&mut halos, [2, 2])?.split([[0..2, 0..1], [0..2, 1..2]])?;
        ring.neighbor_exchange(&[column(0)?, column(1)?], &mut parts)?;
        let (before, after) = (cells_of(ring.rank() + 2), cells_of(ring.rank() + 1));
        assert_eq!(halos, [before[1], after[0], before[3], after[2]]);
        Ok(())
    });
}

#[test]
fn blocks_of_any_length_follow_the_edges_of_a_graph() {
    on_each_transport(4, |world| {
        let edges: [&[(usize, usize)]; 4] = [&[(3, 2), (1, LONG), (3, 5)], &[(1, 0)], &[], &[(1, 7), (0, 1)]];
        let (destinations, blocks): (Vec<_>, Vec<_>) =
            edges[world.rank()].iter().map(|&(to, len)| (to, numbers(len))).unzip();
        let expected =
            edges.concat().into_iter().filter(|&(to, _)| to == world.rank()).map(|(_, len)| numbers(len));
        assert!(world.graph(&destinations)?.neighbor_all_to_all_vecs(&blocks)?.into_iter().eq(expected));
        Ok(())
    });
}

#[test]
fn blocks_that_do_not_fit_the_neighbors_are_refused() {
    on_each_transport(2, |world| {
        let (kind, ring) = (ErrorKind::InvalidArgument, world.grid([2], [true])?);
        assert_fails(world.neighbor_all_gather(&0_u8, &mut [0; 2]), kind, "from `grid` or `graph`");
        assert_fails(ring.neighbor_all_to_all(&[0.0; 3], &mut [0.0; 3]), kind, "3 elements do not divide");
        assert_fails(ring.neighbor_exchange(&[0_u8; 3], &mut [0_u8; 2]), kind, "there are 3");
        ring.barrier()
    });
}
