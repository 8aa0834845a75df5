use rankwire_runtime::{Adjacency, Cart, Edge, ErrorKind, Graph, NULL_RANK, Options};

use crate::{members, on, on_each_size, on_options};

#[test]
fn each_topology_has_its_neighbors_in_order() {
    on(6, |world, call| {
        assert_eq!(world.neighbors(), None);
        let grid = world.cart_create(Cart::new(&[2, 3], &[false, true])?, call)?.unwrap().dup(call)?;
        let row = grid.cart_sub(&[false, true], call)?;
        if world.rank() == 3 {
            assert_eq!(grid.neighbors().unwrap().0, [0, NULL_RANK, 5, 4]);
            assert_eq!(row.neighbors().unwrap().1, [2, 1]);
        }
        let graph = world.graph_create(Graph::new(&[2, 3, 4], &[2, 1, 0, 0])?, call)?;
        let expected: Option<&[i32]> = [&[2, 1][..], &[0], &[0]].get(world.rank() as usize).copied();
        assert_eq!(graph.as_ref().and_then(|graph| graph.neighbors()), expected.zip(expected));
        Ok(())
    });
}

#[test]
fn a_slice_may_skip_a_dimension() {
    on(12, |world, call| {
        let grid = world.cart_create(Cart::new(&[2, 2, 3], &[false; 3])?, call)?.unwrap();
        let (slice, first) = (grid.cart_sub(&[true, false, true], call)?, world.rank() as u8 / 3 % 2 * 3);
        assert_eq!(members(&slice, world, call)?, [0, 1, 2, 6, 7, 8].map(|rank| first + rank));
        Ok(())
    });
}

#[test]
fn edges_reach_both_of_their_ends() {
    on_each_size(|world, rank, size, call| {
        let named_by = |rank: usize| {
            let mut random = fastrand::Rng::with_seed(rank as u64);
            let mut end = move || random.i32(0..size as i32);
            (0..rank as i32 % 4 * 5).map(move |weight| Edge { source: end(), destination: end(), weight })
        };
        let graph = world.dist_graph_create(&named_by(rank).collect::<Vec<_>>(), true, call)?;
        let all = || (0..size).flat_map(named_by);
        let (sources, from) =
            all().filter(|it| it.destination == rank as i32).map(|it| (it.source, it.weight)).unzip();
        let (destinations, to) =
            all().filter(|it| it.source == rank as i32).map(|it| (it.destination, it.weight)).unzip();
        assert_eq!(
            graph.topology().unwrap().adjacency,
            Adjacency { sources, destinations, weights: Some((from, to)) }
        );
        Ok(())
    });
}

#[test]
fn one_ranks_mistake_fails_all() {
    on(3, |world, call| {
        let errs = world.rank() == 1;
        let edge = Edge { source: 0, destination: if errs { 3 } else { 2 }, weight: 0 };
        let kind = world.dist_graph_create(&[edge], false, call).err().unwrap().kind();
        assert_eq!(kind, if errs { ErrorKind::InvalidRank } else { ErrorKind::InvalidArgument });
        let grid = world.cart_create(Cart::new(&[3], &[errs])?, call);
        assert_eq!(grid.err().unwrap().to_string(), "the ranks gave different grids to test");
        let graph = world.graph_create(Graph::new(&[1, 1], &[errs.into()])?, call);
        assert_eq!(graph.err().unwrap().to_string(), "the ranks gave different graphs to test");
        world.collectives().barrier(call)
    });
    for (index, edges) in [(&[2, 1][..], &[0][..]), (&[1], &[1]), (&[1], &[-1]), (&[1], &[]), (&[-1], &[])] {
        assert!(Graph::new(index, edges).is_err());
    }
}

#[test]
fn strict_finds_an_edge_that_only_one_end_names() {
    let options = Options { values: vec![("pml.strict".into(), "true".into())], ..Options::default() };
    on_options(&options, 3, |world, call| {
        let ring = |back: i32| Adjacency {
            sources: vec![(world.rank() + back) % 3, NULL_RANK],
            destinations: vec![(world.rank() + 1) % 3],
            weights: None,
        };
        world.dist_graph_create_adjacent(ring(2), call)?;
        let error = world
            .dist_graph_create_adjacent(ring(if world.rank() == 1 { 1 } else { 2 }), call)
            .err()
            .unwrap();
        let expected =
            ["failed on another rank", "rank 1 names the sources [2], and is a destination of [0]"];
        assert!(error.to_string().ends_with(expected[world.rank() as usize % 2]), "{error}");
        Ok(())
    });
}
