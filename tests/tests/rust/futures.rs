use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use rankwire::{Any, Result};

use crate::{BRIEF, LONG, numbers, on_each_transport};

struct Signal(Thread, AtomicBool);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.1.store(true, SeqCst);
        self.0.unpark();
    }
}

/// An executor that polls only when it is woken. It gives the output, and the number of polls.
pub fn block_on<F: Future>(future: F) -> (F::Output, usize) {
    let signal = Arc::new(Signal(thread::current(), AtomicBool::new(false)));
    let (waker, mut future, mut polls) = (Waker::from(Arc::clone(&signal)), pin!(future), 0);
    loop {
        polls += 1;
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (output, polls);
        }
        while !signal.1.swap(false, SeqCst) {
            thread::park();
        }
    }
}

fn on_tokio<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

#[test]
fn a_bare_executor_is_woken_once_for_a_late_message() {
    on_each_transport(2, |world| {
        for len in [1, LONG] {
            if world.rank() == 0 {
                thread::sleep(4 * BRIEF);
                block_on(world.issend(1, 0, numbers(len))?).0?;
            } else {
                let (received, polls) = block_on(world.irecv(0, 0, vec![0_u64; len])?);
                assert_eq!(received?.0, numbers(len));
                assert!(polls <= 2, "{polls} polls");
            }
        }
        Ok(())
    });
}

#[test]
fn a_future_that_is_dropped_at_any_stage_loses_no_message() {
    on_each_transport(2, |world| {
        for (polls, len) in (0..4).flat_map(|polls| [(polls, 1), (polls, LONG)]) {
            if world.rank() == 0 {
                world.send(1, 0, &numbers(len))?;
                continue;
            }
            let mut future = Box::pin(world.recv_vec_async::<u64>(0, 0));
            let finished = (0..polls).find_map(|_| {
                match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(received) => Some(received),
                    Poll::Pending => None,
                }
            });
            thread::sleep(BRIEF);
            drop(future);
            assert_eq!(finished.unwrap_or_else(|| world.recv_vec(0, 0))?.0, numbers(len));
        }
        Ok(())
    });
}

#[test]
fn receives_that_race_a_timer_on_tokio_keep_every_message_in_order() {
    const TICK: Duration = Duration::from_millis(1);
    on_each_transport(2, |world| {
        let lens = (0..40).map(|round| if round % 4 == 0 { LONG + round } else { round });
        if world.rank() == 0 {
            world.barrier()?;
            for len in lens {
                thread::sleep(TICK * (len % 3) as u32);
                world.send(1, 0, &numbers(len))?;
            }
            return Ok(());
        }
        on_tokio(async {
            let receive = || world.irecv(Any, Any, vec![0_u64; 2 * LONG]).unwrap();
            assert!(tokio::time::timeout(TICK, receive()).await.is_err());
            world.barrier()?;
            for len in lens {
                let (buffer, status) = loop {
                    if let Ok(received) = tokio::time::timeout(TICK, receive()).await {
                        break received?;
                    }
                };
                assert_eq!(buffer[..status.count::<u64>()], numbers(len));
            }
            Ok(())
        })
    });
}

#[test]
fn tokio_tasks_converse_side_by_side() {
    on_each_transport(2, |world| {
        let converse = |tag: u32| {
            let (world, other) = (world.communicator(), 1 - world.rank());
            tokio::spawn(async move {
                for round in 0..20_u32 {
                    let sending = world.isend_value(other, tag, &(tag, round))?;
                    assert_eq!(world.recv_value_async::<(u32, u32)>(other, tag).await?.0, (tag, round));
                    sending.await?;
                }
                Result::<()>::Ok(())
            })
        };
        on_tokio(async {
            for task in (0..50).map(converse).collect::<Vec<_>>() {
                task.await.unwrap()?;
            }
            Ok(())
        })
    });
}
