//! Every operation on every type, against arithmetic done one element at a time in wider numbers.

use std::rc::Rc;

use fastrand::Rng;
use rampion_base::ErrorClass;
use rampion_datatype::{Datatype, Operator as Op, Predefined as P, Reducer};

use crate::{external, named, random_bytes};

/// What a type holds, worked out from its name.
#[derive(Clone, Copy)]
enum Kind {
    Integer { signed: bool },
    Logical,
    Real,
    Complex(P),
    Pair(P, P),
    Other,
}

fn kind(each: P) -> Kind {
    let has = |words: &[&str]| words.iter().any(|word| each.name().contains(word));
    match each {
        P::Packed | P::Lb | P::Ub => Kind::Other,
        P::FloatInt => Kind::Pair(P::Float, P::Int),
        P::DoubleInt => Kind::Pair(P::Double, P::Int),
        P::LongDoubleInt => Kind::Pair(P::LongDouble, P::Int),
        P::LongInt => Kind::Pair(P::Long, P::Int),
        P::ShortInt => Kind::Pair(P::Short, P::Int),
        P::TwoInt | P::TwoInteger => Kind::Pair(P::Int, P::Int),
        P::TwoReal => Kind::Pair(P::Float, P::Float),
        P::TwoDoublePrecision => Kind::Pair(P::Double, P::Double),
        P::Char => Kind::Integer { signed: std::ffi::c_char::MIN != 0 },
        _ if has(&["LONG_DOUBLE_COMPLEX"]) => Kind::Complex(P::LongDouble),
        _ if has(&["COMPLEX"]) => {
            Kind::Complex([P::Real2, P::Real4, P::Real8, P::Real16][each.size().ilog2() as usize - 2])
        }
        _ if has(&["FLOAT", "DOUBLE", "REAL"]) => Kind::Real,
        _ if has(&["BOOL", "LOGICAL"]) => Kind::Logical,
        _ => Kind::Integer { signed: !has(&["UNSIGNED", "UINT", "BYTE", "CHARACTER"]) },
    }
}

fn integer(each: P, value: i128) -> Vec<u8> {
    value.to_le_bytes()[..each.size()].into()
}

/// A number that the type holds exactly.
fn number(each: P, value: f64) -> Vec<u8> {
    let quad = || {
        let (sign, magnitude) = (u128::from(value.is_sign_negative()) << 127, u128::from(value.abs().to_bits()));
        sign | if value == 0.0 { 0 } else { (magnitude << 60) + ((16383 - 1023) << 112) }
    };
    match (kind(each), each.size()) {
        (Kind::Integer { .. }, _) => integer(each, value as i128),
        (_, 2) => half::f16::from_f64(value).to_le_bytes().into(),
        (_, 4) => (value as f32).to_le_bytes().into(),
        (_, 8) => value.to_le_bytes().into(),
        _ => external::import(named(each), &quad().to_be_bytes()),
    }
}

