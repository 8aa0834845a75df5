//! Who drives the engine: waiting threads, the progress thread, or both in turn.

use std::future::{Future, poll_fn};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use rankwire_pml::{ActiveMessage, Breach, Failure, Handler, Port};
use rankwire_ptl::{PeerId, Token};
use rankwire_runtime::{Buffer, Call, Error, ErrorKind, Instance, Options, local};

/// Far longer than any step takes, so that a lost wake-up fails a test instead of hanging it.
const PATIENCE: Duration = Duration::from_secs(60);

fn call() -> Call {
    Call::named("test").until(Some(Instant::now() + PATIENCE))
}

fn on_each_transport(values: &[(&str, &str)], program: impl Fn(&Instance) -> Result<(), Error> + Sync) {
    for transports in ["shm", "tcp", "udp"] {
        let values = values.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let options = Options { transports: Some(transports.into()), values, ..Options::default() };
        local::run(2, &options, &program).unwrap_or_else(|error| panic!("on {transports}: {error}"));
    }
}

fn send(world: &Instance, tag: i32, bytes: &[u8]) -> Result<(), Error> {
    // SAFETY: the slice outlives the call.
    unsafe { world.comm().send(1 - world.comm().rank(), tag, Buffer::of(bytes), &call()) }
}

fn recv(world: &Instance, tag: i32, bytes: &mut [u8]) -> Result<(), Error> {
    // SAFETY: the slice outlives the call.
    unsafe { world.comm().recv(1 - world.comm().rank(), tag, Buffer::of_mut(bytes), &call()) }.map(drop)
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Signal(mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let (sender, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Signal(sender)));
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => woken.recv_timeout(PATIENCE).expect("a future was never woken"),
        }
    }
}

/// Round trips with pauses around each of the engine's thresholds, by blocking calls and by futures.
fn converse(world: &Instance, tag: i32, trips: u32) -> Result<(), Error> {
    let (comm, worker) = (world.comm(), world.worker());
    let mut rng = fastrand::Rng::with_seed(tag as u64 * 2 + comm.rank() as u64);
    for trip in 0..trips {
        let (out, mut back) = (trip.to_le_bytes(), [0; 4]);
        if rng.u8(..4) == 0 {
            thread::sleep(Duration::from_micros(rng.u64(..3000) >> rng.u32(..6)));
        }
        if comm.rank() == 0 {
            send(world, tag, &out)?;
        }
        if rng.u8(..4) == 0 {
            // SAFETY: the array outlives the request, which is awaited here.
            let request = unsafe { comm.irecv(1 - comm.rank(), tag, Buffer::of_mut(&mut back)) }?;
            block_on(poll_fn(|context| worker.poll(request, context)))?;
        } else {
            recv(world, tag, &mut back)?;
        }
        assert_eq!(back, out);
        if comm.rank() == 1 {
            send(world, tag, &out)?;
        }
    }
    Ok(())
}

#[test]
fn no_wake_up_is_lost_between_threads_futures_and_the_progress_thread() {
    for values in [&[][..], &[("wait.mode", "sleep")], &[("wait.watcher", "false")]] {
        on_each_transport(values, |world| {
            converse(world, 0, 100)?;
            thread::scope(|scope| {
                let threads: Vec<_> =
                    (1..4).map(|tag| scope.spawn(move || converse(world, tag, 100))).collect();
                converse(world, 0, 30).and(threads.into_iter().try_for_each(|thread| thread.join().unwrap()))
            })?;
            converse(world, 0, 100)
        });
    }
}

/// The busy thread never waits, so only the progress thread can find the sleeper's message.
#[test]
fn a_sleeping_thread_hears_beside_one_that_keeps_calling_and_after_that_stops() {
    on_each_transport(&[], |world| {
        if world.comm().rank() == 1 {
            return converse(world, 1, 100).and_then(|()| converse(world, 2, 100));
        }
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| converse(world, 1, 100));
            while !sleeper.is_finished() {
                world.worker().flush();
            }
            sleeper.join().unwrap()?;
            let sleeper = scope.spawn(|| converse(world, 2, 100));
            (0..100_000).for_each(|_| world.worker().flush());
            sleeper.join().unwrap()
        })
    });
}

