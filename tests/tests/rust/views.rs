use std::ops::Range;

use rankwire::{ErrorKind, View, ViewMut};

use crate::{assert_fails, numbers, on_each_transport};

/// The offsets of a box in a row-major array, by plain arithmetic.
fn offsets(shape: [usize; 3], part: &[Range<usize>; 3]) -> Vec<usize> {
    let is_inside = |&offset: &usize| {
        let index = [offset / shape[2] / shape[1], offset / shape[2] % shape[1], offset % shape[2]];
        part.iter().zip(index).all(|(range, index)| range.contains(&index))
    };
    (0..shape.iter().product()).filter(is_inside).collect()
}

#[test]
fn any_box_travels_and_touches_nothing_outside_it() {
    on_each_transport(2, |world| {
        let (other, mut random) = (1 - world.rank(), fastrand::Rng::with_seed(1));
        let boxes = (0..200).map(|_| {
            let shape = [(); 3].map(|()| random.usize(1..6));
            (shape, shape.map(|len| random.usize(0..=len / 2)..random.usize(len / 2..=len)))
        });
        for (shape, part) in boxes.chain([([40, 50, 60], [1..39, 2..50, 3..57])]) {
            let source = numbers(shape.iter().product());
            let (mut target, mut expected) = (vec![0; source.len()], vec![0; source.len()]);
            let offsets = offsets(shape, &part);
            offsets.iter().for_each(|&offset| expected[offset] = source[offset]);

            let view = View::new(&source, shape)?.slice(part.clone())?;
            assert!(view.to_vec().into_iter().eq(offsets.iter().map(|&offset| source[offset])));
            let mut landing = ViewMut::new(&mut target, shape)?.slice(part)?;
            assert_eq!(
                world.send_recv(other, 0, &view, other, 0, &mut landing)?.count::<u64>(),
                offsets.len()
            );
            assert_eq!(target, expected);
        }
        Ok(())
    });
}

#[test]
fn shapes_that_do_not_fit_are_errors() {
    let (mut cells, kind) = ([0_u8; 12], ErrorKind::InvalidArgument);
    assert_fails(View::new(&cells, [5, 2]), kind, "12 elements are not an array of [5, 2]");
    assert_fails(View::new(&cells, [(1 << 62) + 3, 4]), kind, "not an array");
    assert_fails(View::new(&cells, [3, 4]).unwrap().slice([0..3, 2..5]), kind, "not within");
    assert_fails(View::strided(&cells, 4, 1, 4), kind, "do not fit");
    assert_fails(View::strided(&cells, 3, 1, 1 << 63), kind, "do not fit");
    assert_fails(ViewMut::strided(&mut cells, 2, 3, 2), kind, "overlap");
    let parts = [[0..2, 0..2], [2..3, 0..4], [1..2, 1..4]];
    assert_fails(
        ViewMut::new(&mut cells, [3, 4]).unwrap().split(parts),
        kind,
        "[0..2, 0..2] and [1..2, 1..4]",
    );
}

#[test]
fn the_parts_of_a_split_are_indexed_from_their_own_corners() {
    let mut cells = [0; 6];
    let [mut left, mut right] =
        ViewMut::new(&mut cells, [2, 3]).unwrap().split([[0..2, 0..1], [0..2, 1..3]]).unwrap();
    left[[1, 0]] = 1;
    right.row_mut(0).copy_from_slice(&[2, 3]);
    assert_eq!((right.shape(), right[[0, 1]], left.as_view().row(1)), ([2, 2], 3, &[1][..]));
    assert_eq!(cells, [0, 2, 3, 1, 0, 0]);
}

#[test]
#[should_panic(expected = "index [0, 1] is not within a view of [2, 1]")]
fn an_index_cannot_reach_the_next_part() {
    ViewMut::strided(&mut [0; 6], 2, 1, 3).unwrap()[[0, 1]] = 1;
}

#[test]
fn a_long_view_within_the_eager_limit_needs_no_receive() {
    const COUNT: usize = 40_000;
    let program = |world: &rankwire::World| {
        let (cells, other): (Vec<u64>, _) = ((0..2 * COUNT as u64).collect(), 1 - world.rank());
        for _ in 0..4 {
            world.send(other, 0, &View::strided(&cells, COUNT, 1, 2)?)?;
            assert!(world.recv_vec::<u64>(other, 0)?.0.iter().eq(cells.iter().step_by(2)));
        }
        Ok(())
    };
    rankwire::Builder::new().transports("tcp").run_local(2, program).unwrap();
}
