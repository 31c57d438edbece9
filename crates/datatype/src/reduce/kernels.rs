//! The predefined operations: each is one line of arithmetic, and one loop applies them all.

use std::cmp::Ordering;
use std::mem::MaybeUninit;
use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use half::f16;
use multiversion::multiversion;

use super::{Operator, bring};
use crate::predefined::{Class, Predefined, Scalar};
use crate::wide::{LongDouble, Quad, rampion_long_double_sum};

/// Has the contract of [`Reducer::combine`](super::Reducer::combine).
pub type Kernel = unsafe fn(*const u8, *const u8, *mut u8, usize);

trait Operation<T> {
    fn apply(a: T, b: T) -> T;
}

macro_rules! operations {
    ($($name:ident<$($parameter:ident: [$($bound:tt)*]),*>($a:ident, $b:ident: $type:ty) $body:block)*) => {$(
        struct $name;

        impl<$($parameter: Copy + $($bound)*),*> Operation<$type> for $name {
            #[inline(always)]
            fn apply($a: $type, $b: $type) -> $type $body
        }
    )*};
}

operations! {
    Max<T: [PartialOrd]>(a, b: T) { if a > b { a } else { b } }
    Min<T: [PartialOrd]>(a, b: T) { if a < b { a } else { b } }
    Sum<T: [Add<Output = T>]>(a, b: T) { a + b }
    Prod<T: [Mul<Output = T>]>(a, b: T) { a * b }
    Band<T: [BitAnd<Output = T>]>(a, b: T) { a & b }
    Bor<T: [BitOr<Output = T>]>(a, b: T) { a | b }
    Bxor<T: [BitXor<Output = T>]>(a, b: T) { a ^ b }
    Land<T: [PartialEq + From<bool>]>(a, b: T) { (truth(a) & truth(b)).into() }
    Lor<T: [PartialEq + From<bool>]>(a, b: T) { (truth(a) | truth(b)).into() }
    Lxor<T: [PartialEq + From<bool>]>(a, b: T) { (truth(a) ^ truth(b)).into() }
    ComplexProd<T: [Add<Output = T> + Sub<Output = T> + Mul<Output = T>]>(a, b: [T; 2]) {
        [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]
    }
    Minloc<V: [PartialOrd], I: [PartialOrd]>(a, b: Pair<V, I>) { a.or(b, Ordering::Less) }
    Maxloc<V: [PartialOrd], I: [PartialOrd]>(a, b: Pair<V, I>) { a.or(b, Ordering::Greater) }
}

#[inline(always)]
fn truth<T: PartialEq + From<bool>>(value: T) -> bool {
    value != false.into()
}

/// A value and its index, packed.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Pair<V: Copy, I: Copy>(V, I);

impl<V: Copy + PartialOrd, I: Copy + PartialOrd> Pair<V, I> {
    #[inline(always)]
    fn or(self, other: Self, better: Ordering) -> Self {
        let (Self(a, i), Self(b, j)) = (self, other);
        if left_wins(better, a.partial_cmp(&b), i.partial_cmp(&j)) { self } else { other }
    }
}

/// The better value wins, and the lower index breaks a tie.
#[inline(always)]
fn left_wins(better: Ordering, values: Option<Ordering>, indices: Option<Ordering>) -> bool {
    values == Some(better) || (values == Some(Ordering::Equal) && indices == Some(Ordering::Less))
}

