//! Integers, enumerations and arrays of them.

use super::{At, FromC, ToC};
use crate::raw::{IntArray, IntPlace, Slot, Slots};
use crate::{Abi, Constant};
use rampion_base::{Error, ErrorClass, Result, error};
use std::marker::PhantomData;

impl FromC<'_, i64> for i64 {
    #[inline(always)]
    fn from_c(raw: i64, _: At) -> Result<Self> {
        Ok(raw)
    }
}

impl FromC<'_, i64> for isize {
    #[inline(always)]
    fn from_c(raw: i64, _: At) -> Result<Self> {
        Ok(raw as isize)
    }
}

impl FromC<'_, i64> for bool {
    #[inline(always)]
    fn from_c(raw: i64, _: At) -> Result<Self> {
        Ok(raw != 0)
    }
}

macro_rules! checked {
    ($($integer:ty),*) => {$(
        impl FromC<'_, i64> for $integer {
            #[inline(always)]
            fn from_c(raw: i64, at: At) -> Result<Self> {
                Self::try_from(raw).map_err(|_| out_of_range(at.name, raw))
            }
        }
    )*};
}
checked!(i32, u32, u64, usize);

#[cold]
#[inline(never)]
fn out_of_range(name: &str, value: i64) -> Error {
    use ErrorClass::{Arg, Count, Dims, Disp, Rank, Root, Size, Tag};
    let classes = [("count", Count), ("root", Root), ("rank", Rank), ("tag", Tag), ("disp", Disp), ("dims", Dims)];
    let class = classes.into_iter().find(|(word, _)| name.contains(word)).map(|(_, class)| class);
    let class = class.unwrap_or(if name == "size" { Size } else { Arg });
    let fault = if value < 0 { "must not be negative" } else { "must fit in 32 bits" };
    Error::new(class, format_args!("{name} is {value}, but it {fault}"))
}

/// `None` is `MPI_UNDEFINED`.
impl<'a, T: FromC<'a, i64>> FromC<'a, i64> for Option<T> {
    #[inline(always)]
    fn from_c(raw: i64, at: At<'a>) -> Result<Self> {
        (raw != at.abi.value(Constant::UNDEFINED)).then(|| T::from_c(raw, at)).transpose()
    }
}

/// An integer whose values have names, which each ABI numbers in its own way.
#[derive(Clone, Copy)]
pub struct Named {
    pub value: i64,
    abi: &'static Abi,
    name: &'static str,
}

impl FromC<'_, i64> for Named {
    #[inline(always)]
    fn from_c(value: i64, at: At) -> Result<Self> {
        Ok(Self { value, abi: at.abi, name: at.name })
    }
}

impl Named {
    #[inline(always)]
    pub fn is(self, constant: Constant) -> bool {
        self.value == self.abi.value(constant)
    }

    /// Whether this set of bits includes the constant.
    #[inline(always)]
    pub fn has(self, bit: Constant) -> bool {
        self.value & self.abi.value(bit) != 0
    }

    /// What the value stands for, or an error of this class that lists the choices.
    pub fn one_of<T: Copy>(self, class: ErrorClass, choices: &[(Constant, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(constant, _)| self.is(*constant));
        chosen.map(|(_, meaning)| *meaning).ok_or_else(|| self.refuse(class, "one of", choices.iter().map(|it| it.0)))
    }

    /// Checks that this set has no bits but the allowed ones.
    #[inline]
    pub fn only(self, class: ErrorClass, allowed: &[Constant]) -> Result<Self> {
        match self.value & !self.abi.bits(allowed.iter().copied()) {
            0 => Ok(self),
            _ => Err(self.refuse(class, "made of", allowed.iter().copied())),
        }
    }

    #[cold]
    fn refuse(self, class: ErrorClass, rule: &str, allowed: impl Iterator<Item = Constant>) -> Error {
        let allowed = allowed.map(Constant::name).collect::<Vec<_>>().join(", ");
        Error::new(class, format_args!("{} is {}, but it must be {rule} {allowed}", self.name, self.value))
    }
}

impl Abi {
    #[inline]
    pub fn bits(&self, set: impl IntoIterator<Item = Constant>) -> i64 {
        set.into_iter().fold(0, |bits, bit| bits | self.value(bit))
    }
}

/// What can be written to an integer. One that doesn't fit is written as `MPI_UNDEFINED`, as the standard asks.
pub trait ToInt {
    fn to_int(self, abi: &Abi) -> i64;
}

macro_rules! plain {
    ($($integer:ty),*) => {$(
        impl ToInt for $integer {
            #[inline(always)]
            fn to_int(self, _: &Abi) -> i64 {
                self as i64
            }
        }
    )*};
}
plain!(bool, i32, u32, i64, u64, isize, usize);

impl ToInt for Constant {
    #[inline(always)]
    fn to_int(self, abi: &Abi) -> i64 {
        abi.value(self)
    }
}

impl<T: ToInt> ToInt for Option<T> {
    #[inline(always)]
    fn to_int(self, abi: &Abi) -> i64 {
        self.map_or(abi.value(Constant::UNDEFINED), |value| value.to_int(abi))
    }
}

#[inline(always)]
fn write(slot: Slot, value: impl ToInt, abi: &Abi) {
    let value = value.to_int(abi);
    slot.write(if slot.wide || i32::try_from(value).is_ok() { value } else { abi.value(Constant::UNDEFINED) });
}

impl<T: ToInt> ToC<IntPlace> for T {
    #[inline(always)]
    fn to_c(self, place: IntPlace, at: At) -> Result {
        write(place.0.slot(0), self, at.abi);
        Ok(())
    }
}

/// The caller's integer, or array of them.
pub struct Ints<'a, T> {
    slots: Slots,
    at: At<'a>,
    element: PhantomData<T>,
}

