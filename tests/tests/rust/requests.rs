use std::sync::Arc;
use std::time::Instant;

use rankwire::{Any, ErrorKind, Request, run_local, test_all, test_any, wait_all, wait_any, wait_any_until};

use crate::{BRIEF, LONG, assert_fails, numbers, on_each_transport};

#[test]
fn buffers_come_back_in_the_order_of_their_requests() {
    on_each_transport(3, |world| {
        let shared: Arc<[u64]> = numbers(LONG + world.rank()).into();
        let sends: Vec<_> = (0..3).map(|to| world.isend(to, 0, shared.clone())).collect::<Result<_, _>>()?;
        let receives = (0..3).map(|from| world.irecv(from, 0, vec![0_u64; LONG + from]).unwrap());
        for (from, (buffer, status)) in wait_all(receives)?.into_iter().enumerate() {
            assert_eq!((buffer, status.source()), (numbers(LONG + from), from));
        }
        assert!(
            wait_all(sends)?.iter().all(|(buffer, status)| Arc::ptr_eq(buffer, &shared) && status.is_null())
        );
        assert_eq!(Arc::strong_count(&shared), 1);
        Ok(())
    });
}

#[test]
fn tests_and_deadlines_leave_requests_going() {
    on_each_transport(2, |world| {
        if world.rank() == 0 {
            world.barrier()?;
            world.send(1, 1, &1_u8)?;
            world.barrier()?;
            return world.send(1, 0, &2_u8);
        }
        let mut pending = vec![world.irecv(0, 0, vec![0_u8])?, world.irecv(0, 1, vec![0_u8])?];
        assert!(!pending[0].test() && !pending[0].wait_until(Instant::now() + BRIEF));
        assert_eq!((test_any(&pending), wait_any_until(&pending, Instant::now() + BRIEF)?), (None, None));
        world.barrier()?;
        assert_eq!((wait_any(&pending)?, test_any(&pending), test_all(&pending)), (1, Some(1), false));
        assert_eq!(pending.remove(1).wait()?.0, [1]);
        world.barrier()?;
        while !test_all(&pending) {}
        assert_eq!(pending.remove(0).wait()?.0, [2]);
        assert_fails(wait_any(&pending), ErrorKind::InvalidArgument, "no request");
        Ok(())
    });
}

#[test]
fn a_dropped_send_goes_on_and_a_dropped_receive_puts_its_message_back() {
    on_each_transport(2, |world| {
        for len in [1, LONG] {
            if world.rank() == 0 {
                drop(world.isend(1, 0, numbers(len))?);
                world.send(1, 0, &0_u64)?;
            } else {
                drop(world.irecv(0, 0, vec![0_u64; len])?);
                let matched = [world.irecv(0, 0, vec![0_u64; len])?];
                wait_any(&matched)?;
                drop(matched);
                assert_eq!(world.recv_vec::<u64>(0, 0)?.0, numbers(len));
                assert_eq!(world.recv_vec::<u64>(0, 0)?.0, [0]);
            }
            world.barrier()?;
        }
        Ok(())
    });
}

#[test]
fn cancel_says_whether_the_match_came_first() {
    on_each_transport(2, |world| {
        let other = 1 - world.rank();
        assert_eq!(world.irecv(other, 0, vec![3_u8])?.cancel()?, (vec![3], None));
        assert_eq!(world.issend(other, 1, vec![4_u8])?.cancel()?, (vec![4], None));
        world.barrier()?;
        let receive = world.irecv(other, Any, vec![0_u8])?;
        world.ssend(other, 2, &5_u8)?;
        world.barrier()?;
        let (buffer, status) = receive.cancel()?;
        assert_eq!((buffer, status.map(|status| status.tag())), (vec![5], Some(2)));
        Ok(())
    });
}

#[test]
fn a_leaked_request_still_has_its_buffer() {
    on_each_transport(2, |world| {
        if world.rank() == 0 {
            std::mem::forget(world.isend(1, 0, numbers(LONG))?);
            let overwrites_freed_memory = vec![9_u64; LONG];
            world.barrier()?;
            world.ssend(1, 1, &overwrites_freed_memory)
        } else {
            world.barrier()?;
            assert_eq!(world.recv_vec::<u64>(0, 0)?.0, numbers(LONG));
            world.recv_vec::<u64>(0, 1).map(drop)
        }
    });
}

#[test]
fn requests_of_two_worlds_are_not_waited_for_together() {
    let requests: Vec<Request<_>> = run_local(2, |world| world.irecv(Any, 0, vec![0_u8])).unwrap();
    assert_fails(wait_any(&requests), ErrorKind::InvalidArgument, "different worlds");
    assert_fails(wait_all(requests), ErrorKind::Closed, "finalized");
}
