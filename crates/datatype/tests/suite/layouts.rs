//! Bounds, packing, runs and the wire form, against naive type maps.

use std::collections::HashSet;

use fastrand::Rng;
use rampion_datatype::{Buffer, Datatype, MAX_DEPTH, Predefined as P};

use crate::model::{self, Map};
use crate::{named, random_bytes, runs};

/// Random memory that covers some offsets, with a margin to catch stray writes.
#[derive(Clone)]
struct Memory {
    bytes: Vec<u8>,
    lowest: isize,
}

impl Memory {
    fn new(rng: &mut Rng, offsets: &[isize]) -> Self {
        let lowest = offsets.iter().min().unwrap_or(&0) - 64;
        Self { bytes: random_bytes(rng, (offsets.iter().max().unwrap_or(&0) + 64 - lowest) as usize), lowest }
    }

    fn at(&mut self, offset: isize) -> &mut u8 {
        &mut self.bytes[(offset - self.lowest) as usize]
    }

    fn buffer(&mut self, count: usize, datatype: &Datatype) -> Buffer {
        // SAFETY: the tests make memory that covers the elements, and keep it while they use the buffer.
        unsafe { Buffer::new(self.bytes.as_mut_ptr().wrapping_offset(-self.lowest), count, datatype) }.unwrap()
    }
}

/// Ranges that partition `len` bytes, in a random order.
fn cuts(rng: &mut Rng, len: usize) -> Vec<(usize, usize)> {
    let mut ends: Vec<_> = (0..rng.usize(..5)).map(|_| rng.usize(..=len)).chain([0, len]).collect();
    ends.sort();
    let mut ranges: Vec<_> = ends.windows(2).map(|ends| (ends[0], ends[1] - ends[0])).collect();
    rng.shuffle(&mut ranges);
    ranges
}

fn merge(offsets: &[isize]) -> Vec<(isize, usize)> {
    offsets.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len())).collect()
}

fn byte_offsets(entries: &[(isize, usize)]) -> Vec<isize> {
    entries.iter().flat_map(|&(offset, size)| offset..offset + size as isize).collect()
}

/// Holds every way of moving data against `offsets`, the place of each packed byte.
fn check_movement(rng: &mut Rng, datatype: &Datatype, count: usize, offsets: &[isize]) {
    let mut source = Memory::new(rng, offsets);
    let packed: Vec<u8> = offsets.iter().map(|&offset| *source.at(offset)).collect();
    let from = source.buffer(count, datatype);
    assert_eq!(from.len(), offsets.len());
    for (offset, len) in cuts(rng, from.len()) {
        let mut out = vec![0xa5; len + 128];
        // SAFETY: the range lies within the buffer, and `out` has room.
        unsafe { from.pack(offset, out[64..].as_mut_ptr(), len) };
        assert!(out == [&[0xa5; 64], &packed[offset..offset + len], &[0xa5; 64]].concat(), "pack {offset}+{len}");
        let base = source.bytes.as_ptr() as isize - source.lowest;
        let found: Vec<_> = from.runs(offset, len).map(|(address, len)| (address as isize - base, len)).collect();
        assert_eq!(found, merge(&offsets[offset..offset + len]));
    }

    // Entries that overlap get the same value whichever is written last, because the data came from the same layout.
    let blank = Memory::new(rng, offsets);
    let mut target = blank.clone();
    let mut expected = blank.clone();
    let to = target.buffer(count, datatype);
    for (offset, len) in cuts(rng, to.len()) {
        // SAFETY: the range lies within both the buffer and `packed`.
        unsafe { to.unpack(offset, packed[offset..].as_ptr(), len) };
        (offset..offset + len).for_each(|index| *expected.at(offsets[index]) = packed[index]);
        assert!(target.bytes == expected.bytes, "unpack {offset}+{len}");
    }
    let mut copy = blank;
    // SAFETY: both buffers' memory is alive.
    assert_eq!(unsafe { copy.buffer(count, datatype).copy_from(&from) }, packed.len());
    assert!(copy.bytes == expected.bytes, "copy_from");
}