impl<'a, T> FromC<'a, IntPlace> for Ints<'a, T> {
    #[inline(always)]
    fn from_c(raw: IntPlace, at: At<'a>) -> Result<Self> {
        Ok(Self { slots: raw.0, at, element: PhantomData })
    }
}

impl<'a, T> FromC<'a, IntArray> for Ints<'a, T> {
    #[inline(always)]
    fn from_c(raw: IntArray, at: At<'a>) -> Result<Self> {
        Ok(Self { slots: raw.0, at, element: PhantomData })
    }
}

impl<'a, T: FromC<'a, i64>> FromC<'a, IntArray> for Vec<T> {
    fn from_c(raw: IntArray, at: At<'a>) -> Result<Self> {
        Ints::from_c(raw, at)?.read(raw.0.stated_length(at.name)?)
    }
}

impl<T> Ints<'_, T> {
    /// Whether the pointer is this constant, such as `MPI_UNWEIGHTED`.
    pub fn is(&self, sentinel: Constant) -> bool {
        self.slots.start.addr() as i64 == self.at.abi.value(sentinel)
    }

    pub fn is_null(&self) -> bool {
        self.slots.start.is_null()
    }

    /// For an output that the caller must supply.
    #[inline(always)]
    pub fn required(&self) -> Result<&Self> {
        crate::raw::require(self.slots.start, self.at.name).map(|()| self)
    }

    #[inline(always)]
    fn first(&self, count: usize) -> Result<impl ExactSizeIterator<Item = Slot>> {
        if count > 0 && (self.is(Constant::UNWEIGHTED) || self.is(Constant::WEIGHTS_EMPTY)) {
            return Err(error!(Arg, "{} is MPI_UNWEIGHTED or MPI_WEIGHTS_EMPTY, but {count} are needed", self.at.name));
        }
        self.slots.first(count, self.at.name)
    }
}

impl<'a, T: FromC<'a, i64>> Ints<'a, T> {
    pub fn get(&self) -> Result<T> {
        crate::raw::require(self.slots.start, self.at.name)?;
        T::from_c(self.slots.slot(0).read(), self.at)
    }

    pub fn read(&self, count: usize) -> Result<Vec<T>> {
        let mut values = Vec::new();
        let each = self.each(count)?;
        values
            .try_reserve_exact(count)
            .map_err(|_| error!(NoMem, "no memory for the {count} elements of {}", self.at.name))?;
        for value in each {
            values.push(value?);
        }
        Ok(values)
    }

    /// As `read`, without allocating.
    #[inline]
    pub fn each(&self, count: usize) -> Result<impl ExactSizeIterator<Item = Result<T>>> {
        let all = self.checked(count)?;
        Ok((0..count).map(move |index| all.at(index)))
    }

    /// The first `count`, to be read in any order.
    #[inline(always)]
    pub fn checked(&self, count: usize) -> Result<Checked<'_, 'a, T>> {
        self.first(count).map(|_| Checked(self, count))
    }
}

/// An array that is known to be there, and its length.
pub struct Checked<'s, 'a, T>(&'s Ints<'a, T>, usize);

impl<'a, T: FromC<'a, i64>> Checked<'_, 'a, T> {
    #[inline(always)]
    pub fn at(&self, index: usize) -> Result<T> {
        assert!(index < self.1);
        T::from_c(self.0.slots.slot(index).read(), self.0.at).map_err(|error| in_element(error, index))
    }
}

#[cold]
pub(super) fn in_element(error: Error, index: usize) -> Error {
    Error::new(error.class(), format_args!("at index {index}, {error}"))
}

impl<T: ToInt> Ints<'_, T> {
    /// Does nothing if the pointer is null.
    #[inline]
    pub fn set(&self, value: T) {
        write(self.slots.slot(0), value, self.at.abi);
    }

    #[inline]
    pub fn set_at(&self, index: usize, value: T) -> Result {
        drop(self.slots.first(index + 1, self.at.name)?);
        write(self.slots.slot(index), value, self.at.abi);
        Ok(())
    }

    /// Writes as many as the caller has room for.
    pub fn write(&self, values: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Result {
        let values = values.into_iter();
        let slots = self.first(self.slots.room_for(values.len()))?;
        slots.zip(values).for_each(|(slot, value)| write(slot, value, self.at.abi));
        Ok(())
    }
}
