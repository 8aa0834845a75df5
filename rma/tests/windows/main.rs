//! Windows among the ranks of one process, in each of their ways.

mod losses;
mod model;
mod rules;

use rankwire_rma::{Access, Memory, Operation, Part, Spread, Window};
use rankwire_runtime::{Buffer, Call, Error, Instance, Options, local};

const CALL: &Call = &Call::named("test");

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Allocated,
    Created,
    Dynamic,
}

/// A kind of window, a transport and parameters.
type Way = (Kind, &'static str, &'static [(&'static str, &'static str)]);

const MAPPED: Way = (Kind::Allocated, "shm", &[]);
const NATIVE: Way = (Kind::Created, "shm", &[("rma.native_min", "0")]);
const TCP: Way = (Kind::Allocated, "tcp", &[("tcp.if_include", "lo")]);
const WAYS: [Way; 7] = [
    MAPPED,
    NATIVE,
    TCP,
    (Kind::Created, "shm", &[("shm.single_copy", "false"), ("shm.eager_limit", "0"), ("pml.budget", "0")]),
    (Kind::Dynamic, "shm", &[]),
    (Kind::Dynamic, "tcp", &[("tcp.if_include", "lo"), ("tcp.eager_limit", "2KiB")]),
    (Kind::Created, "udp", &[("udp.if_include", "lo")]),
];

/// A window of `u64`s, in which index 0 of each rank is at displacement `starts[rank]`.
struct Rig {
    window: Window,
    _memory: Vec<u64>,
    own: *mut u64,
    starts: Vec<isize>,
}

impl Rig {
    fn new(world: &Instance, kind: Kind, len: usize) -> Result<Self, Error> {
        let mut given = vec![0; len];
        let part = Part { base: given.as_mut_ptr().cast(), len: 8 * len, unit: 1 };
        let memory = match kind {
            Kind::Allocated => Memory::Allocated { len: part.len, unit: 1 },
            Kind::Created => Memory::Given(part),
            Kind::Dynamic => Memory::Dynamic,
        };
        // SAFETY: the memory is dropped after the window.
        let window = unsafe { Window::new(world.comm(), memory, CALL) }?;
        let mut starts = vec![0; world.comm().size() as usize * 8];
        if kind == Kind::Dynamic {
            // SAFETY: as above.
            unsafe { window.attach(part.base, part.len) }?;
            world.comm().collectives().allgather(Some(&part.base.addr().to_ne_bytes()), &mut starts, CALL)?;
        }
        let starts = starts.chunks(8).map(|start| isize::from_ne_bytes(start.try_into().unwrap())).collect();
        let own = if kind == Kind::Allocated { window.own().base } else { part.base }.cast();
        Ok(Self { window, _memory: given, own, starts })
    }

    fn access<'a>(
        &self,
        (rank, index): (i32, isize),
        spread: Spread<'a>,
        len: usize,
        operation: Operation,
    ) -> Access<'a> {
        Access { rank, displacement: self.starts[rank as usize] + 8 * index, spread, len, operation }
    }

    fn put(&self, place: (i32, isize), values: &[u64]) -> Result<(), Error> {
        let data = Buffer::contiguous(values.as_ptr().cast_mut().cast(), 8 * values.len());
        // SAFETY: the values are borrowed for the call.
        unsafe {
            self.window
                .access_and_wait(&self.access(place, Spread::Run(0), data.len, Operation::Put(data)), CALL)
        }
    }

    fn get(&self, place: (i32, isize)) -> Result<u64, Error> {
        let mut value = [0; 8];
        let access = self.access(place, Spread::Run(0), 8, Operation::Get(Buffer::of_mut(&mut value)));
        // SAFETY: the value outlives the call.
        unsafe { self.window.access_and_wait(&access, CALL) }.map(|()| u64::from_ne_bytes(value))
    }

    /// Loads one of our own elements.
    fn load(&self, index: usize) -> u64 {
        // SAFETY: the tests stay within their windows.
        unsafe { self.own.add(index).read_volatile() }
    }
}

fn barrier(world: &Instance) -> Result<(), Error> {
    world.comm().collectives().barrier(CALL)
}

/// Runs `program` with a window of `len` elements on each rank.
fn try_run(
    (kind, transport, settings): Way,
    (ranks, len): (usize, usize),
    program: impl Fn(&Instance, &Rig) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let mut options = Options { transports: Some(transport.into()), ..Options::default() };
    options.values.extend(
        settings.iter().chain(&[("hang.interval", "50ms")]).map(|&(name, value)| (name.into(), value.into())),
    );
    local::run(ranks, &options, |world| program(world, &Rig::new(world, kind, len)?)).map(drop)
}

/// As [`try_run`], and frees the window.
fn run(way: Way, sizes: (usize, usize), program: impl Fn(&Instance, &Rig) -> Result<(), Error> + Sync) {
    let freeing = |world: &Instance, rig: &Rig| program(world, rig).and_then(|()| rig.window.free(CALL));
    try_run(way, sizes, freeing).unwrap_or_else(|error| panic!("{way:?}: {error}"));
}