/// Says which seed failed.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with seed {}", self.0);
        }
    }
}

fn for_random_types(seeds: u64, check: impl Fn(&mut Rng, Datatype, Map)) {
    for seed in (0..seeds).map(Seed) {
        let mut rng = Rng::with_seed(seed.0);
        let (datatype, map) = model::random(&mut rng, seed.0 as usize % 5);
        check(&mut rng, datatype, map);
    }
}

fn bounds(datatype: &Datatype) -> (usize, isize, isize, isize, isize) {
    (datatype.size(), datatype.lb(), datatype.extent(), datatype.true_lb(), datatype.true_extent())
}

#[test]
fn bounds_and_elements_match_the_type_map() {
    for_random_types(3000, |rng, datatype, map| {
        let offsets = byte_offsets(&map.entries);
        let low = offsets.iter().min().map_or(0, |&low| low);
        let high = offsets.iter().max().map_or(0, |high| high + 1);
        assert_eq!(bounds(&datatype), (offsets.len(), map.lb(), map.extent(), low, high - low));

        let mut bytes = 0;
        for (elements, &(_, size)) in map.entries.iter().chain(&map.entries).enumerate() {
            assert_eq!(datatype.elements(bytes), Some(elements));
            assert_eq!(datatype.bytes_of_elements(elements), Some(bytes));
            assert!(size == 1 || datatype.elements(bytes + rng.usize(1..size)).is_none());
            bytes += size;
        }
    });
}

#[test]
fn data_moves_as_the_type_map_says() {
    for_random_types(2500, |rng, datatype, map| {
        let count = if datatype.size() < 200 && map.extent().abs() < 1000 { rng.usize(..70) } else { rng.usize(..4) };
        let offsets = byte_offsets(&Map::place(map.block(0, count as i64)).entries);
        check_movement(rng, &datatype, count, &offsets);
    });
}

#[test]
fn vectors_of_every_block_length_move() {
    let mut rng = Rng::with_seed(1);
    for len in (1..=135).chain([256, 5000]) {
        for stride in [len + 1, 2 * len, -len - 3, 0] {
            let rows = if len <= 32 { 70 } else { 9 };
            let vector = Datatype::hvector(rows, len as i64, stride, named(P::Byte)).unwrap();
            let entries: Vec<_> = (0..rows as isize).map(|row| (row * stride, len as usize)).collect();
            check_movement(&mut rng, &vector, 1, &byte_offsets(&entries));
        }
    }
}

#[test]
fn records_of_every_shape_move() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let (unit, longest) = (1 << rng.usize(..5), rng.choice([1, 2, 3, 10]).unwrap());
        let mut end = 0;
        let mut field = |_| {
            let (at, len) = (end + unit * rng.isize(1..3), unit * rng.isize(1..=longest));
            end = at + len;
            (at, len as usize)
        };
        let fields: Vec<_> = (0..[2, 2, 3, 4, 7][unit.ilog2() as usize]).map(&mut field).collect();
        let (offsets, lengths): (Vec<_>, Vec<_>) = fields.iter().map(|&(at, len)| (at, len as i64)).unzip();
        let record =
            Datatype::resized(&Datatype::hindexed(&lengths, &offsets, named(P::Byte)).unwrap(), 0, end).unwrap();
        let count = 5000 / record.size();
        let entries: Vec<_> =
            (0..count as isize).flat_map(|row| fields.iter().map(move |&(at, len)| (row * end + at, len))).collect();
        check_movement(&mut rng, &record, count, &byte_offsets(&entries));
    }
}

