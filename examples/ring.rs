//! Passes a message around all ranks, each of which adds its number to it.
//!
//! ```text
//! rankwire run -n 4 target/release/examples/ring
//! ```

use rankwire::{Result, Tag};

const TOKEN: Tag = 0;

fn main() -> Result<()> {
    let world = rankwire::init()?;
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);

    if rank == 0 {
        // A request, unlike a blocking send, cannot wait for its receive. So a ring of one works too.
        let sending = world.isend(right, TOKEN, vec![0_usize])?;
        let (visited, _) = world.recv_vec::<usize>(left, TOKEN)?;
        sending.wait()?;
        assert!(visited.iter().copied().eq(0..size), "the token took the path {visited:?}");
        println!("ring: ok, the token visited {size} ranks");
    } else {
        let (mut visited, _) = world.recv_vec::<usize>(left, TOKEN)?;
        visited.push(rank);
        world.send(right, TOKEN, &visited)?;
    }
    world.finalize()
}
