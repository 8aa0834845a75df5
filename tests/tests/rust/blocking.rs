use std::thread;
use std::time::Duration;

use rankwire::{Any, ErrorKind, MAX_TAG, run_local};

use crate::{BRIEF, LONG, assert_fails, numbers, on_each_transport};

#[test]
fn messages_of_every_length_arrive_with_their_status() {
    on_each_transport(2, |world| {
        for (len, tag) in [(0, 0), (1, 1), (3000, 2), (LONG, MAX_TAG)] {
            if world.rank() == 0 {
                world.send(1, tag, &numbers(len))?;
                world.ssend(1, tag, &numbers(len)[..])?;
                continue;
            }
            let (probed, mut buffer) = (world.probe(Any, Any)?, vec![0_u64; len + 1]);
            let status = world.recv(Any, Any, &mut buffer)?;
            assert_eq!((status.source(), status.tag(), status.count::<u64>()), (0, tag, len));
            assert_eq!((buffer.pop(), buffer), (Some(0), numbers(len)));
            assert_eq!(world.recv_vec(0, tag)?, (numbers(len), probed));
            assert_eq!(probed, status);
        }
        Ok(())
    });
}

#[test]
fn a_refused_message_is_used_up_and_spoils_no_other() {
    on_each_transport(2, |world| {
        if world.rank() == 0 {
            world.send(1, 0, &numbers(LONG))?;
            world.send(1, 1, &numbers(LONG))?;
            world.send(1, 2, &[0_u8; 9])?;
            world.send(1, 3, &[0_u8; 9])?;
            return world.send(1, 4, &7_u64);
        }
        let mut buffer = [0_u64; 3];
        assert_fails(world.recv(0, Any, &mut buffer[..2]), ErrorKind::Truncated, "for a buffer of 16");
        assert_eq!(buffer, [1, 2, 0]);
        let refusal = world.with_limit(1000).recv_vec::<u64>(Any, Any);
        assert_eq!(refusal.as_ref().unwrap_err().status().map(|it| (it.source(), it.tag())), Some((0, 1)));
        assert_fails(refusal, ErrorKind::Truncated, "past the limit of 1000");
        assert_fails(
            world.recv(0, Any, &mut buffer),
            ErrorKind::InvalidData,
            "9 bytes from rank 0 with tag 2",
        );
        assert_fails(world.recv_vec::<u64>(0, Any), ErrorKind::InvalidData, "elements of 8 bytes");
        assert_eq!(world.recv_vec::<u64>(0, Any)?.0, [7]);
        Ok(())
    });
}

#[test]
fn a_bad_rank_or_tag_is_never_taken_for_a_wildcard() {
    run_local(1, |world| {
        world.send(0, 0, &1_u8)?;
        for rank in [1, usize::MAX, usize::MAX - 2, 1 << 32] {
            assert_fails(world.send(rank, 0, &1_u8), ErrorKind::InvalidRank, &format!("rank {rank} "));
            assert_fails(world.recv(rank, 0, &mut 0_u8), ErrorKind::InvalidRank, &format!("rank {rank} "));
            assert_fails(world.broadcast(rank, &mut 0_u8), ErrorKind::InvalidRank, &format!("rank {rank}"));
        }
        for tag in [MAX_TAG + 1, u32::MAX - 1, u32::MAX] {
            assert_fails(world.try_probe(0, tag), ErrorKind::InvalidTag, &format!("tag {tag} "));
        }
        world.recv(0, 0, &mut 0_u8)
    })
    .unwrap();
}

#[test]
fn the_null_peer_takes_all_and_gives_nothing() {
    run_local(1, |world| {
        let mut value = 5_u8;
        world.ssend(None, 0, &numbers(LONG))?;
        let status = world.recv(None, 0, &mut value)?;
        assert!(status.is_null() && status.bytes() == 0 && value == 5);
        assert_eq!(world.recv_vec::<u8>(None, Any)?, (vec![], status));
        assert_eq!(world.irecv(None, 0, vec![5_u8])?.wait()?, (vec![5], status));
        assert_eq!(world.try_probe(Any, Any)?, None);
        Ok(())
    })
    .unwrap();
}