/// Random operands and their result, or `None` if the operation is not allowed on the type.
fn sample(rng: &mut Rng, op: Op, each: P) -> Option<[Vec<u8>; 3]> {
    let [a, b, c, d] = [(); 4].map(|()| f64::from(rng.i32(-9..10)));
    let pair = |(first, x), (second, y)| [number(first, x), number(second, y)].concat();
    Some(match (kind(each), op) {
        (_, Op::Replace | Op::NoOp) => {
            let (left, right) = (random_bytes(rng, each.size()), random_bytes(rng, each.size()));
            [left.clone(), right.clone(), if op == Op::Replace { left } else { right }]
        }
        (Kind::Integer { .. }, _) | (Kind::Logical, Op::Land | Op::Lor | Op::Lxor) => {
            let unused = 128 - 8 * each.size();
            let signed = !matches!(kind(each), Kind::Integer { signed: false });
            let [a, b] = [(); 2].map(|()| match rng.usize(..4) {
                0 => 0,
                _ if signed => rng.i128(..) >> unused,
                _ => (rng.u128(..) >> unused) as i128,
            });
            let result = match op {
                Op::Max => a.max(b),
                Op::Min => a.min(b),
                Op::Sum => a.wrapping_add(b),
                Op::Prod => a.wrapping_mul(b),
                Op::Band => a & b,
                Op::Bor => a | b,
                Op::Bxor => a ^ b,
                Op::Land => (a != 0 && b != 0).into(),
                Op::Lor => (a != 0 || b != 0).into(),
                Op::Lxor => ((a != 0) != (b != 0)).into(),
                _ => return None,
            };
            [a, b, result].map(|value| integer(each, value))
        }
        (Kind::Real, Op::Max) => [a, b, a.max(b)].map(|value| number(each, value)),
        (Kind::Real, Op::Min) => [a, b, a.min(b)].map(|value| number(each, value)),
        (Kind::Real, Op::Sum) => [a, b, a + b].map(|value| number(each, value)),
        (Kind::Real, Op::Prod) => [a, b, a * b].map(|value| number(each, value)),
        (Kind::Complex(part), Op::Sum | Op::Prod) => {
            let result = if op == Op::Sum { (a + c, b + d) } else { (a * c - b * d, a * d + b * c) };
            [(a, b), (c, d), result].map(|(re, im)| pair((part, re), (part, im)))
        }
        (Kind::Pair(value, index), Op::Minloc | Op::Maxloc) => {
            let best = if op == Op::Minloc { a.min(c) } else { a.max(c) };
            let place = if a == c {
                b.min(d)
            } else if a == best {
                b
            } else {
                d
            };
            [(a, b), (c, d), (best, place)].map(|(x, at)| pair((value, x), (index, at)))
        }
        _ => return None,
    })
}

/// Reduces at a random alignment, into each operand and into a third buffer.
fn check(rng: &mut Rng, reducer: &Reducer, [left, right, expected]: [&[u8]; 3], what: &str) {
    for destination in 0..3 {
        let margins = [(); 3].map(|()| rng.usize(..2) * rng.usize(..64));
        let framed = |index: usize, bytes: &[u8]| [&vec![0xa5; margins[index]], bytes, &[0xa5; 64]].concat();
        let mut wanted = [framed(0, left), framed(1, right), framed(2, &vec![0; left.len()])];
        let mut buffers = wanted.clone();
        wanted[destination] = framed(destination, expected);
        let starts = [0, 1, 2].map(|index| buffers[index].as_mut_ptr().wrapping_add(margins[index]));
        // SAFETY: the three buffers are distinct, and each holds the same whole number of elements.
        unsafe { reducer.combine(starts[0], starts[1], starts[destination], left.len()) };
        assert!(buffers == wanted, "{what}, {} bytes, into buffer {destination}", left.len());
    }
}

#[test]
fn every_operation_matches_the_oracle_on_every_type() {
    let mut rng = Rng::with_seed(5);
    for &each in P::ALL.iter().filter(|each| each.size() > 0) {
        for &op in Op::ALL {
            let what = format!("{} on {}", op.name(), each.name());
            let samples: Option<Vec<_>> =
                (0..(400 / each.size()).max(60)).map(|_| sample(&mut rng, op, each)).collect();
            let reducer = Reducer::predefined(op, named(each));
            let Some(samples) = samples else {
                let error = reducer.err().expect(&what);
                assert_eq!(error.class(), ErrorClass::Op);
                assert!(error.to_string().contains(op.name()) && error.to_string().contains(each.name()));
                continue;
            };
            let reducer = reducer.expect(&what);
            assert_eq!((reducer.unit(), reducer.operator()), (each.size(), Some(op)));
            let columns =
                [0, 1, 2].map(|column| samples.iter().flat_map(|sample| sample[column].clone()).collect::<Vec<_>>());
            let edges = [16, 32, 64, 128, 256, 384].map(|width| (width / each.size()).max(1));
            for count in edges.iter().flat_map(|edge| [edge - 1, *edge, edge + 1]).chain([0, 1, samples.len()]) {
                check(&mut rng, &reducer, columns.each_ref().map(|column| &column[..count * each.size()]), &what);
            }
        }
    }
}

