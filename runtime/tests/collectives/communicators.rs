use rankwire_runtime::{ANY_SOURCE, ANY_TAG, Buffer, ErrorKind, Group, Similarity};

use crate::{members, on, on_each_size};

#[test]
fn a_duplicate_has_messages_of_its_own() {
    on_each_size(|world, rank, size, call| {
        // The ranks' next contexts now differ.
        (0..rank).try_for_each(|_| world.worker().new_context().map(drop))?;
        let twin = world.dup(call)?;
        assert_eq!(
            (world.compare(world), world.compare(&twin)),
            (Similarity::Identical, Similarity::Congruent)
        );
        let (right, mut got) = (((rank + 1) % size) as i32, [0]);
        // SAFETY: the arrays outlive the calls.
        unsafe {
            world.send(right, 0, Buffer::of(&[1]), call)?;
            twin.send(right, 0, Buffer::of(&[2]), call)?;
            twin.collectives().barrier(call)?;
            for (comm, expected) in [(&twin, [2]), (world, [1])] {
                comm.recv(ANY_SOURCE, ANY_TAG, Buffer::of_mut(&mut got), call)?;
                assert_eq!(got, expected);
            }
        }
        Ok(())
    });
}

#[test]
fn split_orders_by_key_and_then_by_rank() {
    on_each_size(|world, rank, size, call| {
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let bids: Vec<_> = (0..size)
                .map(|_| ([None, Some(0), Some(i32::MAX)][random.usize(..3)], random.i32(-2..2)))
                .collect();
            let (color, key) = bids[rank];
            let part = world.split(color, key, call)?;
            assert_eq!(part.is_some(), color.is_some());
            let Some(part) = part else { continue };
            let mut expected: Vec<_> = (0..size as u8).filter(|&it| bids[it as usize].0 == color).collect();
            expected.sort_by_key(|&it| (bids[it as usize].1, it));
            assert_eq!(members(&part, world, call)?, expected);
            assert_eq!(expected[part.rank() as usize], rank as u8);
        }
        Ok(())
    });
}

#[test]
fn ranks_of_one_host_share_a_communicator() {
    on(4, |world, call| {
        let reversed = world.split_shared(Some(-world.rank()), call)?.unwrap();
        assert_eq!(members(&reversed, world, call)?, [3, 2, 1, 0]);
        assert_eq!(world.compare(&reversed), Similarity::Similar);
        match world.split_shared((world.rank() != 1).then_some(0), call)? {
            None => assert_eq!(world.rank(), 1),
            Some(rest) => {
                assert_eq!(members(&rest, world, call)?, [0, 2, 3]);
                assert_eq!(world.compare(&rest), Similarity::Unequal);
            }
        }
        Ok(())
    });
}

#[test]
fn disjoint_groups_become_communicators() {
    on(7, |world, call| {
        let ranks: &[i32] = if world.rank() % 2 == 0 { &[4, 0, 2] } else { &[5, 3, 1] };
        let group = world.group().include(ranks)?;
        let all = world.create(&group, call)?;
        let only = if world.rank() == 6 { None } else { world.create_group(&group, i32::MAX, call)? };
        for made in [all, only] {
            assert_eq!(made.is_none(), world.rank() == 6);
            let Some(made) = made else { continue };
            assert!(members(&made, world, call)?.into_iter().map(i32::from).eq(ranks.iter().copied()));
        }
        assert!(world.create(&Group::default(), call)?.is_none());
        assert!(world.create_group(&Group::default(), 0, call)?.is_none());
        Ok(())
    });
}

#[test]
fn bad_groups_and_colors_are_refused() {
    on(4, |world, call| {
        let half = world.split(Some(world.rank() / 2), 0, call)?.unwrap();
        for refused in [half.create(&world.group(), call), half.create_group(&world.group(), 0, call)] {
            assert!(refused.err().unwrap().to_string().contains("not a member of the communicator"));
        }
        let made = world.split(Some(if world.rank() == 0 { -5 } else { 1 }), 0, call);
        let expected = if world.rank() == 0 { Err(ErrorKind::InvalidArgument) } else { Ok(3) };
        assert_eq!(made.map(|comm| comm.unwrap().size()).map_err(|error| error.kind()), expected);
        Ok(())
    });
}

#[test]
fn communicators_that_are_made_at_once_all_get_contexts_of_their_own() {
    let contexts = on(4, |world, call| {
        let parents: Vec<_> = (0..6).map(|_| world.dup(call)).collect::<Result<_, _>>()?;
        let (sender, made) = std::sync::mpsc::channel();
        let breed = |parent: &rankwire_runtime::Comm| {
            let idup = |sender: std::sync::mpsc::Sender<_>| {
                parent.idup(move |comm| sender.send(comm.context()).unwrap())
            };
            let requests: Vec<_> = (0..10).map(|_| idup(sender.clone())).collect();
            (0..10).for_each(|_| sender.send(parent.dup(call).unwrap().context()).unwrap());
            requests.into_iter().for_each(|request| _ = parent.worker().wait(request, call).unwrap());
        };
        std::thread::scope(|scope| parents.iter().for_each(|parent| _ = scope.spawn(|| breed(parent))));
        Ok(made.try_iter().collect::<std::collections::BTreeSet<_>>())
    });
    assert!(contexts.iter().all(|set| set.len() == 120 && *set == contexts[0]));
}
