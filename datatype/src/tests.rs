use crate::datatype::MAX_DEPTH;
use crate::*;

const INT: Scalar = Scalar::integer(4, true);
const DOUBLE: Scalar = Scalar::Real(Float::Double);

fn of(scalar: Scalar) -> Datatype {
    Datatype::of(Element::Scalar(scalar))
}

/// A type beside its type map written out: the displacement and size of each scalar.
struct Modelled {
    built: Datatype,
    map: Vec<(isize, usize)>,
}

impl Modelled {
    fn items(&self, at: isize, count: usize) -> Vec<(isize, usize)> {
        let starts = (0..count as isize).map(|n| at + n * self.built.bounds().extent);
        starts.flat_map(|start| self.map.iter().map(move |(at, size)| (start + at, *size))).collect()
    }

    fn random(rng: &mut fastrand::Rng, depth: u32) -> Self {
        if depth == 0 {
            let size = 1 << rng.u8(..5);
            return Self { built: of(Scalar::integer(size, true)), map: vec![(0, size.into())] };
        }
        let old = Self::random(rng, depth - 1);
        let (count, block) = (rng.usize(..5), rng.usize(1..4));
        match rng.u8(..4) {
            0 => Self { built: old.built.contiguous(count).unwrap(), map: old.items(0, count) },
            1 => {
                let stride = old.built.bounds().extent * rng.isize(-4..5) + rng.isize(0..2);
                let map = (0..count as isize).flat_map(|n| old.items(n * stride, block)).collect();
                Self { built: old.built.vector(count, block, stride).unwrap(), map }
            }
            2 => {
                let bounds = Bounds { lower: rng.isize(-8..8), extent: rng.isize(-8..40) };
                Self { built: old.built.resized(bounds).unwrap(), map: old.map }
            }
            _ => {
                let olds = [old, Self::random(rng, depth - 1)];
                let blocks: Vec<_> = (0..count + rng.usize(..3))
                    .map(|_| (rng.isize(-8..8) * 4, rng.usize(..3), &olds[rng.usize(..2)]))
                    .collect();
                let built = Datatype::structure(blocks.iter().map(|(at, n, old)| (*at, *n, &old.built)));
                let map = blocks.iter().flat_map(|(at, n, old)| old.items(*at, *n)).collect();
                Self { built: built.unwrap(), map }
            }
        }
    }
}

#[test]
fn any_packed_range_of_any_type_follows_its_type_map() {
    for seed in 0..3000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let model = Modelled::random(&mut rng, 1 + seed as u32 % 4);
        let (datatype, map) = (&model.built, model.items(0, 3));
        let places: Vec<isize> = map.iter().flat_map(|&(at, size)| at..at + size as isize).collect();
        assert_eq!(places.len(), 3 * datatype.size(), "seed {seed}");
        let (Some(&low), Some(&high)) = (places.iter().min(), places.iter().max()) else { continue };
        let memory: Vec<u8> = (low..=high).map(|_| rng.u8(1..)).collect();

        let from = rng.usize(..places.len());
        let range = &places[from..rng.usize(from..=places.len())];
        let (mut packed, mut copy) = (vec![0; range.len()], vec![0; memory.len()]);
        // SAFETY: both vectors span all displacements of three items.
        unsafe {
            datatype.pack(memory.as_ptr().wrapping_offset(-low), from, &mut packed);
            datatype.unpack(copy.as_mut_ptr().wrapping_offset(-low), from, &packed);
        }
        let mut expected = vec![0; memory.len()];
        for (place, byte) in range.iter().map(|place| (place - low) as usize).zip(packed) {
            assert_eq!(byte, memory[place], "seed {seed}");
            expected[place] = byte;
        }
        assert_eq!(copy, expected, "seed {seed}");

        let (mut visited, mut scattered) = (Vec::new(), vec![0; memory.len()]);
        let Ok(()) = datatype.for_each_stretch(from..from + range.len(), &mut |stretch| {
            visited.extend(stretch.offsets().flat_map(|at| at..at + stretch.len as isize));
            let stretch = Stretch { offset: stretch.offset - low, ..stretch };
            let mut packed = vec![0; stretch.len * stretch.count];
            stretch.gather(&memory, &mut packed);
            stretch.scatter(&packed, &mut scattered);
            Ok::<_, std::convert::Infallible>(())
        });
        assert_eq!((&visited[..], scattered), (range, expected), "seed {seed}");
        let (item, texture) = (&places[..datatype.size()], datatype.texture());
        assert_eq!(texture.ascends, item.is_sorted_by(|a, b| a < b), "seed {seed}");
        assert!(texture.runs >= item.chunk_by(|a, b| a + 1 == *b).count(), "seed {seed}");

        if let Some(start) = datatype.contiguous_at(3) {
            assert!(places.iter().copied().eq(start..start + places.len() as isize), "seed {seed}");
        }
        let scalars = rng.usize(..map.len());
        let bytes = map[..scalars].iter().map(|(_, size)| size).sum();
        assert_eq!(datatype.bytes_of(scalars), Some(bytes), "seed {seed}");
        assert_eq!(datatype.scalars_in(bytes), Some(scalars), "seed {seed}");
        assert_eq!(datatype.scalars_in(bytes + 1).is_some(), map[scalars].1 == 1, "seed {seed}");
    }
}

