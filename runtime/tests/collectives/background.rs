use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::time::Duration;

use rankwire_runtime::{Buffer, Collective, Kind, Reduction, Threads};

use crate::{COMPOSE, SUM, data, members, on, on_each_size, on_settings, reduced, start, start_and_wait};

#[test]
fn concurrent_collectives_stay_apart() {
    on_each_size(|comm, rank, size, call| {
        let mut started = Vec::new();
        for (round, len) in [300_009, 0, 3, 3, 2103, 300_009].into_iter().enumerate() {
            let (mut operand, mut copy, root) =
                (data(round + rank, len), data(round + rank, len), round % size);
            // SAFETY: both vectors are kept until their requests are done.
            unsafe {
                let expected = reduced(&COMPOSE, round..round + size, len);
                started.push((start(comm, &mut operand, COMPOSE, None)?, operand, expected));
                started.push((
                    start(comm, &mut copy, SUM, Some(root as i32))?,
                    copy,
                    data(round + root, len),
                ));
            }
            started.push((comm.collectives().ibarrier()?, Vec::new(), Vec::new()));
            if round % 2 == 0 {
                let mut count = [1];
                comm.collectives().allreduce(None, &mut count, &SUM, call)?;
                assert_eq!(count, [size as u8]);
            }
        }
        fastrand::Rng::with_seed(rank as u64).shuffle(&mut started);
        for (request, result, expected) in started {
            // With no deadline, a wait takes a paused collective's steps itself.
            comm.worker().wait(request, &call.until(call.deadline.filter(|_| rank % 2 == 0)))?;
            assert!(result == expected);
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
    for slots in ["true", "false"] {
        let has_ended = AtomicBool::new(false);
        on_settings(&[("slots", slots), ("slots_after", "0")], 5, |world, call| {
            let (comm, mut operand) = (world.dup(call)?, data(world.rank() as usize, 999_999));
            comm.collectives().barrier(call)?;
            // SAFETY: the request is waited for below.
            let request = unsafe { start(&comm, &mut operand, COMPOSE, None) }?;
            drop(comm);
            // The others make no call until rank 0 has its result.
            while world.rank() != 0 && !has_ended.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(1));
            }
            let outcome = world.worker().wait(request, call);
            has_ended.store(true, Relaxed);
            outcome.map(|_| assert!(operand == reduced(&COMPOSE, 0..5, 999_999)))
        });
    }
}

#[test]
fn persistent_collectives_start_in_any_order_on_new_data() {
    on_each_size(|comm, rank, size, call| {
        let (mut sum, mut copy) = (vec![0; 70_002], vec![0; 9]);
        let buffers = [[Buffer::of_mut(&mut sum)], [Buffer::of_mut(&mut copy)]];
        let allreduce = Collective { recv: &buffers[0], ..Collective::new(Kind::Allreduce) };
        let broadcast = Collective { recv: &buffers[1], ..Collective::rooted(Kind::Broadcast, 0) };
        let mut prepared = [
            comm.collectives().prepare(&allreduce, Some(Box::new(COMPOSE)), Threads::Any, "test")?,
            comm.collectives().prepare(&broadcast, None, Threads::Any, "test")?,
        ];
        prepared.rotate_left(rank % 2);
        for round in 0..3 {
            // SAFETY: the vectors outlive the requests, and are touched only between those.
            let requests = unsafe {
                buffers.iter().for_each(|[buffer]| buffer.write(0, &data(round + rank, buffer.len)));
                prepared.each_ref().map(|collective| collective.start())
            };
            requests.into_iter().try_for_each(|request| comm.worker().wait(request, call).map(drop))?;
            assert!(sum == reduced(&COMPOSE, round..round + size, sum.len()) && copy == data(round, 9));
        }
        Ok(())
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
        let failing = Reduction { combine: (|_, _| panic!("no sum today")) as fn(&[u8], &mut [u8]), ..SUM };
        let error = start_and_wait(comm, &mut [1], failing, None, call).unwrap_err();
        assert!(error.to_string().contains("panicked"), "{error}");
        comm.collectives().barrier(call)
    });
}
