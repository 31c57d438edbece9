//! C's arguments, as the shims present them for conversion. A plain integer is an `i64`.

use rampion_base::{Error, Result, error};
use std::ffi::c_void;

#[derive(Clone, Copy)]
pub struct RawHandle(pub(crate) i64);
#[derive(Clone, Copy)]
pub struct RawAddress(pub(crate) *mut c_void);
#[derive(Clone, Copy)]
pub struct RawStatus(pub(crate) *mut c_void);
#[derive(Clone, Copy)]
pub struct RawText(pub(crate) *mut c_void);
/// An array of strings, or of arrays of strings.
#[derive(Clone, Copy)]
pub struct RawTexts(pub(crate) *mut c_void);
#[derive(Clone, Copy)]
pub struct IntPlace(pub(crate) Slots);
#[derive(Clone, Copy)]
pub struct IntArray(pub(crate) Slots);
#[derive(Clone, Copy)]
pub struct HandlePlace(pub(crate) Slots);
#[derive(Clone, Copy)]
pub struct HandleArray(pub(crate) Slots);

#[derive(Clone, Copy)]
pub struct TextPlace {
    pub(crate) start: *mut c_void,
    /// In bytes, the final NUL included.
    pub(crate) room: i64,
}

#[derive(Clone, Copy)]
pub struct RawCallback {
    pub(crate) address: *mut c_void,
    pub(crate) large: bool,
}

/// A buffer, with the value and the name of its count and of its datatype.
#[derive(Clone, Copy)]
pub struct RawData {
    pub(crate) address: *mut c_void,
    pub(crate) count: (i64, &'static str),
    pub(crate) datatype: (i64, &'static str),
}

/// The caller's integers or handles, of 32 or 64 bits each.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    pub start: *mut c_void,
    pub wide: bool,
    /// None where only the body can know it.
    pub length: Option<i64>,
}

impl Slots {
    /// The first `count` slots, each as a place, once it is plain that they can exist.
    #[inline(always)]
    pub fn first(self, count: usize, name: &'static str) -> Result<impl ExactSizeIterator<Item = Slot>> {
        if count > 0 {
            require(self.start, name)?;
        }
        assert!(self.length.is_none_or(|length| count as i64 <= length.max(0)), "{name} is shorter than {count}");
        Ok((0..count).map(move |index| self.slot(index)))
    }

    #[inline(always)]
    pub fn slot(self, index: usize) -> Slot {
        Slot { place: self.start.wrapping_byte_add(index * if self.wide { 8 } else { 4 }), wide: self.wide }
    }

    /// The length that the caller gave.
    #[inline(always)]
    pub fn stated_length(self, name: &'static str) -> Result<usize> {
        let length = self.length.expect("spec/ gives no length for this array, so its body must");
        usize::try_from(length).map_err(|_| negative_length(name, length))
    }

    /// `count`, or the caller's length if that is less.
    pub fn room_for(self, count: usize) -> usize {
        self.length.map_or(count, |length| count.min(length.max(0) as usize))
    }
}

#[cold]
fn negative_length(name: &str, length: i64) -> Error {
    error!(Count, "the length of {name} is {length}, but it must not be negative")
}

/// One of the caller's integers or handles. A null one reads as 0 and ignores writes.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub place: *mut c_void,
    pub wide: bool,
}

impl Slot {
    #[inline(always)]
    pub fn read(self) -> i64 {
        read_or_zero(self.place, self.wide)
    }

    #[inline(always)]
    pub fn write(self, value: i64) {
        // SAFETY: the standard makes the caller pass a writable variable of this width.
        unsafe {
            match self.wide {
                _ if self.place.is_null() => {}
                true => self.place.cast::<i64>().write_unaligned(value),
                false => self.place.cast::<i32>().write_unaligned(value as i32),
            }
        }
    }
}

#[inline(always)]
pub(crate) fn read_or_zero(place: *mut c_void, wide: bool) -> i64 {
    // SAFETY: the standard makes the caller pass a readable variable of this width.
    unsafe {
        match wide {
            _ if place.is_null() => 0,
            true => place.cast::<i64>().read_unaligned(),
            false => place.cast::<i32>().read_unaligned().into(),
        }
    }
}

#[inline(always)]
pub(crate) fn require(pointer: *mut c_void, name: &'static str) -> Result {
    #[cold]
    fn null(name: &str) -> Error {
        error!(Arg, "{name} is a null pointer")
    }
    if pointer.is_null() { Err(null(name)) } else { Ok(()) }
}
