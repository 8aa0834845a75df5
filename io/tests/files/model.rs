//! Seeded views and accesses, against one process that moves a byte at a time.
//!
//! Every rank draws the whole program from the seed, and runs the model for all ranks.

use std::sync::Arc;

use fastrand::Rng;
use rankwire_datatype::{Bounds, Datatype};
use rankwire_io::{Access, Direction, External32, File, Position, Result, View, Whence};
use rankwire_runtime::{Buffer, Comm};

use crate::{call, hints, on, open, word};

/// A datatype beside the displacements of its elements.
struct Tile {
    datatype: Datatype,
    places: Vec<usize>,
}

impl Tile {
    fn extent(&self) -> usize {
        self.datatype.bounds().extent as usize
    }

    /// The displacement of an element in an endless row of these.
    fn place(&self, index: usize) -> usize {
        index / self.places.len() * self.extent() + self.places[index % self.places.len()]
    }

    fn places_of(&self, at: usize, count: usize) -> impl Iterator<Item = usize> {
        (0..count * self.places.len()).map(move |index| at + self.place(index))
    }

    /// No two of its elements overlap, even in a row. Now and then they are out of order.
    fn random(rng: &mut Rng, unit: usize, depth: u32) -> Self {
        if depth == 0 {
            return Self { datatype: word(unit), places: vec![0] };
        }
        let old = Self::random(rng, unit, depth - 1);
        let (mut blocks, mut end) = (Vec::new(), 0);
        let (is_regular, len, gap) = (rng.bool(), rng.usize(1..6), rng.usize(..4) * rng.usize(..9));
        for _ in 0..rng.usize(1..6) {
            let (len, gap) =
                if is_regular { (len, gap) } else { (rng.usize(1..4), rng.usize(..3) * rng.usize(..9)) };
            blocks.push((end + if is_regular { 0 } else { gap }, len));
            end += gap + len * old.extent();
        }
        if !is_regular && rng.u8(..24) == 0 {
            blocks.reverse();
        }
        let datatype = match is_regular {
            true => old.datatype.vector(blocks.len(), len, (gap + len * old.extent()) as isize),
            false => Datatype::structure(blocks.iter().map(|&(at, len)| (at as isize, len, &old.datatype))),
        };
        let datatype = datatype.unwrap().resized(Bounds { lower: 0, extent: end as isize }).unwrap();
        Self { datatype, places: blocks.iter().flat_map(|&(at, len)| old.places_of(at, len)).collect() }
    }
}

/// A rank's view, and its own pointer in elements.
struct Seat {
    displacement: usize,
    tile: Tile,
    pointer: usize,
}

struct Model {
    rng: Rng,
    bytes: Vec<u8>,
    unit: usize,
    is_external: bool,
    seats: Vec<Seat>,
    shared_pointer: usize,
}

/// One rank's part in an access.
struct Part {
    position: Position,
    /// The offset of each element, and its place in memory.
    elements: Vec<(usize, usize)>,
    layout: Arc<Datatype>,
    memory: Vec<u8>,
}

impl Model {
    fn set_view(&mut self, file: &File) -> Result {
        let (rng, ranks) = (&mut self.rng, file.comm().size() as usize);
        (self.unit, self.is_external, self.shared_pointer) = (1 << rng.u8(..4), rng.u8(..4) == 0, 0);
        let (unit, base, dense) =
            (self.unit, rng.usize(..3) * rng.usize(..3000), rng.bool().then(|| rng.usize(1..40)));
        let seat = |rank| {
            let Some(len) = dense else {
                let depth = rng.u32(..3);
                return Seat {
                    displacement: base + rng.usize(..300),
                    tile: Tile::random(rng, unit, depth),
                    pointer: 0,
                };
            };
            let bounds = Bounds { lower: 0, extent: (ranks * len * unit) as isize };
            let datatype = word(unit).contiguous(len).unwrap().resized(bounds).unwrap();
            let tile = Tile { datatype, places: (0..len).map(|index| index * unit).collect() };
            Seat { displacement: base + rank * len * unit, tile, pointer: 0 }
        };
        self.seats = (0..ranks).map(seat).collect();
        let given = hints(&[
            ("cb_buffer_size", ["61", "256", "1000", "65536"][rng.usize(..4)]),
            ("striping_unit", ["1", "16", "100", "4096"][rng.usize(..4)]),
            ("cb_nodes", &rng.usize(1..=ranks).to_string()),
            ("collective_buffering", ["true", "true", "automatic", "false"][rng.usize(..4)]),
        ]);
        let Seat { displacement, tile, .. } = &self.seats[file.comm().rank() as usize];
        let view = View::new(*displacement as u64, &word(unit), Arc::new(tile.datatype.clone()))?;
        file.set_view(Ok((view, b"any", &given)), &call())?;
        file.set_atomic(rng.u8(..8) == 0, &call())
    }

