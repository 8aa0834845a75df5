use std::sync::mpsc::channel;

use rankwire_runtime::{Buffer, Reduction, Threads};

use crate::{COMPOSE, SUM, data, members, on, on_each_size, reduced};

#[test]
fn concurrent_collectives_stay_apart() {
    on_each_size(|comm, rank, size, call| {
        let mut started = Vec::new();
        for (round, len) in [300_009, 0, 3, 3, 2103, 300_009].into_iter().enumerate() {
            let (sender, receiver) = channel();
            let deliver = move |bytes: &[u8]| sender.send(bytes.to_vec()).unwrap();
            let request = comm.collectives().iallreduce(
                &data(round + rank, len),
                Threads::Any,
                COMPOSE,
                deliver.clone(),
            )?;
            started.push((request, receiver, Some(reduced(&COMPOSE, round..round + size, len))));

            let ((sender, receiver), root) = (channel(), round % size);
            let fill = |bytes: &mut [u8]| bytes.copy_from_slice(&data(round, len));
            let request = comm
                .collectives()
                .ibroadcast(len, root as i32, fill, move |bytes| sender.send(bytes.to_vec()).unwrap())?;
            started.push((request, receiver, (rank != root).then(|| data(round, len))));

            started.push((comm.collectives().ibarrier()?, channel().1, None));
            let mut count = [1];
            comm.collectives().allreduce(None, &mut count, &SUM, call)?;
            assert_eq!(count, [size as u8]);
        }
        fastrand::Rng::with_seed(rank as u64).shuffle(&mut started);
        for (request, receiver, expected) in started {
            comm.worker().wait(request, call)?;
            assert!(receiver.try_recv().ok() == expected);
        }
        Ok(())
    });
}

#[test]
fn a_barrier_ends_only_after_the_last_rank_starts_it() {
    on(3, |comm, call| {
        if comm.rank() == 2 {
            // SAFETY: the buffers are empty.
            (0..2).try_for_each(|from| unsafe { comm.recv(from, 0, Buffer::EMPTY, call) }.map(drop))?;
        }
        let request = comm.collectives().ibarrier()?;
        if comm.rank() != 2 {
            assert_eq!(comm.worker().test(request)?, None);
            // SAFETY: the buffer is empty.
            unsafe { comm.send(2, 0, Buffer::EMPTY, call) }?;
        }
        comm.worker().wait(request, call)
    });
}

#[test]
fn a_collective_goes_on_without_its_caller_and_its_communicator() {
    on(5, |world, call| {
        let (sender, receiver) = channel();
        let deliver = move |bytes: &[u8]| sender.send(bytes.to_vec()).unwrap();
        let request = world.dup(call)?.collectives().iallreduce(
            &data(world.rank() as usize, 99_999),
            Threads::Any,
            COMPOSE,
            deliver,
        )?;
        let result = receiver.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
        assert!(result == reduced(&COMPOSE, 0..5, 99_999));
        world.worker().wait(request, call)
    });
}

#[test]
fn idup_delivers_a_communicator() {
    on_each_size(|world, _, size, call| {
        let (sender, receiver) = channel();
        let request = world.idup(move |comm| sender.send(comm).unwrap());
        world.collectives().barrier(call)?;
        world.worker().wait(request, call)?;
        assert!(members(&receiver.try_recv().unwrap(), world, call)?.into_iter().eq(0..size as u8));
        Ok(())
    });
}

#[test]
fn a_panic_in_the_reduction_fails_the_request() {
    on(2, |comm, call| {
        let combine = |_: &[u8], _: &mut [u8]| panic!("no sum today");
        let request = comm.collectives().iallreduce(
            &[1],
            Threads::Any,
            Reduction { element: 1, commutative: true, combine },
            |_| {},
        )?;
        let error = comm.worker().wait(request, call).unwrap_err();
        assert!(error.to_string().contains("panicked"), "{error}");
        comm.collectives().barrier(call)
    });
}