#[test]
fn long_lists_of_blocks_move_whether_they_are_regular_or_touch() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..200 {
        let (len, jumps, step) = (rng.isize(1..40), rng.choice([0, 1, 8, 16]).unwrap(), rng.isize(-2..3));
        let mut at = 0;
        let mut next = |_| {
            at += len * if rng.usize(..16) < jumps { rng.isize(-3..6) } else { step };
            at
        };
        let offsets: Vec<_> = (0..150).map(&mut next).collect();
        let datatype = Datatype::hindexed_block(len as i64, &offsets, named(P::Byte)).unwrap();
        let (lowest, highest) = (offsets.iter().min().unwrap(), offsets.iter().max().unwrap());
        assert_eq!((datatype.lb(), datatype.ub()), (*lowest, highest + len));
        let element = |shift: isize| offsets.iter().map(move |at| (at + shift, len as usize));
        let entries: Vec<_> = element(0).chain(element(datatype.extent())).collect();
        check_movement(&mut rng, &datatype, 2, &byte_offsets(&entries));
    }
}

#[test]
fn unlike_layouts_copy_the_shorter_length() {
    let source: Vec<u32> = (0..30_000).collect();
    let mut target = vec![u32::MAX; 30_000];
    let pairs = Datatype::vector(10_000, 2, 3, named(P::Int)).unwrap();
    let backwards = Datatype::resized(named(P::Int), 0, -8).unwrap();
    // SAFETY: both layouts lie within their vectors.
    let copied = unsafe {
        let to = Buffer::new(target.as_mut_ptr().add(29_999).cast(), 14_000, &backwards).unwrap();
        to.copy_from(&Buffer::new(source.as_ptr().cast_mut().cast(), 1, &pairs).unwrap())
    };
    assert_eq!(copied, 56_000);
    let expected = (0..30_000).map(|i| if i % 2 == 0 && i < 28_000 { i / 4 * 3 + i / 2 % 2 } else { u32::MAX });
    assert!(target.into_iter().rev().eq(expected));
}

#[test]
fn absolute_addresses_work_from_bottom() {
    let (near, far) = (7u32, Box::new(9u32));
    let addresses = [(&raw const near).expose_provenance() as isize, (&raw const *far).expose_provenance() as isize];
    let both = Datatype::hindexed_block(1, &addresses, named(P::Unsigned)).unwrap();
    let mut out = [0u32; 2];
    // SAFETY: the type names two live integers, and `out` holds two.
    unsafe { Buffer::new(std::ptr::null_mut(), 1, &both).unwrap().pack(0, out.as_mut_ptr().cast(), 8) };
    assert_eq!(out, [7, 9]);
}

#[test]
fn only_single_runs_are_contiguous() {
    let start = |datatype: &Datatype, count| {
        // SAFETY: the buffer is never read or written.
        unsafe { Buffer::new(std::ptr::null_mut(), count, datatype) }.unwrap().contiguous().map(|start| start.addr())
    };
    let shifted = Datatype::indexed(&[1, 2], &[2, 3], named(P::Int)).unwrap();
    assert_eq!(start(&shifted, 5), Some(8));
    assert_eq!(start(&Datatype::vector(4, 2, 2, named(P::Int)).unwrap(), 5), Some(0));
    assert_eq!([0, 1, 2].map(|count| start(named(P::DoubleInt), count)), [Some(0), Some(0), None]);
    assert_eq!(start(named(P::ShortInt), 1), None);
    assert_eq!(size_of::<Buffer>(), 3 * size_of::<usize>());
}

fn encoded(datatype: &Datatype) -> Vec<u8> {
    let mut bytes = Vec::new();
    datatype.encode(&mut bytes);
    bytes
}

