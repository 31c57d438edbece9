//! Buffers and other untyped pointers.

use super::{At, FromC, Later, ToC};
use crate::raw::{RawAddress, RawData, RawHandle, Slot};
use crate::{Abi, Constant};
use rampion_base::{Error, Result, error};

/// A pointer that may be one of MPI's sentinels. `MPI_BOTTOM` is null in every ABI.
#[derive(Clone, Copy)]
pub struct Address {
    pointer: *mut u8,
    abi: &'static Abi,
    name: &'static str,
}

impl FromC<'_, RawAddress> for Address {
    #[inline(always)]
    fn from_c(raw: RawAddress, at: At) -> Result<Self> {
        Ok(Self { pointer: raw.0.cast(), abi: at.abi, name: at.name })
    }
}

impl Address {
    #[inline(always)]
    pub fn is(self, sentinel: Constant) -> bool {
        self.pointer.addr() as i64 == self.abi.value(sentinel)
    }

    #[inline(always)]
    pub fn in_place(self) -> bool {
        self.is(Constant::IN_PLACE)
    }

    /// The pointer, where `MPI_IN_PLACE` is not allowed.
    #[inline(always)]
    pub fn get(self) -> Result<*mut u8> {
        #[cold]
        fn refuse(name: &str) -> Error {
            error!(Buffer, "{name} is MPI_IN_PLACE, which is not allowed here")
        }
        if self.in_place() { Err(refuse(self.name)) } else { Ok(self.pointer) }
    }
}

/// A buffer with its count and datatype.
pub struct Elements<T> {
    pub address: *mut u8,
    pub count: usize,
    pub datatype: T,
}

impl<'a, T: FromC<'a, RawHandle>> FromC<'a, RawData> for Elements<T> {
    #[inline(always)]
    fn from_c(raw: RawData, at: At<'a>) -> Result<Self> {
        Ok(Self {
            count: usize::from_c(raw.count.0, at.renamed(raw.count.1))?,
            datatype: T::from_c(RawHandle(raw.datatype.0), at.renamed(raw.datatype.1))?,
            address: Address::from_c(RawAddress(raw.address), at)?.get()?,
        })
    }

    #[inline(always)]
    fn if_usual(raw: RawData, at: At<'a>) -> Option<Self> {
        let address = Address::if_usual(RawAddress(raw.address), at).filter(|address| !address.in_place())?.pointer;
        Some(Self {
            address,
            count: raw.count.0.try_into().ok()?,
            datatype: T::if_usual(RawHandle(raw.datatype.0), at)?,
        })
    }
}

impl Later<'_, RawData> {
    #[inline(always)]
    pub fn address(&self) -> Address {
        Address { pointer: self.raw.address.cast(), abi: self.at.abi, name: self.at.name }
    }

    #[inline(always)]
    pub fn in_place(&self) -> bool {
        self.address().in_place()
    }
}

/// A value that MPI only keeps for the program.
impl FromC<'_, RawAddress> for usize {
    #[inline(always)]
    fn from_c(raw: RawAddress, _: At) -> Result<Self> {
        Ok(raw.0.expose_provenance())
    }
}

/// An output that C declares as `void *` is the address of a pointer.
impl ToC<RawAddress> for usize {
    fn to_c(self, place: RawAddress, _: At) -> Result {
        Slot { place: place.0, wide: true }.write(self as i64);
        Ok(())
    }
}

impl ToC<RawAddress> for Option<usize> {
    fn to_c(self, place: RawAddress, at: At) -> Result {
        self.map_or(Ok(()), |value| value.to_c(place, at))
    }
}