#[test]
fn an_operation_that_times_out_moves_no_message() {
    on_each_transport(2, |world| {
        let (other, hurried) = (1 - world.rank(), world.with_timeout(BRIEF));
        assert_fails(hurried.recv(other, 0, &mut 0_u8), ErrorKind::TimedOut, "recv");
        assert_fails(hurried.recv_vec::<u8>(other, 0), ErrorKind::TimedOut, "recv_vec");
        assert_fails(hurried.probe(other, 0), ErrorKind::TimedOut, "probe");
        assert_fails(hurried.ssend(other, 1, &1_u8), ErrorKind::TimedOut, "ssend");
        assert_fails(hurried.send(other, 1, &numbers(LONG)), ErrorKind::TimedOut, "send");
        hurried.barrier()?;
        let mut value = 0_u8;
        world.with_timeout(Duration::MAX).send_recv(other, 0, &9_u8, other, Any, &mut value)?;
        assert_eq!(value, 9);
        Ok(())
    });
}

#[test]
fn threads_share_messages_of_unknown_length_and_a_blocked_one_holds_up_none() {
    const THREADS: usize = 16;
    const EACH: usize = 50;
    on_each_transport(2, |world| {
        let other = 1 - world.rank();
        thread::scope(|threads| {
            let blocked = threads.spawn(|| world.recv(other, 1, &mut 0_u8));
            let work = |thread: usize| {
                let lens = (0..EACH).map(|round| {
                    let sending = world.isend(other, 0, numbers(thread * EACH + round)).unwrap();
                    let (values, _) = world.recv_vec::<u64>(other, 0).unwrap();
                    sending.wait().unwrap();
                    assert_eq!(values, numbers(values.len()));
                    values.len()
                });
                lens.collect::<Vec<_>>()
            };
            let workers: Vec<_> = (0..THREADS).map(|thread| threads.spawn(move || work(thread))).collect();
            let mut lens: Vec<_> = workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect();
            world.send(other, 1, &1_u8)?;
            lens.sort_unstable();
            assert!(lens.into_iter().eq(0..THREADS * EACH));
            blocked.join().unwrap().map(drop)
        })
    });
}

#[test]
fn a_handle_that_outlives_its_world_gives_errors() {
    let handles = run_local(2, |world| world.dup()).unwrap();
    assert_fails(handles[0].send(1, 0, &1_u8), ErrorKind::Closed, "finalized");
    assert_fails(handles[0].recv(Any, Any, &mut 0_u8), ErrorKind::Closed, "finalized");
    assert_fails(handles[1].barrier(), ErrorKind::Closed, "finalized");
}

#[test]
fn numbers_of_one_type_are_not_received_as_another_but_bytes_and_structs_match_anything() {
    on_each_transport(2, |world| {
        for len in [2, 3, 2 * LONG] {
            if world.rank() == 0 {
                (0..6).try_for_each(|_| world.send(1, 0, &vec![1; len]))?;
                world.send(1, 0, &vec![0_u8; 8 * len])?;
                world.send(1, 0, &[0_i32; 0])?;
                world.send(1, 0, &7_usize)?;
                continue;
            }
            let (mut floats, text) =
                (vec![0.0_f64; len], "a message of i32 from rank 0 with tag 0 for a buffer of f64");
            assert_fails(world.recv(0, 0, &mut floats), ErrorKind::InvalidData, text);
            assert_fails(world.recv_vec::<f64>(0, 0), ErrorKind::InvalidData, text);
            assert_fails(world.irecv(0, 0, floats.clone())?.wait(), ErrorKind::InvalidData, text);
            assert_fails(world.recv_vec::<u32>(0, 0), ErrorKind::InvalidData, "for a buffer of u32");
            assert_eq!(world.recv_vec::<u8>(0, 0)?.0.len(), 4 * len);
            assert_eq!(world.recv_vec::<[u16; 2]>(0, 0)?.0.len(), len);
            (0..2).try_for_each(|_| world.recv(0, 0, &mut floats).map(drop))?;
            assert_eq!(world.recv_vec::<u64>(0, 0)?.0, [7]);
        }
        Ok(())
    });
}