#[test]
fn a_layout_is_as_small_as_its_description() {
    let vector = Datatype::vector(1_000_000_000, 1, 2, named(P::Double)).unwrap();
    assert!(encoded(&vector).len() < 32);
    // SAFETY: the buffer only lists its runs.
    let buffer = unsafe { Buffer::new(std::ptr::null_mut(), 1000, &vector) }.unwrap();
    let last: Vec<_> = buffer.runs(buffer.len() - 3, 3).map(|(address, len)| (address.addr(), len)).collect();
    assert_eq!(last, [(1000 * (16_000_000_000 - 8) - 3, 3)]);

    let regular: Vec<_> = (0..1000).map(|index| 3 * index).collect();
    assert!(encoded(&Datatype::indexed_block(2, &regular, named(P::Int)).unwrap()).len() < 32);

    let mut doubled = Datatype::named(P::ShortInt);
    for _ in 0..40 {
        doubled = Datatype::structure(&[1, 1], &[0, doubled.extent() + 4], &[&doubled, &doubled]).unwrap();
    }
    assert_eq!(doubled.elements(doubled.size() - 4), Some((2 << 40) - 1));
    assert_eq!(bounds(&Datatype::decode(&mut &encoded(&doubled)[..]).unwrap()), bounds(&doubled));
}

#[test]
fn the_deepest_type_works_and_a_deeper_one_is_refused() {
    let (mut datatype, mut offsets) = (Datatype::named(P::Byte), vec![0]);
    for level in 1..=MAX_DEPTH as isize {
        // More scattered fields than are ever merged into the enclosing type.
        let fields: Vec<_> = (0..17).map(|field| 400 * level + field * (field + 3)).collect();
        let types: Vec<_> = [&datatype].into_iter().chain([named(P::Byte); 17]).collect();
        datatype = Datatype::structure(&[1; 18], &[&[0], &fields[..]].concat(), &types).unwrap();
        offsets.extend(fields);
    }
    check_movement(&mut Rng::with_seed(3), &datatype, 1, &offsets);
    assert_eq!(datatype.elements(1), Some(1));
    assert_eq!(runs(&Datatype::decode(&mut &encoded(&datatype)[..]).unwrap(), 1), merge(&offsets));
    for deeper in [Datatype::dup(&datatype), Datatype::indexed(&[], &[], &datatype)] {
        assert!(deeper.unwrap_err().to_string().contains("the limit is 1024"));
    }
}

#[test]
fn a_layout_survives_the_wire() {
    for_random_types(1500, |_, datatype, _| {
        let bytes = [encoded(&datatype), vec![42]].concat();
        let mut rest = &bytes[..];
        let decoded = Datatype::decode(&mut rest).unwrap();
        assert_eq!((rest, bounds(&decoded)), (&[42][..], bounds(&datatype)));
        assert_eq!(decoded.basic(), datatype.basic().or(Some(P::Byte)));
        assert_eq!(runs(&decoded, 2), runs(&datatype, 2));
    });
}

#[test]
fn a_damaged_layout_is_refused_or_stays_within_its_span() {
    let outcomes = std::cell::RefCell::new(HashSet::new());
    for_random_types(600, |rng, datatype, _| {
        let original = encoded(&datatype);
        assert!(Datatype::decode(&mut &original[..rng.usize(..original.len())]).is_err());
        for _ in 0..30 {
            let mut bytes = original.clone();
            for _ in 0..rng.usize(1..3) {
                let at = rng.usize(..bytes.len());
                match rng.usize(..3) {
                    0 => bytes[at] = rng.u8(..),
                    1 => bytes[at] = rng.u8(..4),
                    _ => drop(bytes.splice(at..at, vec![rng.u8(0x80..); rng.usize(1..10)])),
                }
            }
            let decoded = Datatype::decode(&mut &bytes[..]);
            outcomes.borrow_mut().insert(decoded.is_ok());
            let Ok(decoded) = decoded else { continue };
            let Ok(span) = decoded.span(2) else { continue };
            // SAFETY: the buffer only lists its runs.
            let buffer = unsafe { Buffer::new(std::ptr::null_mut(), 2, &decoded) }.unwrap();
            let len = buffer.len().min(64);
            for (address, len) in buffer.runs(rng.usize(..=buffer.len() - len), len) {
                assert!(span.start <= address as isize && address as isize + len as isize <= span.end);
            }
        }
    });
    assert_eq!(outcomes.borrow().len(), 2);
}