/// Applies an operation to each element. Rust never fuses or reorders floating-point operations, so blocks of every
/// size give the same bits.
unsafe fn each<O: Operation<T>, T: Copy>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the caller vouches for `bytes` bytes of elements.
    unsafe {
        if bytes == size_of::<T>() {
            blocks::<O, T, T>(left.cast(), right.cast(), out.cast(), 0, 1);
        } else {
            vectorised::<O, T>(left, right, out, bytes);
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
unsafe fn vectorised<O: Operation<T>, T: Copy>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let (left, right, out, count) = (left.cast(), right.cast(), out.cast(), bytes / size_of::<T>());
    let mut done = 0;
    // SAFETY: the caller vouches for `count` elements, and each call goes on where the last one stopped.
    unsafe {
        if const { size_of::<T>() <= 16 && size_of::<T>().is_power_of_two() } {
            done = blocks::<O, T, [u8; 128]>(left, right, out, done, count);
            done = blocks::<O, T, [u8; 16]>(left, right, out, done, count);
        }
        blocks::<O, T, T>(left, right, out, done, count);
    }
}

/// Reduces elements `done..count` for as long as they fill a `Block`, and returns where it stopped. A whole block is
/// computed before any of it is stored, so the compiler can vectorise it although `out` may be an operand.
#[inline(always)]
unsafe fn blocks<O: Operation<T>, T: Copy, Block>(
    left: *const T,
    right: *const T,
    out: *mut T,
    mut done: usize,
    count: usize,
) -> usize {
    let lanes = size_of::<Block>() / size_of::<T>();
    while count - done >= lanes {
        let mut block = MaybeUninit::<Block>::uninit();
        // SAFETY: every index is below `count`, every access is unaligned, and the block holds `lanes` elements.
        unsafe {
            for lane in 0..lanes {
                let result = O::apply(left.add(done + lane).read_unaligned(), right.add(done + lane).read_unaligned());
                block.as_mut_ptr().cast::<T>().add(lane).write_unaligned(result);
            }
            out.add(done).cast::<MaybeUninit<Block>>().write_unaligned(block);
        }
        done += lanes;
        // This emits nothing. It stops LLVM from vectorising across blocks, which it does with slow AVX-512 gathers.
        compiler_fence(SeqCst);
    }
    done
}

pub(super) unsafe fn keep_left(left: *const u8, _: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: a kernel's caller vouches for both ranges.
    unsafe { bring(left, out, bytes) }
}

pub(super) unsafe fn keep_right(_: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: a kernel's caller vouches for both ranges.
    unsafe { bring(right, out, bytes) }
}

unsafe fn sum_long_doubles(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: it has a kernel's contract.
    unsafe { rampion_long_double_sum(left, right, out, bytes) }
}

/// Evaluates an expression with `$T` standing for a scalar's Rust type.
macro_rules! with_type {
    // Only comparisons care about sign, so everything else shares the unsigned kernels.
    (unsigned $scalar:expr, $T:ident => $value:expr) => {
        with_type!($scalar.size(), $T => $value; 1 => u8, 2 => u16, 4 => u32, 8 => u64, 16 => u128)
    };
    (real $scalar:expr, $T:ident => $value:expr) => {
        with_type!($scalar, $T => $value; Scalar::F16 => f16, Scalar::F32 => f32, Scalar::F64 => f64,
            Scalar::F128 => Quad, Scalar::LongDouble => LongDouble)
    };
    (ordered $scalar:expr, $T:ident => $value:expr) => {
        match with_type!($scalar, $T => $value; Scalar::I8 => i8, Scalar::I16 => i16, Scalar::I32 => i32,
            Scalar::I64 => i64, Scalar::I128 => i128, Scalar::U8 => u8, Scalar::U16 => u16, Scalar::U32 => u32,
            Scalar::U64 => u64)
        {
            None => with_type!(real $scalar, $T => $value),
            integer => integer,
        }
    };
    ($key:expr, $T:ident => $value:expr; $($pattern:pat => $type:ty),*) => {
        match $key {
            $($pattern => {
                type $T = $type;
                Some($value)
            })*
            _ => None,
        }
    };
}

const fn choose(operator: Operator, named: Predefined) -> Option<Kernel> {
    use Class::{Complex, Integer, Logical, Real};
    match (operator, named.class()) {
        (_, Class::Marker) => None,
        (Operator::Replace, _) => Some(keep_left),
        (Operator::NoOp, _) => Some(keep_right),
        (Operator::Max, Integer(s) | Real(s)) => with_type!(ordered s, T => each::<Max, T> as Kernel),
        (Operator::Min, Integer(s) | Real(s)) => with_type!(ordered s, T => each::<Min, T> as Kernel),
        (Operator::Sum, Integer(s)) => with_type!(unsigned s, T => each::<Sum, Wrapping<T>>),
        (Operator::Sum, Real(Scalar::LongDouble) | Complex(Scalar::LongDouble)) => Some(sum_long_doubles),
        (Operator::Sum, Real(s) | Complex(s)) => with_type!(real s, T => each::<Sum, T>),
        (Operator::Prod, Integer(s)) => with_type!(unsigned s, T => each::<Prod, Wrapping<T>>),
        (Operator::Prod, Real(s)) => with_type!(real s, T => each::<Prod, T>),
        (Operator::Prod, Complex(s)) => with_type!(real s, T => each::<ComplexProd, [T; 2]>),
        (Operator::Land, Integer(s) | Logical(s)) => with_type!(unsigned s, T => each::<Land, T>),
        (Operator::Lor, Integer(s) | Logical(s)) => with_type!(unsigned s, T => each::<Lor, T>),
        (Operator::Lxor, Integer(s) | Logical(s)) => with_type!(unsigned s, T => each::<Lxor, T>),
        (Operator::Band, Integer(_)) => Some(each::<Band, u8>),
        (Operator::Bor, Integer(_)) => Some(each::<Bor, u8>),
        (Operator::Bxor, Integer(_)) => Some(each::<Bxor, u8>),
        (Operator::Minloc | Operator::Maxloc, _) => match named {
            Predefined::ShortInt => locate::<i16, i32>(operator),
            Predefined::TwoInt | Predefined::TwoInteger => locate::<i32, i32>(operator),
            Predefined::LongInt => locate::<i64, i32>(operator),
            Predefined::FloatInt => locate::<f32, i32>(operator),
            Predefined::DoubleInt => locate::<f64, i32>(operator),
            Predefined::LongDoubleInt => locate::<LongDouble, i32>(operator),
            Predefined::TwoReal => locate::<f32, f32>(operator),
            Predefined::TwoDoublePrecision => locate::<f64, f64>(operator),
            _ => None,
        },
        _ => None,
    }
}

const fn locate<V: Copy + PartialOrd, I: Copy + PartialOrd>(operator: Operator) -> Option<Kernel> {
    Some(if matches!(operator, Operator::Minloc) { each::<Minloc, Pair<V, I>> } else { each::<Maxloc, Pair<V, I>> })
}

#[inline(always)]
pub(super) fn find(operator: Operator, named: Predefined) -> Option<Kernel> {
    TABLE[named as usize][operator as usize]
}

static TABLE: [[Option<Kernel>; Operator::ALL.len()]; Predefined::ALL.len()] = {
    let mut table = [[None; Operator::ALL.len()]; Predefined::ALL.len()];
    let mut cell = 0;
    while cell < Predefined::ALL.len() * Operator::ALL.len() {
        let (named, operator) = (cell / Operator::ALL.len(), cell % Operator::ALL.len());
        table[named][operator] = choose(Operator::ALL[operator], Predefined::ALL[named]);
        cell += 1;
    }
    table
};

/// `MPI_MINLOC` or `MPI_MAXLOC` on pairs that have no name. There are too many kinds to compile a loop for each.
#[derive(Clone, Copy)]
pub(super) struct Pairs {
    better: Ordering,
    value: Scalar,
    index: Scalar,
}

impl Pairs {
    pub fn new(operator: Operator, value: Predefined, index: Predefined) -> Option<Self> {
        let better = match operator {
            Operator::Minloc => Ordering::Less,
            Operator::Maxloc => Ordering::Greater,
            _ => return None,
        };
        match (value.class(), index.class()) {
            (Class::Integer(value) | Class::Real(value), Class::Integer(index)) => Some(Self { better, value, index }),
            _ => None,
        }
    }

    /// Has the contract of a [`Kernel`].
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        let unit = self.value.size() + self.index.size();
        // SAFETY: each offset is that of a value or an index within `bytes`.
        unsafe {
            let compare = |scalar: Scalar, at: usize| {
                let (a, b) = (left.add(at), right.add(at));
                with_type!(ordered scalar, T => a.cast::<T>().read_unaligned().partial_cmp(&b.cast::<T>().read_unaligned()))?
            };
            for at in (0..bytes).step_by(unit) {
                let wins = left_wins(self.better, compare(self.value, at), compare(self.index, at + self.value.size()));
                bring(if wins { left } else { right }.add(at), out.add(at), unit);
            }
        }
    }
}
