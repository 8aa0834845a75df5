use rankwire_runtime::{Cart, Error, NULL_RANK, dims_create};

use crate::{members, on};

fn filled<const N: usize>(size: i32, mut dims: [i32; N]) -> Option<[i32; N]> {
    dims_create(size, &mut dims).ok().map(|()| dims)
}

#[test]
fn extents_are_as_close_as_can_be() {
    for size in 1..=400 {
        let [a, b, c] = filled(size, [0; 3]).unwrap();
        let pairs = (1..=size).flat_map(|high| (1..=high).map(move |low| (high, low)));
        let fits = |&(high, low): &(i32, i32)| {
            size % (high * low) == 0 && (low..=high).contains(&(size / (high * low)))
        };
        assert!(a * b * c == size && a >= b && b >= c);
        assert_eq!(Some(a - c), pairs.filter(fits).map(|(high, low)| high - low).min(), "{size}");
    }
    assert_eq!(filled(6, [0, 3, 0]), Some([2, 3, 1]));
    assert_eq!(filled(1, []), Some([]));
    assert_eq!(filled(i32::MAX, [0, 0]), Some([i32::MAX, 1]));
    // No smaller number has as many divisors.
    assert_eq!(filled(2_095_133_040, [0; 8]).unwrap().iter().product::<i32>(), 2_095_133_040);
    assert_eq!(filled(2_095_133_040, [0; 100]).unwrap()[..3], [19, 17, 13]);
    for (size, dims) in [(7, [0, 3]), (6, [1, 3]), (0, [0, 0]), (6, [-1, 0]), (4, [1 << 30, 1 << 30])] {
        assert_eq!(filled(size, dims), None);
    }
}

#[test]
fn coordinates_and_shifts() -> Result<(), Error> {
    let cart = Cart::new(&[2, 3, 4], &[false, true, false])?;
    for rank in 0..24 {
        assert_eq!(cart.coords(rank)?, [rank / 12, rank / 4 % 3, rank % 4]);
        assert_eq!(cart.rank(&cart.coords(rank)?)?, rank);
    }
    assert_eq!(cart.rank(&[1, -1, 0])?, 20);
    assert_eq!(cart.shift(1, 0, 1)?, (NULL_RANK, 13));
    assert_eq!(cart.shift(1, 1, 1)?, (9, 5));
    assert_eq!(cart.shift(1, 1, i32::MIN)?, (9, 5));
    assert_eq!(cart.shift(1, 2, -2)?, (3, NULL_RANK));
    assert!(cart.rank(&[2, 0, 0]).is_err() && cart.rank(&[0, 0]).is_err());
    assert!(cart.coords(24).is_err() && cart.shift(0, 3, 1).is_err());
    assert!(Cart::new(&[0], &[true]).is_err() && Cart::new(&[2], &[]).is_err());
    assert!(Cart::new(&[1 << 16, 1 << 16], &[true; 2]).is_err());
    Ok(())
}

#[test]
fn a_grid_splits_into_rows_and_columns() {
    on(7, |world, call| {
        assert!(world.cart_create(Cart::new(&[8], &[true])?, call).is_err());
        assert!(world.cart_sub(&[], call).is_err());
        let (cart, rank) = (Cart::new(&[2, 3], &[true, false])?, world.rank() as u8);
        let grid = world.cart_create(cart.clone(), call)?;
        assert_eq!(grid.is_none(), rank == 6);
        let Some(grid) = grid else { return Ok(()) };
        assert_eq!(grid.dup(call)?.cart(), Some(&cart));
        let (row, column) = (grid.cart_sub(&[false, true], call)?, grid.cart_sub(&[true, false], call)?);
        assert_eq!(members(&row, world, call)?, [0, 1, 2].map(|x| rank / 3 * 3 + x));
        assert_eq!(members(&column, world, call)?, [rank % 3, rank % 3 + 3]);
        assert_eq!(column.cart(), Some(&Cart::new(&[2], &[true])?));
        assert_eq!(members(&grid.cart_sub(&[false, false], call)?, world, call)?, [rank]);
        Ok(())
    });
}
