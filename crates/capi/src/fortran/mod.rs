//! Calls from Fortran. They reach the C shims with an [`Abi`] of their own, whose handles are Fortran's integers, so
//! handles, arrays of them and statuses need no conversion. What does is here: arguments by address, sentinels,
//! strings, attributes and array sections.
//!
//! The symbols that programs import are in companion libraries, which all enter through [`enter`]. The methods of
//! `Call` rely on the program having passed what the standard requires for the argument at that position.

pub(crate) mod attributes;
mod sections;
mod staging;
mod text;

use crate::raw::Slot;
use crate::{Abi, Constant, shims::shared as shims};
use std::ffi::c_void;

#[allow(non_snake_case, unused, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    use super::sections::{Choice, Shape, Usage, with_sections};
    use super::staging::{Action, Watch};
    use super::text::{Room, Strings, Written};
    use super::{Call, Sentinel, attributes};
    use crate::{Constant, shims::shared as shims};

    include!(concat!(env!("OUT_DIR"), "/fortran.rs"));
}

// The bits of a form.
const LARGE: u32 = 1;
const F08: u32 = 2;
const DESCRIPTORS: u32 = 4;

/// The variables that stand for C's special addresses.
#[derive(Clone, Copy)]
enum Sentinel {
    Bottom,
    InPlace,
    BufferAutomatic,
    StatusIgnore,
    StatusesIgnore,
    ErrcodesIgnore,
    ArgvNull,
    ArgvsNull,
    Unweighted,
    WeightsEmpty,
    ConversionFnNull,
}

/// Each sentinel's address in `mpif.h` and in `mpi_f08`.
pub type Sentinels = [[usize; 2]; Sentinel::ConversionFnNull as usize + 1];

impl Sentinel {
    #[inline(always)]
    fn in_c(self) -> Constant {
        match self {
            Self::Bottom => Constant::BOTTOM,
            Self::InPlace => Constant::IN_PLACE,
            Self::BufferAutomatic => Constant::BUFFER_AUTOMATIC,
            Self::StatusIgnore => Constant::STATUS_IGNORE,
            Self::StatusesIgnore => Constant::STATUSES_IGNORE,
            Self::ErrcodesIgnore => Constant::ERRCODES_IGNORE,
            Self::ArgvNull => Constant::ARGV_NULL,
            Self::ArgvsNull => Constant::ARGVS_NULL,
            Self::Unweighted => Constant::UNWEIGHTED,
            Self::WeightsEmpty => Constant::WEIGHTS_EMPTY,
            Self::ConversionFnNull => Constant::CONVERSION_FN_NULL,
        }
    }
}

/// Runs the subroutine with this number, and gives its error code.
///
/// # Safety
/// `arguments` has the address of each of the subroutine's parameters in `spec/`, and then each string's length.
pub unsafe fn enter(
    abi: &'static Abi,
    number: u32,
    form: u32,
    arguments: *const *mut c_void,
    sentinels: &'static Sentinels,
) -> i32 {
    // SAFETY: the caller's promise is the one that the shims need.
    unsafe { generated::dispatch(number, &Call { abi, form, arguments, sentinels }) }
}

#[derive(Clone, Copy)]
struct Call {
    abi: &'static Abi,
    form: u32,
    arguments: *const *mut c_void,
    sentinels: &'static Sentinels,
}

impl Call {
    fn is_large(&self) -> bool {
        self.form & LARGE != 0
    }

    fn is_f08(&self) -> bool {
        self.form & F08 != 0
    }

    fn has_descriptors(&self) -> bool {
        self.form & DESCRIPTORS != 0
    }

    /// `at` is a position in the list, which only generated code supplies.
    fn address(&self, at: usize) -> *mut c_void {
        // SAFETY: the list has a place for each parameter.
        unsafe { *self.arguments.add(at) }
    }

    fn integer(&self, at: usize, wide: bool) -> i64 {
        Slot { place: self.address(at), wide }.read()
    }

    fn set(&self, at: usize, wide: bool, value: i64) {
        Slot { place: self.address(at), wide }.write(value);
    }

    /// The first `count` default integers of an array.
    fn elements(&self, at: usize, count: i64) -> impl Iterator<Item = Slot> {
        let start = self.address(at);
        (0..count).map(move |index| Slot { place: start.wrapping_byte_offset(4 * index as isize), wide: false })
    }

    #[inline(always)]
    fn is(&self, address: *mut c_void, sentinel: Sentinel) -> bool {
        let [old, f08] = self.sentinels[sentinel as usize];
        address.addr() == old || address.addr() == f08
    }

    /// The argument's address, unless it is one of `sentinels`.
    #[inline]
    fn unless(&self, at: usize, sentinels: &[Sentinel]) -> *mut c_void {
        let address = self.address(at);
        let found = sentinels.iter().find(|sentinel| self.is(address, **sentinel));
        found.map_or(address, |sentinel| std::ptr::without_provenance_mut(self.abi.value(sentinel.in_c()) as usize))
    }

    fn count_from_one(&self, at: usize, count: i64) {
        self.elements(at, count).filter(|index| index.read() >= 0).for_each(|index| index.write(index.read() + 1));
    }

    fn widened(&self, at: usize, count: usize) -> Vec<i64> {
        self.elements(at, self.integer(count, false)).map(|element| element.read()).collect()
    }

    fn is_root(&self, root: usize, comm: usize) -> bool {
        let mut rank = -1_i32;
        // SAFETY: the output is an `int`.
        unsafe { shims::Comm_rank(self.abi, false, self.integer(comm, false), (&raw mut rank).cast()) };
        i64::from(rank) == self.integer(root, false)
    }
}
