//! Files, on ranks inside this process.

mod failures;
mod model;
mod sharing;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_datatype::{Bounds, Datatype, Element, Scalar};
use rankwire_io::{Direction, File, Mode, Position, Result, View};
use rankwire_runtime::{Buffer, Call, Comm, Options, local};

/// A call that turns a hang into an error.
fn call() -> Call {
    Call::named("test").until(Some(Instant::now() + Duration::from_secs(120)))
}

/// Runs `program` on so many ranks, with a folder that they share.
fn on<R: Send>(transport: &str, size: usize, program: impl Fn(&Comm, &Path) -> Result<R> + Sync) -> Vec<R> {
    let (folder, options) =
        (tempfile::tempdir().unwrap(), Options { transports: Some(transport.into()), ..Options::default() });
    local::run(size, &options, |world| program(world.comm(), folder.path()))
        .unwrap_or_else(|error| panic!("on {size} ranks and {transport}: {error}"))
}

fn hints(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn open(comm: &Comm, path: &Path, given: &[(&str, &str)]) -> Result<File> {
    let mode = Mode { read: true, write: true, create: true, ..Mode::default() };
    File::open(comm, Ok((path, mode, &hints(&[given, &[("sync_on_close", "false")]].concat()))), &call())
}

fn word(size: usize) -> Datatype {
    Datatype::of(Element::Scalar(Scalar::integer(size as u8, false)))
}

/// Lets this rank see `len` bytes in every `period`, from `displacement` on.
fn view_records(file: &File, displacement: usize, len: usize, period: usize) -> Result {
    let record =
        word(1).contiguous(len).unwrap().resized(Bounds { lower: 0, extent: period as isize }).unwrap();
    let view = View::new(displacement as u64, &word(1), Arc::new(record))?;
    file.set_view(Ok((view, b"native", &[])), &call())
}

fn alone(file: &File, direction: Direction, position: Position, bytes: &mut [u8]) -> Result<usize> {
    // SAFETY: the bytes are borrowed for the call.
    unsafe { file.access(direction, position, Buffer::of_mut(bytes).into(), &call()) }
}

fn all(file: &File, direction: Direction, position: Position, bytes: &mut [u8]) -> Result<usize> {
    // SAFETY: as above.
    unsafe { file.access_all(direction, position, Ok(Buffer::of_mut(bytes).into()), &call()) }
}
