//! Strings.

use super::{At, FromC, Later};
use crate::raw::{RawText, RawTexts, Slots, TextPlace, require};
use rampion_base::Result;
use std::ffi::{CStr, OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

impl FromC<'_, RawText> for OsString {
    fn from_c(raw: RawText, at: At) -> Result<Self> {
        require(raw.0, at.name)?;
        // SAFETY: the standard makes the caller pass a string that ends in NUL.
        Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(raw.0.cast()) }.to_bytes()).to_owned())
    }
}

impl FromC<'_, RawText> for PathBuf {
    fn from_c(raw: RawText, at: At) -> Result<Self> {
        OsString::from_c(raw, at).map(Self::from)
    }
}

/// Bytes that are not UTF-8 become U+FFFD.
impl FromC<'_, RawText> for String {
    fn from_c(raw: RawText, at: At) -> Result<Self> {
        Ok(OsString::from_c(raw, at)?.to_string_lossy().into_owned())
    }
}

/// The pointers of an array, without end.
fn pointers(array: RawTexts) -> impl Iterator<Item = *mut c_void> {
    let slots = Slots { start: array.0, wide: true, length: None };
    (0..).map(move |index| std::ptr::with_exposed_provenance_mut(slots.slot(index).read() as usize))
}

/// An array that ends in a null pointer. `MPI_ARGV_NULL` is an empty one.
impl FromC<'_, RawTexts> for Vec<OsString> {
    fn from_c(raw: RawTexts, at: At) -> Result<Self> {
        pointers(raw).take_while(|text| !text.is_null()).map(|text| OsString::from_c(RawText(text), at)).collect()
    }
}

impl Later<'_, RawTexts> {
    /// An array of `count` strings.
    pub fn texts(&self, count: usize) -> Result<Vec<OsString>> {
        if count > 0 {
            require(self.raw.0, self.at.name)?;
        }
        pointers(self.raw).take(count).map(|text| OsString::from_c(RawText(text), self.at)).collect()
    }

    /// An array of `count` argument lists, or `MPI_ARGVS_NULL`.
    pub fn lists(&self, count: usize) -> Result<Vec<Vec<OsString>>> {
        if self.raw.0.is_null() {
            return Ok(vec![Vec::new(); count]);
        }
        pointers(self.raw).take(count).map(|list| Vec::from_c(RawTexts(list), self.at)).collect()
    }
}

/// The caller's room for a string.
pub struct TextOut {
    place: TextPlace,
    name: &'static str,
}

impl FromC<'_, TextPlace> for TextOut {
    fn from_c(place: TextPlace, at: At) -> Result<Self> {
        Ok(Self { place, name: at.name })
    }
}

impl TextOut {
    /// Writes as much as fits, and gives the length of that without the final NUL.
    pub fn set(&self, text: &str) -> Result<usize> {
        if self.place.room <= 0 {
            return Ok(0);
        }
        require(self.place.start, self.name)?;
        let (start, length) = (self.place.start.cast::<u8>(), text.len().min(self.place.room as usize - 1));
        // SAFETY: the standard makes the caller pass `room` writable bytes, and `length` is less.
        unsafe {
            start.copy_from_nonoverlapping(text.as_ptr(), length);
            start.add(length).write(0);
        }
        Ok(length)
    }

    pub fn is_null(&self) -> bool {
        self.place.start.is_null()
    }
}
