//! The warm path of short messages allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use rankwire_runtime::{Buffer, Call, Error, Instance, Options, Reduction, Request, local};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const CALL: &Call = &Call::named("test");
const WINDOW: usize = 32;

/// A window of messages each way, that wait for their receives if `early` is set, or else the reverse.
fn exchange(world: &Instance, early: bool) -> Result<(), Error> {
    let (comm, other) = (world.comm(), 1 - world.comm().rank());
    let (out, mut into) = ([1; 8], [[0; 8]; WINDOW]);
    let mut requests = [[Request::DONE; WINDOW]; 2];
    for sends in [early, !early] {
        for (request, into) in requests[usize::from(sends)].iter_mut().zip(&mut into) {
            // SAFETY: the arrays outlive the requests, which are waited for below.
            *request = unsafe {
                if sends {
                    comm.isend(other, 0, Buffer::of(&out))
                } else {
                    comm.irecv(other, 0, Buffer::of_mut(into))
                }
            }?;
        }
        comm.collectives().barrier(CALL)?;
    }
    let combine = |left: &[u8], right: &mut [u8]| right[0] += left[0];
    comm.collectives().allreduce(
        Some(&out),
        &mut [0; 8],
        &Reduction { element: 8, commutative: true, combine },
        CALL,
    )?;
    requests.as_flattened().iter().try_for_each(|&request| world.worker().wait(request, CALL).map(drop))
}

#[test]
fn short_messages_allocate_nothing_once_warm() {
    const ROUNDS: u64 = 200;
    for transports in ["shm", "tcp"] {
        let options = Options { transports: Some(transports.into()), ..Options::default() };
        let counts = local::run(2, &options, |world| {
            // Tables grow to their peak, which a later round can still raise. So the quietest stretch
            // counts: an allocation for each message or wait would be in all of them.
            let mut fewest = u64::MAX;
            for _ in 0..5 {
                let before = ALLOCATIONS.get();
                (0..ROUNDS).try_for_each(|round| exchange(world, round % 2 == 0))?;
                fewest = fewest.min(ALLOCATIONS.get() - before);
            }
            Ok::<_, Error>(fewest)
        });
        assert_eq!(counts.unwrap(), [0, 0], "on {transports}");
    }
}