#[test]
fn rounding_does_not_depend_on_the_count() {
    let mut rng = Rng::with_seed(6);
    for (op, each) in [(Op::Sum, P::Float), (Op::Prod, P::Float), (Op::Prod, P::Complex), (Op::Max, P::Float)] {
        let special = if op == Op::Max { [f32::NAN, 0.0, -0.0] } else { [1e-40, 0.0, -0.0] };
        let mut value = |_| special.get(rng.usize(..8)).copied().unwrap_or(rng.f32() - 0.5).to_ne_bytes();
        let [left, right] = [(); 2].map(|()| (0..250).flat_map(&mut value).collect::<Vec<_>>());
        let (reducer, mut singly) = (Reducer::predefined(op, named(each)).unwrap(), vec![0; left.len()]);
        for at in (0..left.len()).step_by(each.size()) {
            // SAFETY: each vector holds an element at this offset.
            unsafe {
                reducer.combine(left[at..].as_ptr(), right[at..].as_ptr(), singly[at..].as_mut_ptr(), each.size())
            };
        }
        check(&mut rng, &reducer, [&left, &right, &singly], op.name());
    }
}

#[test]
fn derived_types_reduce_if_they_hold_one_type() {
    let vector = Datatype::vector(3, 2, 5, named(P::Double)).unwrap();
    assert_eq!(Reducer::predefined(Op::Sum, &vector).unwrap().unit(), 8);
    let mixed = Datatype::structure(&[1, 1], &[0, 8], &[named(P::Double), named(P::Int)]).unwrap();
    assert!(Reducer::predefined(Op::Sum, &mixed).err().unwrap().to_string().contains("MPI_Op_create"));
    let empty = Datatype::structure(&[], &[], &[] as &[Datatype]).unwrap();
    assert_eq!(Reducer::predefined(Op::Sum, &empty).unwrap().unit(), 1);

    let pair = Datatype::value_index(named(P::Float), named(P::Int64)).unwrap();
    let pairs =
        |pairs: [(f64, f64); 3]| pairs.map(|(x, at)| [number(P::Float, x), number(P::Int64, at)].concat()).concat();
    let (left, right) = (pairs([(1., 5.), (2., -1.), (3., 0.)]), pairs([(2., 4.), (2., 3.), (-3., 9.)]));
    for (op, best) in [(Op::Minloc, [(1., 5.), (2., -1.), (-3., 9.)]), (Op::Maxloc, [(2., 4.), (2., -1.), (3., 0.)])] {
        let reducer = Reducer::predefined(op, &Datatype::contiguous(3, &pair).unwrap()).unwrap();
        check(&mut Rng::with_seed(7), &reducer, [&left, &right, &pairs(best)], op.name());
    }
}

#[test]
fn user_functions_see_aligned_elements_in_their_layout_and_in_order() {
    let mut rng = Rng::with_seed(8);
    for (offsets, extent) in [([0, 8], 16), ([16, 0], 32), ([-1 << 40, (-1 << 40) + 8], 24), ([0, 8], -16)] {
        let fields = Datatype::hindexed_block(1, &offsets, named(P::Int64)).unwrap();
        let datatype = Datatype::resized(&fields, fields.lb(), extent).unwrap();
        let subtract = move |input: *const u8, inout: *mut u8, count: usize| {
            for (index, (offset, factor)) in
                (0..count as isize).flat_map(|index| [(index, (offsets[0], 2)), (index, (offsets[1], 3))])
            {
                let at = index * extent + offset;
                let (a, b) = (input.wrapping_offset(at).cast::<i64>(), inout.wrapping_offset(at).cast::<i64>());
                assert!(a.is_aligned() && b.is_aligned());
                // SAFETY: the reducer passes `count` elements of the type.
                unsafe { *b = factor * *a - *b };
            }
        };
        let reducer = Reducer::user(&datatype, false, Rc::new(subtract));
        assert_eq!((reducer.unit(), reducer.commutative(), reducer.operator()), (16, false, None));
        for count in [0, 1, 2, 3, 5, 2500] {
            let column =
                |value: fn(i64) -> i64| (0..2 * count).flat_map(|i| value(i).to_ne_bytes()).collect::<Vec<_>>();
            let columns = [column(|i| i * i), column(|i| 7 - i), column(|i| (2 + i % 2) * i * i - 7 + i)];
            check(&mut rng, &reducer, columns.each_ref().map(Vec::as_slice), "a user function");
        }
    }
}