    fn draw_part(&mut self, rank: usize, kind: u8) -> Part {
        let (rng, seat) = (&mut self.rng, &mut self.seats[rank]);
        let depth = rng.u32(..3);
        let memory = Tile::random(rng, self.unit, depth);
        let items = if rng.u8(..8) == 0 { 0 } else { rng.usize(1..=400usize.div_ceil(memory.places.len())) };
        let (mut offset, len) = (rng.usize(..300), items * memory.places.len());
        let (position, pointer) = match kind {
            0 => (Position::At(offset as u64), &mut offset),
            1 => (Position::Individual, &mut seat.pointer),
            _ => (Position::Shared, &mut self.shared_pointer),
        };
        let offsets = (*pointer..*pointer + len).map(|index| seat.displacement + seat.tile.place(index));
        let elements = offsets.zip(memory.places_of(0, items)).collect();
        *pointer += len;
        Part {
            position,
            elements,
            memory: vec![0xee; items * memory.extent()],
            layout: Arc::new(memory.datatype),
        }
    }

    /// The offset and the place in memory of each byte of a part.
    fn bytes_of(&self, part: &Part) -> Vec<(usize, usize)> {
        let (unit, is_turned) = (self.unit, self.is_external && cfg!(target_endian = "little"));
        let turn = move |byte| if is_turned { unit - 1 - byte } else { byte };
        let bytes = |&(offset, place): &(usize, usize)| {
            (0..unit).map(move |byte| (offset + byte, place + turn(byte)))
        };
        part.elements.iter().flat_map(bytes).collect()
    }

    /// Gives the bytes that a read counts, and the memory after it.
    fn read(&self, part: &Part) -> (usize, Vec<u8>) {
        let (bytes, mut memory) = (self.bytes_of(part), part.memory.clone());
        let found = bytes.iter().take_while(|(offset, _)| *offset < self.bytes.len()).count();
        let found = if self.is_external { found - found % self.unit } else { found };
        bytes[..found].iter().for_each(|&(offset, place)| memory[place] = self.bytes[offset]);
        (found, memory)
    }

    /// What is written depends only on the offset and the `salt`, so ranks that overlap agree.
    fn write(&mut self, part: &mut Part, salt: usize) -> (usize, Vec<u8>) {
        let bytes = self.bytes_of(part);
        for &(offset, place) in &bytes {
            self.bytes.resize(self.bytes.len().max(offset + 1), 0);
            self.bytes[offset] = ((offset * 31 + salt) % 251) as u8 + 1;
            part.memory[place] = self.bytes[offset];
        }
        (bytes.len(), part.memory.clone())
    }

