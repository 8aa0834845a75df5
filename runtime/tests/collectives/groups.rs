use rankwire_runtime::{Error, ErrorKind, Group, NULL_RANK, Similarity};

use crate::on;

fn world() -> Group {
    on(6, |comm, _| Ok(comm.group())).remove(0)
}

fn ranks(group: &Group) -> Vec<u32> {
    group.peers().map(|peer| peer.0).collect()
}

#[test]
fn set_operations_keep_the_order_of_the_first_group() -> Result<(), Error> {
    let all = world();
    let (a, b) = (all.include(&[4, 1, 3])?, all.include(&[3, 0, 4])?);
    assert_eq!(ranks(&a.union(&b)), [4, 1, 3, 0]);
    assert_eq!(ranks(&a.intersection(&b)), [4, 3]);
    assert_eq!(ranks(&a.difference(&b)), [1]);
    assert_eq!(ranks(&a.exclude(&[1])?), [4, 3]);
    assert_eq!(a.translate(&[0, 1, NULL_RANK], &b)?, [Some(2), None, Some(NULL_RANK)]);
    assert_eq!(ranks(&all.include_ranges(&[[5, 0, -2], [0, 3, 2], [4, 4, i32::MIN]])?), [5, 3, 1, 0, 2, 4]);
    assert_eq!(ranks(&all.exclude_ranges(&[[0, 5, 2]])?), [1, 3, 5]);
    assert_eq!(a.compare(&all.include(&[4, 1, 3])?), Similarity::Identical);
    assert_eq!(a.compare(&all.include(&[1, 3, 4])?), Similarity::Similar);
    assert_eq!(a.compare(&b), Similarity::Unequal);
    Ok(())
}

#[test]
fn bad_ranks_and_ranges_are_refused() {
    let all = world();
    for refused in [
        all.include(&[6]),
        all.include(&[1, 1]),
        all.exclude(&[-1]),
        all.include_ranges(&[[0, i32::MAX, 1]]),
        all.include_ranges(&[[i32::MIN, i32::MAX, 1]]),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidRank);
    }
    for range in [[0, 3, 0], [3, 0, 1], [0, 3, -1]] {
        assert_eq!(all.include_ranges(&[range]).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}
