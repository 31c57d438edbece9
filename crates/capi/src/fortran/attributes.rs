//! Attributes across languages. C reads an integer that Fortran set through a pointer, and Fortran reads a pointer that
//! C set as an integer. So Fortran's integers live in boxes here, and the object stores a box's marked address.

use crate::raw::Slot;
use crate::{Abi, Constant};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// No address has these bits, so C may store a box's own address as an ordinary value.
const MARK: usize = 0xf077 << 48;

fn boxes() -> MutexGuard<'static, BTreeMap<usize, Box<i64>>> {
    static BOXES: Mutex<BTreeMap<usize, Box<i64>>> = Mutex::new(BTreeMap::new());
    BOXES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unboxed(stored: usize) -> Option<i64> {
    (stored & MARK == MARK).then(|| boxes().get(&stored).map(|value| **value))?
}

/// What an object stores for an integer from Fortran.
pub fn store(value: i64) -> usize {
    let value = Box::new(value);
    let stored = (&raw const *value).expose_provenance() ^ MARK;
    boxes().insert(stored, value);
    stored
}

pub fn release(stored: usize) {
    if unboxed(stored).is_some() {
        boxes().remove(&stored);
    }
}

pub fn in_c(stored: usize) -> usize {
    unboxed(stored).map_or(stored, |_| stored ^ MARK)
}

pub fn in_fortran(stored: usize) -> i64 {
    unboxed(stored).unwrap_or(stored as i64)
}

/// A second value that reads the same in both languages.
pub fn duplicate(stored: usize) -> usize {
    unboxed(stored).map_or(stored, store)
}

/// Fortran's value for the attribute that C reads as `found`.
pub fn read(abi: &Abi, key: i64, found: usize) -> i64 {
    let behind = |wide| Slot { place: std::ptr::with_exposed_provenance_mut(found), wide }.read();
    match Constant::between(Constant::TAG_UB, Constant::WIN_MODEL).find(|builtin| abi.value(*builtin) == key) {
        Some(Constant::WIN_BASE) => found as i64,
        Some(builtin) => behind(builtin == Constant::WIN_SIZE),
        None => unboxed(found ^ MARK).unwrap_or(found as i64),
    }
}
