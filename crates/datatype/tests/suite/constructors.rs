//! Worked examples, bad arguments, envelopes and contents.

use rampion_base::{ErrorClass, Result};
use rampion_datatype::{Codes, Combiner, Datatype, Distribution, Order, Predefined as P, TypeClass};

use crate::{named, runs};

#[test]
fn named_types_have_their_c_layouts() {
    fn shareable<T: Send + Sync>(_: &T) {}
    for &each in P::ALL {
        shareable(named(each));
        assert_eq!(P::from_name(each.name()), Some(each));
        assert_eq!((named(each).as_predefined(), named(each).size()), (Some(each), each.size()));
    }
    for (pair, size, true_extent, extent) in
        [(P::ShortInt, 6, 8, 8), (P::DoubleInt, 12, 12, 16), (P::LongDoubleInt, 20, 20, 32), (P::TwoReal, 8, 8, 8)]
    {
        assert_eq!((named(pair).size(), named(pair).true_extent(), named(pair).extent()), (size, true_extent, extent));
    }
    assert_eq!(named(P::CDoubleComplex).alignment(), 8);
}

#[test]
fn the_standards_examples_hold() {
    let padded = Datatype::structure(&[1, 1], &[0, 8], &[named(P::Double), named(P::Char)]).unwrap();
    assert_eq!(padded.extent(), 16);
    assert_eq!(runs(&Datatype::vector(3, 1, -2, &padded).unwrap(), 1), [(0, 9), (-32, 9), (-64, 9)]);
    assert_eq!(runs(&Datatype::indexed(&[3, 1], &[4, 0], &padded).unwrap(), 1), [(64, 9), (80, 9), (96, 9), (0, 9)]);

    let marked = Datatype::structure(&[1; 3], &[-3, 0, 6], &[named(P::Lb), named(P::Int), named(P::Ub)]).unwrap();
    let twice = Datatype::contiguous(2, &marked).unwrap();
    assert_eq!((twice.lb(), twice.ub(), runs(&twice, 1)), (-3, 15, vec![(0, 4), (9, 4)]));
    assert_eq!((twice.basic(), padded.basic()), (Some(P::Int), None));
}