#[test]
fn threads_that_stream_at_once_lose_and_reorder_nothing() {
    const WINDOW: u32 = 50;
    let stream = |world: &Instance, tag: i32| {
        let comm = world.comm();
        (0..200).try_for_each(|round| {
            let numbers: Vec<_> =
                (0..WINDOW).map(|n| (round * WINDOW + n + tag as u32).to_le_bytes()).collect();
            let mut data = if comm.rank() == 0 { numbers.clone() } else { vec![[0; 4]; numbers.len()] };
            // SAFETY: the vector outlives the requests, which are waited for below.
            let start = |bytes: &mut [u8; 4]| unsafe {
                if comm.rank() == 0 {
                    comm.isend(1, tag, Buffer::of(bytes))
                } else {
                    comm.irecv(0, tag, Buffer::of_mut(bytes))
                }
            };
            let requests: Vec<_> = data.iter_mut().map(start).collect();
            requests
                .into_iter()
                .try_for_each(|request| world.worker().wait_among(request?, &call()).map(drop))?;
            assert_eq!(data, numbers);
            if comm.rank() == 0 { recv(world, tag, &mut []) } else { send(world, tag, &[]) }
        })
    };
    on_each_transport(&[], |world| {
        thread::scope(|scope| {
            let threads: Vec<_> = (1..8).map(|tag| scope.spawn(move || stream(world, tag))).collect();
            stream(world, 0).and(threads.into_iter().try_for_each(|thread| thread.join().unwrap()))
        })
    });
}

#[test]
fn a_burst_and_a_long_message_arrive_while_their_sender_makes_no_call() {
    let arrived = AtomicBool::new(false);
    on_each_transport(&[], |world| {
        let (comm, long) = (world.comm(), vec![7; 8 << 20]);
        let lengths = [long.len(), 8, 8, 8, 8, 8, 8];
        comm.collectives().barrier(&call())?;
        if comm.rank() == 1 {
            let mut into = vec![0; long.len()];
            lengths.iter().try_for_each(|&len| recv(world, 0, &mut into[..len]))?;
            assert!(into == long);
            arrived.store(true, Ordering::Release);
            return Ok(());
        }
        // SAFETY: the vector outlives the requests, which are waited for below.
        let sends = lengths.map(|len| unsafe { comm.isend(1, 0, Buffer::of(&long[..len])) });
        let began = Instant::now();
        while !arrived.swap(false, Ordering::Acquire) {
            assert!(began.elapsed() < PATIENCE, "nothing moved without a call");
            thread::sleep(Duration::from_millis(1));
        }
        sends.into_iter().try_for_each(|request| world.worker().wait(request?, &call()).map(drop))
    });
}

/// Rank 0 starts a send, and makes no call until rank 1 has the message.
fn send_and_leave(world: &Instance, bytes: &mut [u8], arrived: &AtomicBool) -> Result<(), Error> {
    if world.comm().rank() == 1 {
        return recv(world, 9, bytes).inspect(|()| arrived.store(true, Ordering::Release));
    }
    // SAFETY: the slice outlives the request, which is waited for below.
    let request = unsafe { world.comm().isend(1, 9, Buffer::of(bytes)) }?;
    let began = Instant::now();
    while !arrived.swap(false, Ordering::Acquire) {
        assert!(began.elapsed() < PATIENCE / 2, "nothing moved without a call");
        thread::sleep(Duration::from_micros(200));
    }
    world.worker().wait(request, &call()).map(drop)
}