#[test]
fn runs_of_every_length_are_copied_in_both_directions() {
    let byte = of(Scalar::integer(1, false));
    // A long column goes forwards and backwards in turn.
    let columns = [4, 8, 24].map(|len| (1025, len, 4096));
    for (count, len, stride) in (1..140).map(|len| (7, len, len + 3)).chain(columns) {
        let vector = byte.vector(count, len, stride as isize).unwrap();
        let memory: Vec<u8> =
            (0..count * stride).map(|n| (n % 251) as u8 * u8::from(n % stride < len)).collect();
        let expected: Vec<u8> = memory.chunks(stride).flat_map(|row| &row[..len]).copied().collect();
        let (mut packed, mut copy) =
            ([(); 2].map(|()| vec![0; expected.len()]), [(); 2].map(|()| vec![0; memory.len()]));
        // SAFETY: `memory` and each copy span the type.
        unsafe {
            packed.iter_mut().for_each(|packed| vector.pack(memory.as_ptr(), 0, packed));
            copy.iter_mut().for_each(|copy| vector.unpack(copy.as_mut_ptr(), 0, &expected));
        }
        assert!(
            packed.iter().all(|it| *it == expected) && copy.iter().all(|it| *it == memory),
            "{len} bytes"
        );
    }
}

#[test]
fn a_contiguous_type_is_recognised_however_it_was_described() {
    let int = of(INT);
    let fields = Datatype::structure([(8, 2, &int), (16, 1, &of(DOUBLE))]).unwrap();
    assert_eq!(fields.vector(5, 2, 32).unwrap().contiguous_at(7), Some(8));
    let rows = [Window { size: 9, start: 2, len: 3 }, Window { size: 4, start: 0, len: 4 }];
    let rows = int.subarray(&rows, Order::C).unwrap();
    assert_eq!((rows.contiguous_at(1), rows.contiguous_at(2)), (Some(32), None));
}

#[test]
fn bounds_are_padded_unless_a_resize_set_them() {
    let (double, byte) = (of(DOUBLE), of(Scalar::integer(1, false)));
    let padded = Datatype::structure([(0, 1, &double), (8, 1, &byte)]).unwrap();
    assert_eq!((padded.bounds().extent, padded.true_bounds().extent), (16, 9));
    let marked = of(INT).resized(Bounds { lower: -3, extent: 9 }).unwrap();
    let both = Datatype::structure([(0, 2, &marked), (100, 1, &double)]).unwrap();
    assert_eq!(both.bounds(), Bounds { lower: -3, extent: 18 });
}

#[test]
fn a_distributed_array_gives_each_element_to_one_rank() {
    use Distribution::{Block, Cyclic};
    let memory: Vec<u8> = (0..7 * 11).collect();
    let splits = [
        Split { size: 7, distribution: Block(None), processes: 2 },
        Split { size: 11, distribution: Cyclic(Some(2)), processes: 3 },
    ];
    for rank in 0..6 {
        let share = of(Scalar::integer(1, false)).distributed(&splits, rank, Order::C).unwrap();
        let mut packed = vec![0; share.size()];
        // SAFETY: `memory` is the whole array.
        unsafe { share.pack(memory.as_ptr(), 0, &mut packed) };
        let owned = memory.iter().copied().filter(|n| usize::from(n / 11 / 4 * 3 + n % 11 / 2 % 3) == rank);
        assert_eq!(packed, owned.collect::<Vec<_>>());
        assert_eq!(share.bounds(), Bounds { lower: 0, extent: 77 });
    }
}

