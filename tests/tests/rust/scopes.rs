use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rankwire::{Any, Error, ErrorKind, Result, wait_all, wait_any};

use crate::{BRIEF, LONG, assert_fails, numbers, on_each_transport};

#[test]
fn a_scope_waits_for_requests_that_were_dropped_or_leaked() {
    on_each_transport(2, |world| {
        let (other, data) = (1 - world.rank(), numbers(LONG));
        let (mut long, mut short) = (vec![0_u64; LONG], vec![0_u64; 200]);
        world.scope(|s| {
            #[allow(clippy::forget_non_drop, reason = "soundness must not come to rely on a drop")]
            std::mem::forget(s.irecv(other, 0, &mut long)?);
            s.isend(other, 0, &data)?;
            for (slot, value) in short.iter_mut().zip(&data) {
                s.irecv(other, 1, slot)?;
                s.isend(other, 1, value)?;
            }
            Ok(())
        })?;
        assert_eq!((long, short), (data, numbers(200)));
        Ok(())
    });
}

#[test]
fn a_wait_gives_the_buffer_back_for_the_next_request() {
    on_each_transport(2, |world| {
        if world.rank() == 0 {
            return (0..1003_u64).try_for_each(|value| world.send(1, 0, &value));
        }
        let mut buffers = [0_u64; 3];
        world.scope(|s| {
            let mut window: VecDeque<_> =
                buffers.iter_mut().map(|buffer| s.irecv(0, 0, buffer)).collect::<Result<_>>()?;
            for expected in 0..1000 {
                let (buffer, _) = window.pop_front().unwrap().wait()?;
                assert_eq!(*buffer, expected);
                window.push_back(s.irecv(0, 0, buffer)?);
            }
            assert_eq!(wait_any(window.make_contiguous())?, 0);
            assert!(wait_all(window)?.into_iter().map(|(buffer, _)| *buffer).eq(1000..1003));
            Ok(())
        })
    });
}

#[test]
fn an_error_a_panic_or_a_deadline_cancels_what_has_not_matched() {
    on_each_transport(2, |world| {
        let (other, data, mut untouched) = (1 - world.rank(), numbers(LONG), [0_u64; 2]);
        let mut attempt = |ending: fn() -> Result<()>| {
            world.with_timeout(BRIEF).scope(|s| {
                s.irecv(other, 0, &mut untouched)?;
                s.isend(other, 1, &data)?;
                ending()
            })
        };
        assert_fails(attempt(|| Err(Error::other("gave up"))), ErrorKind::Other, "gave up");
        assert_fails(attempt(|| Ok(())), ErrorKind::TimedOut, "scope");
        assert!(catch_unwind(AssertUnwindSafe(|| attempt(|| panic!("on purpose")))).is_err());
        world.barrier()?;
        let mut value = 0_u64;
        world.send_recv(other, 0, &7_u64, other, Any, &mut value)?;
        assert_eq!((value, untouched), (7, [0, 0]));
        Ok(())
    });
}

#[test]
fn a_request_that_nobody_waited_for_fails_its_scope() {
    on_each_transport(2, |world| {
        if world.rank() == 0 {
            world.send(1, 0, &[0_u8; 9])?;
            return world.send(1, 0, &[0_u8; 17]);
        }
        let (mut buffer, mut never) = ([0_u64; 2], 0_u8);
        let mut attempt = || {
            world.scope(|s| {
                s.irecv(0, 0, &mut buffer)?;
                s.irecv(0, 1, &mut never).map(drop)
            })
        };
        assert_fails(attempt(), ErrorKind::InvalidData, "9 bytes");
        assert_fails(attempt(), ErrorKind::Truncated, "17 bytes");
        assert_eq!(world.scope(|s| Ok(s.irecv(0, 1, &mut never)?.cancel()?.1))?, None);
        Ok(())
    });
}