/// Calls put the watchdog off, and it may be running, in its grace or out when they begin.
#[test]
fn the_progress_thread_steps_in_whatever_the_program_did_before_it_left() {
    let arrived = AtomicBool::new(false);
    on_each_transport(&[("shm.single_copy", "false")], |world| {
        let (mut rng, mut long) = (fastrand::Rng::with_seed(1), vec![0; 2 << 20]);
        (0..60).try_for_each(|_| {
            thread::sleep(Duration::from_micros(rng.u64(..12_000) >> rng.u32(..4)));
            (0..rng.u32(..1000) >> rng.u32(..10))
                .try_for_each(|_| world.comm().collectives().barrier(&call()))?;
            (0..rng.u32(..100)).for_each(|_| world.worker().flush());
            send_and_leave(world, &mut long, &arrived)
        })
    });
}

#[test]
fn an_active_message_is_answered_by_a_rank_that_has_nothing_outstanding_and_makes_no_call() {
    /// Answers a question, and counts an answer.
    #[derive(Default)]
    struct Responder(Arc<AtomicUsize>);
    // SAFETY: it places nothing.
    unsafe impl Handler for Responder {
        fn receive(
            &mut self,
            peer: PeerId,
            header: &[u8],
            _: &[u8],
            port: &mut Port<'_>,
        ) -> Result<(), Breach> {
            match header {
                [0] => port.send(ActiveMessage { peer, header: &[1], hold: false }, &[]),
                _ => _ = self.0.fetch_add(1, Ordering::Release),
            }
            Ok(())
        }

        fn place(&mut self, _: PeerId, _: &[u8], _: usize, _: bool) -> Option<(Buffer, Token)> {
            None
        }

        fn ended(&mut self, _: Token, _: Result<(), Failure>, _: &mut Port<'_>) {}

        fn gone(&mut self, _: PeerId, _: &Failure, _: &mut Port<'_>) {}

        fn is_listening(&self) -> bool {
            true
        }
    }
    const NUMBER: u8 = 9;
    let answers = Arc::new(AtomicUsize::new(0));
    on_each_transport(&[], |world| {
        world.worker().with(|pml| pml.with_handler(NUMBER, |it: &mut Responder, _| it.0 = answers.clone()));
        let before = answers.load(Ordering::Acquire);
        world.comm().collectives().barrier(&call())?;
        for question in 1..=5 {
            if world.comm().rank() == 0 {
                let message = ActiveMessage { peer: PeerId(1), header: &[0], hold: false };
                world
                    .worker()
                    .with(|pml| pml.with_handler(NUMBER, |_: &mut Responder, port| port.send(message, &[])));
            }
            let began = Instant::now();
            while answers.load(Ordering::Acquire) < before + question {
                assert!(began.elapsed() < PATIENCE, "nothing moved without a call");
                thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    });
}

#[test]
fn a_message_longer_than_the_caches_arrives_whole_at_any_alignment() {
    on_each_transport(&[("shm.single_copy", "false")], |world| {
        let sent: Vec<_> = (0..(16 << 20) + 77).map(|at: usize| (at % 251) as u8).collect();
        let mut into = vec![255; sent.len() + 4];
        if world.comm().rank() == 0 {
            return send(world, 0, &sent);
        }
        recv(world, 0, &mut into[3..])?;
        assert!(into[3..][..sent.len()] == sent && into[..3] == [255; 3] && into.last() == Some(&255));
        Ok(())
    });
}

#[test]
fn a_receive_that_passes_its_deadline_takes_no_message() {
    on_each_transport(&[], |world| {
        let (comm, mut byte) = (world.comm(), [0]);
        let soon = Call::named("test").until(Some(Instant::now() + Duration::from_millis(20)));
        // SAFETY: the array outlives the call.
        let late = unsafe { comm.recv(1 - comm.rank(), 0, Buffer::of_mut(&mut byte), &soon) };
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        comm.collectives().barrier(&call())?;
        send(world, 0, &[5])?;
        recv(world, 0, &mut byte)?;
        assert_eq!(byte, [5]);
        Ok(())
    });
}
