//! Statuses. Each ABI's is an array of `int`, the same in C and in Fortran.
//!
//! | | 0 | 1 | 2 | 3 | 4 | 5 |
//! |---|---|---|---|---|---|---|
//! | Standard, Open MPI | source | tag | error | cancelled | bytes, low | bytes, high |
//! | MPICH | bytes, low | bytes, high, and cancelled | source | tag | error | |

use super::{At, FromC};
use crate::raw::{RawStatus, Slot};
use crate::{Abi, Constant, Flavor};
use rampion_base::{Result, ensure};
use std::ffi::c_void;

/// The caller's status, or array of them. If it is `MPI_STATUS_IGNORE`, writes do nothing.
#[derive(Clone, Copy)]
pub struct Statuses {
    /// Null if ignored.
    start: *mut c_void,
    pub(crate) abi: &'static Abi,
    name: &'static str,
}

impl FromC<'_, RawStatus> for Statuses {
    #[inline(always)]
    fn from_c(raw: RawStatus, at: At) -> Result<Self> {
        Ok(Self::new(raw.0, at.abi, at.name))
    }
}

impl Statuses {
    #[inline(always)]
    pub(crate) fn new(start: *mut c_void, abi: &'static Abi, name: &'static str) -> Self {
        let ignored = start.addr() as i64 == abi.value(Constant::STATUS_IGNORE);
        Self { start: if ignored { std::ptr::null_mut() } else { start }, abi, name }
    }

    #[inline(always)]
    pub fn is_ignored(self) -> bool {
        self.start.is_null()
    }

    /// For the calls that need a real status.
    pub fn required(self) -> Result<Self> {
        ensure!(!self.is_ignored(), Arg, "{} is MPI_STATUS_IGNORE or null, but the call needs a status", self.name);
        Ok(self)
    }

    /// The status at this index of the array.
    #[inline(always)]
    pub fn at(self, index: usize) -> Self {
        if self.is_ignored() { self } else { Self { start: self.int(index * self.ints()).place, ..self } }
    }

    #[inline(always)]
    fn ints(self) -> usize {
        self.abi.value(Constant::F_STATUS_SIZE) as usize
    }

    #[inline(always)]
    fn int(self, index: usize) -> Slot {
        let place = if self.is_ignored() { self.start } else { self.start.wrapping_byte_add(4 * index) };
        Slot { place, wide: false }
    }

    /// Reads the field at `MPI_F_SOURCE`, `MPI_F_TAG` or `MPI_F_ERROR`.
    #[inline(always)]
    pub fn field(self, index: Constant) -> i64 {
        self.int(self.abi.value(index) as usize).read()
    }

    #[inline(always)]
    pub fn set_field(self, index: Constant, value: i64) {
        self.int(self.abi.value(index) as usize).write(value);
    }

    /// The bytes received, and whether the operation was cancelled.
    #[inline(always)]
    pub fn outcome(self) -> (usize, bool) {
        let int = |index| self.int(index).read() as u32 as usize;
        match self.abi.flavor {
            Flavor::Mpich => (int(0) | int(1) >> 1 << 32, int(1) & 1 != 0),
            _ => (int(4) | int(5) << 32, int(3) != 0),
        }
    }

    #[inline(always)]
    pub fn set_outcome(self, bytes: usize, cancelled: bool) {
        let (low, high, cancelled) = (bytes as i64, (bytes >> 32) as i64, i64::from(cancelled));
        if self.abi.flavor == Flavor::Mpich {
            self.int(0).write(low);
            self.int(1).write(high << 1 | cancelled);
        } else {
            self.int(3).write(cancelled);
            self.int(4).write(low);
            self.int(5).write(high);
        }
    }

    pub fn copy_from(self, source: Self) -> Result {
        let (target, source) = (self.required()?, source.required()?);
        (0..self.ints()).for_each(|index| target.int(index).write(source.int(index).read()));
        Ok(())
    }
}