#[test]
fn types_past_the_limits_are_refused() {
    let int = of(INT);
    assert_eq!(int.contiguous(1 << 62).unwrap_err(), TypeError::TooLarge);
    assert_eq!(int.vector(1 << 40, 1, 1 << 40).unwrap_err(), TypeError::TooLarge);
    let deep = (0..=MAX_DEPTH).try_fold(int, |old, _| old.duplicate());
    assert_eq!(deep.unwrap_err(), TypeError::TooDeep);
}

#[test]
fn external32_is_big_endian_and_narrows_long() {
    let long = of(Scalar::Integer { size: 8, signed: true, external: 4 });
    let pair = Datatype::structure([(0, 1, &long), (8, 1, &of(Scalar::Real(Float::Single)))]).unwrap();
    let packed = [&(-2i64).to_ne_bytes()[..], &1f32.to_ne_bytes()].concat();
    let (mut external, mut back) = (vec![0; pair.external_size()], vec![0; 12]);
    pair.to_external(&packed, &mut external);
    assert_eq!(external, [0xff, 0xff, 0xff, 0xfe, 0x3f, 0x80, 0, 0]);
    pair.from_external(&external, &mut back);
    assert_eq!(back, packed);
}

#[test]
fn a_type_selects_from_a_section_what_it_would_from_a_copy_of_it() {
    let mut selected = 0;
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (element, count) = (rng.usize(1..12), rng.usize(..4));
        let axes: Vec<_> = (0..rng.usize(..4)).map(|_| (rng.usize(1..7), rng.isize(-60..60))).collect();
        let section = Section::new(element, axes).unwrap();
        let datatype = Modelled::random(&mut rng, seed as u32 % 3).built;
        let memory: Vec<u8> = (0..2000).map(|_| rng.u8(..)).collect();
        let packed = |datatype: &Datatype, count: usize, base: *const u8| {
            let mut bytes = vec![0; datatype.size() * count];
            // SAFETY: a section reaches less than 1000 bytes either way, and `select` checks the items.
            unsafe { datatype.pack(base, 0, &mut bytes) };
            bytes
        };
        let middle = memory.as_ptr().wrapping_add(1000);
        let copy = packed(section.whole(), 1, middle);
        let Some(selection) = section.select(count, &datatype).unwrap() else {
            let Bounds { lower, extent } = datatype.contiguous(count).unwrap().true_bounds();
            assert!(lower < 0 || lower + extent > copy.len() as isize, "seed {seed}");
            continue;
        };
        assert_eq!(packed(&selection, 1, middle), packed(&datatype, count, copy.as_ptr()), "seed {seed}");
        if selection.size() > 0 {
            assert_eq!(selection.element(), datatype.element(), "seed {seed}");
            selected += 1;
        }
    }
    assert!(selected > 400, "only {selected} cases had data");
}

#[test]
fn external32_turns_each_part_of_a_complex_number_by_itself() {
    let complex = of(Scalar::Complex(Float::Single)).contiguous(2).unwrap();
    let parts = [1f32, -2.0, 3.5, 0.25];
    let packed = parts.map(f32::to_ne_bytes).concat();
    let (mut external, mut back) = (vec![0; 16], vec![0; 16]);
    complex.to_external(&packed, &mut external);
    assert_eq!(external, parts.map(f32::to_be_bytes).concat());
    complex.from_external(&external, &mut back);
    assert_eq!((back, complex.external_period()), (packed, (8, 8)));
}

#[test]
fn an_extent_holds_whole_items_that_are_misaligned() {
    let int = Datatype::of(Element::Scalar(Scalar::integer(4, true)));
    let padded = int.vector(2, 1, 5).unwrap();
    assert_eq!(padded.bounds().extent, 12);
    assert_eq!(padded.vector(2, 1, 13).unwrap().bounds().extent, 28);
}