#[test]
fn bad_arguments_are_named() {
    let int = named(P::Int);
    let darray = |size, rank, distribution, darg, processes| {
        Datatype::darray(size, rank, &[10], &[distribution], &[darg], &[processes], Order::C, int)
    };
    let cases: [(Result<Datatype>, &str); 20] = [
        (Datatype::contiguous(-1, int), "count is -1"),
        (Datatype::vector(1, -2, 1, int), "blocklength is -2"),
        (Datatype::indexed(&[1, -3], &[0, 0], int), "array_of_blocklengths[1] is -3"),
        (Datatype::structure(&[1], &[], &[int]), "array_of_displacements has 0"),
        (Datatype::subarray(&[], &[], &[], Order::C, int), "ndims is 0"),
        (Datatype::subarray(&[4], &[5], &[0], Order::C, int), "array_of_subsizes[0] is 5"),
        (Datatype::subarray(&[4], &[2], &[3], Order::C, int), "array_of_starts[0] is 3"),
        (darray(2, 2, Distribution::Block, None, 2), "rank is 2"),
        (darray(2, 0, Distribution::Block, None, 3), "array_of_psizes is [3]"),
        (darray(2, 0, Distribution::Block, Some(4), 2), "array_of_dargs[0] is 4, but must be at least 5"),
        (darray(2, 0, Distribution::Cyclic, Some(0), 2), "array_of_dargs[0] is 0"),
        (Datatype::f90_real(Some(34), None), "p is 34"),
        (Datatype::f90_complex(None, None), "both MPI_UNDEFINED"),
        (Datatype::f90_integer(39), "r is 39"),
        (Datatype::contiguous(i64::MAX, int), "would exceed"),
        (Datatype::vector(1 << 40, 1 << 40, 0, int), "would exceed"),
        (Datatype::vector(2, 1, i64::MIN, int), "would exceed"),
        (Datatype::hindexed_block(1, &[isize::MIN, 0], int), "would exceed"),
        (Datatype::resized(int, isize::MAX, 1), "would exceed"),
        (Datatype::subarray(&[1 << 31; 2], &[1; 2], &[0; 2], Order::C, int), "would exceed"),
    ];
    for (result, expected) in cases {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    for datatype in [int, named(P::ShortInt)] {
        for count in [1 << 61, usize::MAX] {
            // SAFETY: no buffer is made.
            let refused = unsafe { rampion_datatype::Buffer::new(std::ptr::null_mut(), count, datatype) };
            assert_eq!(refused.unwrap_err().class(), ErrorClass::Count);
        }
    }
}

#[test]
fn extreme_arguments_give_a_sound_type_or_an_error() {
    let values = [0, 1, 1, 2, 3, -1, -5, 1 << 31, 1 << 61, -(1 << 62), i64::MAX, i64::MAX - 8, i64::MIN, i64::MIN + 8];
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..20_000 {
        let mut old = Datatype::named(rng.choice([P::Byte, P::ShortInt, P::Ub]).unwrap());
        for _ in 0..5 {
            let [a, b, c] = [(); 3].map(|()| rng.choice(values).unwrap());
            let new = match rng.usize(..6) {
                0 => Datatype::vector(a, b, c, &old),
                1 => Datatype::hindexed(&[1, a], &[b as isize, c as isize], &old),
                2 => Datatype::hindexed_block(1, &[a as isize], &old),
                3 => Datatype::resized(&old, a as isize, b as isize),
                4 => Datatype::subarray(&[a, 2], &[b, 1], &[c, 1], Order::C, &old),
                _ => Datatype::darray(a, b, &[c], &[Distribution::Cyclic], &[Some(c)], &[a], Order::C, &old),
            };
            old = new.unwrap_or(old);
        }
        let mut bytes = Vec::new();
        old.encode(&mut bytes);
        let decoded = Datatype::decode(&mut &bytes[..]).unwrap_or_else(|_| panic!("{old:?}"));
        assert_eq!((decoded.size(), decoded.span(1)), (old.size(), old.span(1)));
    }
}

#[test]
fn contents_follow_the_standards_tables() {
    let codes = Codes {
        order_c: 100,
        order_fortran: 101,
        distribute_block: 102,
        distribute_cyclic: 103,
        distribute_none: 104,
        distribute_default_darg: 105,
        undefined: 106,
    };
    let old = &Datatype::dup(named(P::Int)).unwrap();
    let check = |make: &dyn Fn() -> Result<Datatype>, combiner, small: (&[i32], &[isize]), large: (&[i32], &[i64])| {
        for (datatype, integers, addresses, counts) in
            [(make().unwrap(), small.0, small.1, &[][..]), (make().unwrap().with_large_counts(), large.0, &[], large.1)]
        {
            let (envelope, contents) = (datatype.envelope(), datatype.contents(&codes).unwrap());
            assert_eq!(
                (&contents.integers[..], &contents.addresses[..], &contents.large_counts[..]),
                (integers, addresses, counts)
            );
            assert_eq!(
                (envelope.combiner, envelope.integers, envelope.addresses, envelope.large_counts),
                (combiner, integers.len(), addresses.len(), counts.len())
            );
            assert_eq!(contents.datatypes, vec![old.clone(); envelope.datatypes]);
        }
    };
    check(&|| Datatype::contiguous(3, old), Combiner::Contiguous, (&[3], &[]), (&[], &[3]));
    check(&|| Datatype::vector(3, 2, 5, old), Combiner::Vector, (&[3, 2, 5], &[]), (&[], &[3, 2, 5]));
    check(&|| Datatype::hvector(3, 2, 5, old), Combiner::Hvector, (&[3, 2], &[5]), (&[], &[3, 2, 5]));
    check(
        &|| Datatype::indexed(&[3, 4], &[5, 6], old),
        Combiner::Indexed,
        (&[2, 3, 4, 5, 6], &[]),
        (&[], &[2, 3, 4, 5, 6]),
    );
    check(&|| Datatype::hindexed(&[3], &[5], old), Combiner::Hindexed, (&[1, 3], &[5]), (&[], &[1, 3, 5]));
    check(
        &|| Datatype::indexed_block(3, &[5, 6], old),
        Combiner::IndexedBlock,
        (&[2, 3, 5, 6], &[]),
        (&[], &[2, 3, 5, 6]),
    );
    check(&|| Datatype::hindexed_block(3, &[5], old), Combiner::HindexedBlock, (&[1, 3], &[5]), (&[], &[1, 3, 5]));
    check(&|| Datatype::structure(&[3], &[5], &[old]), Combiner::Struct, (&[1, 3], &[5]), (&[], &[1, 3, 5]));
    check(&|| Datatype::resized(old, 4, 8), Combiner::Resized, (&[], &[4, 8]), (&[], &[4, 8]));
    let subarray = || Datatype::subarray(&[9], &[4], &[2], Order::Fortran, old);
    check(&subarray, Combiner::Subarray, (&[1, 9, 4, 2, 101], &[]), (&[1, 101], &[9, 4, 2]));
    let darray = || Datatype::darray(4, 3, &[9], &[Distribution::Cyclic], &[None], &[4], Order::C, old);
    check(&darray, Combiner::Darray, (&[4, 3, 1, 9, 103, 105, 4, 100], &[]), (&[4, 3, 1, 103, 105, 4, 100], &[9]));
    check(&|| Datatype::f90_real(Some(7), None), Combiner::F90Real, (&[7, 106], &[]), (&[7, 106], &[]));
    assert_eq!((old.envelope().datatypes, named(P::Int).combiner()), (1, Combiner::Named));
    assert_eq!(named(P::Int).contents(&codes).unwrap_err().class(), ErrorClass::Type);
    assert_ne!(old, named(P::Int));
}

#[test]
fn types_are_found_by_their_properties() {
    assert_eq!([2, 3, 9, 10, 38].map(|r| Datatype::f90_integer(r).unwrap().size()), [1, 2, 4, 8, 16]);
    assert_eq!([6, 7, 15, 33].map(|p| Datatype::f90_real(Some(p), None).unwrap().size()), [4, 8, 8, 16]);
    assert_eq!(Datatype::f90_complex(None, Some(38)).unwrap().basic(), Some(P::Complex16));
    assert_eq!(Datatype::match_size(TypeClass::Real, 8), Ok(P::Real8));
    assert!(Datatype::match_size(TypeClass::Integer, 3).is_err());

    let pair = |value, index| Datatype::value_index(named(value), named(index));
    assert_eq!(pair(P::Double, P::Int).as_ref(), Some(named(P::DoubleInt)));
    assert_eq!(pair(P::Double, P::Float), None);
    let unnamed = pair(P::Float, P::Int64).unwrap();
    assert_eq!((unnamed.combiner(), runs(&unnamed, 2)), (Combiner::ValueIndex, vec![(0, 4), (8, 12), (24, 8)]));
}
