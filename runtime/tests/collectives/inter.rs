use rankwire_runtime::ptl::PeerId;
use rankwire_runtime::{ANY_SOURCE, Buffer, Call, Comm, Error, Group, NULL_RANK, ROOT, Similarity};

use crate::{COMPOSE, data, members, on, reduced, start_and_wait};

/// An intercommunicator, with the world ranks of both groups.
struct Sides<'a> {
    world: &'a Comm,
    inter: Comm,
    ours: Vec<usize>,
    theirs: Vec<usize>,
}

/// Runs `program` between the first ranks of a world and the rest, which are in reverse.
fn between_groups(program: impl Fn(Sides<'_>, &Call) -> Result<(), Error> + Sync) {
    for (low, size) in [(1, 2), (1, 4), (3, 5), (2, 9)] {
        on(size, |world, call| {
            let (rank, groups) = (world.rank(), [(0..low).collect::<Vec<_>>(), (low..size).rev().collect()]);
            let side = usize::from(rank as usize >= low);
            let (ours, theirs) = (groups[side].clone(), groups[1 - side].clone());
            let local = world.split(Some(side as i32), if side == 0 { rank } else { -rank }, call)?.unwrap();
            let bridge = (world, *theirs.last().unwrap() as i32);
            let inter = local.create_inter(local.size() - 1, Some(bridge), 7, call)?;
            program(Sides { world, inter, ours, theirs }, call)
        });
    }
}

fn bytes(ranks: &[usize]) -> Vec<u8> {
    ranks.iter().map(|&rank| rank as u8).collect()
}

#[test]
fn messages_go_to_the_other_group() {
    between_groups(|Sides { world, inter, ours, theirs }, call| {
        assert_eq!((inter.size(), inter.remote_size()), (ours.len() as i32, Some(theirs.len() as i32)));
        assert_eq!(ours[inter.rank() as usize], world.rank() as usize);
        assert_eq!(inter.group().union(&inter.remote_group().unwrap()).size(), world.size());
        let (own, mut got) = ([world.rank() as u8], [0]);
        for to in 0..theirs.len() as i32 {
            // SAFETY: the array outlives the call.
            unsafe { inter.send(to, 0, Buffer::of(&own), call) }?;
        }
        for _ in &theirs {
            // SAFETY: the array outlives the call.
            let from = unsafe { inter.recv(ANY_SOURCE, 0, Buffer::of_mut(&mut got), call) }?.source;
            assert_eq!(got, [theirs[from as usize] as u8]);
        }
        Ok(())
    });
}

#[test]
fn dup_merge_split_and_create() {
    between_groups(|Sides { world, inter, ours, theirs }, call| {
        let twin = inter.dup(call)?;
        assert_eq!(
            (inter.compare(&twin), inter.compare(world)),
            (Similarity::Congruent, Similarity::Unequal)
        );
        assert_eq!(members(&twin, world, call)?, bytes(&theirs));

        let is_low = ours[0] == 0;
        let (low, high) =
            if is_low { (bytes(&ours), bytes(&theirs)) } else { (bytes(&theirs), bytes(&ours)) };
        assert_eq!(members(&inter.merge(is_low, call)?, world, call)?, [&high[..], &low].concat());
        assert_eq!(members(&inter.merge(true, call)?, world, call)?, [low, high].concat());

        let (rank, part) = (inter.rank(), inter.split(Some(inter.rank() % 2), -inter.rank(), call)?);
        let expected: Vec<_> = theirs.iter().skip(rank as usize % 2).step_by(2).rev().copied().collect();
        let found = part.map(|part| members(&part, world, call)).transpose()?;
        assert_eq!(found, Some(bytes(&expected)).filter(|ranks| !ranks.is_empty()));

        let last = inter.create(&inter.group().include(&[inter.size() - 1])?, call)?;
        let found = last.map(|last| members(&last, world, call)).transpose()?;
        assert_eq!(found, (rank == inter.size() - 1).then(|| bytes(&theirs[theirs.len() - 1..])));
        Ok(())
    });
}

#[test]
fn collectives_with_a_root() {
    between_groups(|Sides { world, inter, ours, theirs }, call| {
        let me = world.rank() as usize;
        for (top, len) in [0, world.size() as usize - 1, 1].into_iter().zip([3, 300_009, 30]) {
            let across = theirs.iter().position(|&rank| rank == top);
            let root = across.map_or(if me == top { ROOT } else { NULL_RANK }, |rank| rank as i32);
            let (own, source) = (data(me, len), if ours.contains(&top) { me } else { top });

            let mut copy = own.clone();
            inter.collectives().broadcast(&mut copy, root, call)?;
            assert!(copy == data(source, len));
            let mut again = own.clone();
            start_and_wait(&inter, &mut again, COMPOSE, Some(root), call)?;
            assert!(again == copy);

            let (send, mut result) = (across.map(|_| &own[..]), vec![0; len]);
            inter.collectives().reduce(send, &mut result, &COMPOSE, root, call)?;
            assert!(me != top || result == reduced(&COMPOSE, theirs.iter().copied(), len));

            let mut all = vec![0; if me == top { theirs.len() * len } else { 0 }];
            inter.collectives().gather(send, &mut all, root, call)?;
            assert!(me != top || all == theirs.iter().flat_map(|&rank| data(rank, len)).collect::<Vec<_>>());
            inter.collectives().scatter(&all, across.map(|_| &mut result[..]), root, call)?;
            assert!(across.is_none() || result == own);
        }
        Ok(())
    });
}

#[test]
fn collectives_without_a_root() {
    between_groups(|Sides { world, inter, ours, theirs }, call| {
        let me = world.rank() as usize;
        inter.collectives().barrier(call)?;
        inter.worker().wait(inter.collectives().ibarrier()?, call)?;
        for unit in [3, 40_002] {
            let len = unit * ours.len() * theirs.len();
            let (own, expected) = (data(me, len), reduced(&COMPOSE, theirs.iter().copied(), len));
            let mut result = vec![0; len];
            inter.collectives().allreduce(Some(&own), &mut result, &COMPOSE, call)?;
            assert!(result == expected);
            result.clone_from(&own);
            start_and_wait(&inter, &mut result, COMPOSE, None, call)?;
            assert!(result == expected);

            let mut part = vec![0; len / ours.len()];
            let lens = vec![part.len(); ours.len()];
            inter.collectives().reduce_scatter(Some(&own), &mut part, &lens, &COMPOSE, call)?;
            assert!(expected[inter.rank() as usize * part.len()..].starts_with(&part));
        }
        // The two groups send blocks of different lengths.
        let block =
            |from: usize, to: usize| data(from * 16 + to, if from == me { ours.len() } else { theirs.len() });
        let sent: Vec<_> = theirs.iter().flat_map(|&to| block(me, to)).collect();
        let mut got = vec![0; theirs.len() * theirs.len()];
        inter.collectives().alltoall(Some(&sent), &mut got, call)?;
        assert_eq!(got, theirs.iter().flat_map(|&from| block(from, me)).collect::<Vec<_>>());
        assert!(inter.collectives().scan(None, &mut [], &COMPOSE, call).is_err());
        assert!(inter.collectives().allgather(None, &mut [], call).is_err());
        Ok(())
    });
}

#[test]
fn a_leader_that_fails_tells_its_group() {
    on(3, |world, call| {
        let error = world.create_inter(1, Some((world, 9)), 0, call).err().unwrap().to_string();
        assert!(error.contains(if world.rank() == 1 { "rank 9" } else { "the leader, rank 1" }), "{error}");
        let error = world.create_inter(1, Some((world, 1)), 0, call).err().unwrap().to_string();
        assert!(error.contains("in both groups"), "{error}");
        assert!(world.merge(false, call).is_err());
        Ok(())
    });
}

#[test]
fn a_peer_outside_the_job_is_no_bridge() {
    on(1, |world, call| {
        let context = world.worker().new_context()?;
        let [own, other] = [0, 1].map(|peer| Group::of([PeerId(peer)]));
        let connection = Comm::new_inter(world.worker(), context, 0, (&own, other), true);
        let error = world.create_inter(0, Some((&connection, 0)), 0, call).err().unwrap();
        assert!(error.to_string().contains("programs started apart"), "{error}");
        Ok(())
    });
}
