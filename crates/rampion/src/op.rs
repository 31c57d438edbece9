//! How reductions combine values.
//!
//! Any closure `Fn(T, T) -> T` is an operation. It must be associative, and its left argument is from the lower ranks.
//! If it panics, the job ends.
//!
//! ```
//! use rampion::op::{self, Max};
//!
//! rampion::launch(3, |world| {
//!     let rank = world.rank();
//!     assert_eq!(world.allreduce_value(rank, Max)?, 2);
//!     assert_eq!(world.allreduce_value(rank, |left, _| left)?, 0);
//!     // The least error, and the rank that has it.
//!     let least = op::commutative(|a: (f64, usize), b| if b < a { b } else { a });
//!     assert_eq!(world.allreduce_value(([0.3, 0.1, 0.2][rank], rank), least)?, (0.1, 1));
//!     Ok(())
//! });
//! ```

use crate::backend::{self, Datatype, Reducer};
use crate::data::datatype_of;
use crate::world::or_abort;
use crate::{Data, Integer, Number, Result};
use rampion_datatype::Operator;
use rampion_os::lock;
use sealed::{Reduces, Token};
use std::ptr;

/// A way to combine two values of `T`: one of this module's, or a closure.
pub trait Op<T>: Reduces<T> + Send + Sync {}

impl<T, O: Reduces<T> + Send + Sync> Op<T> for O {}

/// An operation that the library itself knows, as one-sided calls require.
pub trait Builtin<T>: Op<T> + sealed::Named {}

impl<T, O: Op<T> + sealed::Named> Builtin<T> for O {}

pub(crate) mod sealed {
    use super::{Operator, Reducer, Result};

    /// Keeps other crates from calling a method.
    pub struct Token(pub(crate) ());

    pub trait Reduces<T> {
        /// The reducer points to `self`, which must stay where it is until the collective ends.
        fn reducer(&self, _: Token) -> Result<Reducer>;
    }

    pub trait Named {
        const OPERATOR: Operator;
    }
}

macro_rules! builtins {
    ($($(#[$doc:meta])* $name:ident: $operator:ident for $class:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl sealed::Named for $name {
            const OPERATOR: Operator = Operator::$operator;
        }

        impl<T: $class> Reduces<T> for $name {
            #[inline(always)]
            fn reducer(&self, _: Token) -> Result<Reducer> {
                Reducer::predefined(Operator::$operator, Datatype::predefined(T::NAMED))
            }
        }
    )*};
}

builtins! {
    /// The sum. Integers wrap around.
    Sum: Sum for Number,
    /// The product. Integers wrap around.
    Product: Prod for Number,
    /// The least.
    Min: Min for Number,
    /// The greatest.
    Max: Max for Number,
    /// The bits that are set in all.
    BitAnd: Band for Integer,
    /// The bits that are set in any.
    BitOr: Bor for Integer,
    /// The bits that are set in an odd number.
    BitXor: Bxor for Integer,
}

/// A closure whose arguments may be swapped. See [`commutative`].
#[derive(Clone, Copy, Debug)]
pub struct Commutative<F>(F);

/// Promises that the order of `combine`'s arguments does not matter, which allows faster algorithms.
pub fn commutative<T: Data, F: Fn(T, T) -> T>(combine: F) -> Commutative<F> {
    Commutative(combine)
}

impl<T: Data, F: Fn(T, T) -> T> Reduces<T> for Commutative<F> {
    fn reducer(&self, _: Token) -> Result<Reducer> {
        calling(&self.0, true)
    }
}

impl<T: Data, F: Fn(T, T) -> T> Reduces<T> for F {
    fn reducer(&self, _: Token) -> Result<Reducer> {
        calling(self, false)
    }
}

/// The reducer does not own the closure, which would then be dropped under the lock.
fn calling<T: Data, F: Fn(T, T) -> T>(combine: &F, commutative: bool) -> Result<Reducer> {
    unsafe extern "C" fn apply<T: Data, F: Fn(T, T) -> T>(
        combine: *const (),
        left: *const u8,
        right: *mut u8,
        count: usize,
    ) {
        let (left, right) = (left.cast::<T>(), right.cast::<T>());
        // SAFETY: the caller passes a live `F` and two arrays of `count` values. They may be less aligned than `T`.
        let each = || unsafe {
            let combine = &*combine.cast::<F>();
            for index in 0..count {
                let (left, right) = (left.add(index), right.add(index));
                right.write_unaligned(combine(left.read_unaligned(), right.read_unaligned()));
            }
        };
        lock::unlocked(|| or_abort("a reduction's closure", each));
    }
    // SAFETY: the closure outlives the collective, and the datatype is `T`'s.
    unsafe { backend::reducer_calling(datatype_of::<T>()?, commutative, apply::<T, F>, ptr::from_ref(combine).cast()) }
}