    fn access(&mut self, file: &File, comm: &Comm) -> Result {
        let direction = if self.rng.bool() { Direction::Read } else { Direction::Write };
        let (kind, is_collective, blocks, salt) =
            (self.rng.u8(..3), self.rng.u8(..3) > 0, self.rng.bool(), self.rng.usize(..251));
        let mut ours = None;
        for rank in 0..self.seats.len() {
            let mut part = self.draw_part(rank, kind);
            let expected =
                if direction == Direction::Read { self.read(&part) } else { self.write(&mut part, salt) };
            ours = if rank == comm.rank() as usize { Some((part, expected)) } else { ours };
        }
        let (Part { position, elements, layout, mut memory }, expected) = ours.unwrap();
        let buffer = Buffer {
            layout: layout.contiguous_at(2).filter(|at| *at == 0).is_none().then(|| layout.clone() as _),
            ..Buffer::contiguous(memory.as_mut_ptr(), elements.len() * self.unit)
        };
        let access =
            Access { buffer, conversion: self.is_external.then(|| Arc::new(External32::new(layout)) as _) };
        let is_shared = matches!(position, Position::Shared);
        // The model has the ranks at the shared pointer in their order.
        let turns =
            if is_shared && !is_collective { (comm.rank(), comm.size() - comm.rank()) } else { (0, 1) };
        let barriers = |count| (0..count).try_for_each(|_| comm.collectives().barrier(&call()));
        let wait = |pending: rankwire_io::Pending| {
            comm.worker().wait(pending.request, &call())?;
            pending.outcome().unwrap()
        };
        barriers(turns.0)?;
        // SAFETY: the memory holds the items, and outlives the access.
        let moved = unsafe {
            match is_collective {
                true if blocks || is_shared => file.access_all(direction, position, Ok(access), &call()),
                true => wait(file.start_all(direction, position, Ok(access), &call())?),
                false if blocks => file.access(direction, position, access, &call()),
                false => wait(file.start(direction, position, access, &call())?),
            }
        }?;
        barriers(turns.1)?;
        assert_eq!((moved, memory), expected, "{direction:?} at {position:?}, collective: {is_collective}");
        Ok(())
    }

    fn check_pointers(&mut self, file: &File) -> Result {
        let seat = &self.seats[file.comm().rank() as usize];
        assert_eq!(file.position()?, seat.pointer as u64);
        assert_eq!(file.shared_position(&call())?, self.shared_pointer as u64);
        let offset = |index| seat.displacement + seat.tile.place(index);
        assert_eq!(file.view().byte_offset(seat.pointer as u64)?, offset(seat.pointer) as u64);
        if seat.tile.places.is_sorted() {
            file.seek(0, Whence::End)?;
            assert_eq!(
                file.position()?,
                (0..).find(|index| offset(*index) >= self.bytes.len()).unwrap() as u64
            );
            file.seek(seat.pointer as i64, Whence::Start)?;
        }
        Ok(())
    }
}

fn run(transport: &str, ranks: usize, seeds: std::ops::Range<u64>) {
    on(transport, ranks, |comm, folder| {
        for seed in seeds.clone() {
            let path = folder.join(format!("seed-{seed}"));
            if comm.rank() == 0 {
                println!("seed {seed} on {ranks} ranks");
            }
            let (file, rng) = (open(comm, &path, &[])?, Rng::with_seed(seed));
            let mut model = Model {
                rng,
                bytes: Vec::new(),
                unit: 1,
                is_external: false,
                seats: Vec::new(),
                shared_pointer: 0,
            };
            for _ in 0..3 {
                model.set_view(&file)?;
                (0..5).try_for_each(|_| model.access(&file, comm))?;
                model.check_pointers(&file)?;
                assert!(std::fs::read(&path).unwrap() == model.bytes, "the file differs");
                model.bytes.resize(model.rng.usize(..model.bytes.len() + 500), 0);
                file.set_size(Ok(model.bytes.len() as u64), &call())?;
            }
            file.close(&call())?;
        }
        Ok(())
    });
}

#[test]
fn random_views_and_accesses_give_the_bytes_of_a_sequential_model() {
    let seeds = std::env::var("IO_MODEL_SEEDS").map_or(20, |seeds| seeds.parse().unwrap());
    for (index, (transport, ranks)) in
        [("shm", 1), ("shm", 2), ("shm", 3), ("tcp", 3), ("shm", 6)].into_iter().enumerate()
    {
        run(transport, ranks, index as u64 * seeds..(index as u64 + 1) * seeds);
    }
}
