//! Conversion between C's arguments and the types that bodies take and return. The wanted type chooses it.

mod address;
mod callbacks;
mod handles;
mod integers;
mod status;
mod text;

pub use address::{Address, Elements};
pub use callbacks::{CFunction, ConversionFn, CopyFn, DeleteFn, ErrorFn, ExtentFn, ReduceFn, RequestFn};
pub use handles::{Handle, Handles};
pub use integers::{Ints, Named, ToInt};
pub use status::Statuses;
pub use text::TextOut;

use crate::Abi;
use rampion_base::Result;
use rampion_os::lock::Held;

pub trait FromC<'a, Raw>: Sized {
    fn from_c(raw: Raw, at: At<'a>) -> Result<Self>;

    /// The same value, if it can be had in a few instructions. A hot call that gets none starts again in its general form.
    #[inline(always)]
    fn if_usual(raw: Raw, at: At<'a>) -> Option<Self> {
        Self::from_c(raw, at).ok()
    }
}

pub trait ToC<Place> {
    fn to_c(self, place: Place, at: At<'_>) -> Result;
}

/// The parameter that is being converted.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub abi: &'static Abi,
    held: Option<&'a Held>,
    pub name: &'static str,
}

impl<'a> At<'a> {
    #[inline(always)]
    pub(crate) fn new(abi: &'static Abi, held: Option<&'a Held>, name: &'static str) -> Self {
        Self { abi, held, name }
    }

    #[inline(always)]
    pub(crate) fn renamed(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    #[inline(always)]
    pub fn held(self) -> &'a Held {
        self.held.expect("a function that has handles runs under the lock")
    }
}

/// An argument that is not looked at until it is known to matter, as one that only the root must supply.
#[derive(Clone, Copy)]
pub struct Later<'a, Raw> {
    pub(crate) raw: Raw,
    pub(crate) at: At<'a>,
}

impl<'a, Raw: Copy> Later<'a, Raw> {
    #[inline(always)]
    pub fn get<T: FromC<'a, Raw>>(&self) -> Result<T> {
        T::from_c(self.raw, self.at)
    }
}

impl<'a, Raw> FromC<'a, Raw> for Later<'a, Raw> {
    #[inline(always)]
    fn from_c(raw: Raw, at: At<'a>) -> Result<Self> {
        Ok(Self { raw, at })
    }
}
