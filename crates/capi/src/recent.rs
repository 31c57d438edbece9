//! A cache in front of a handle table, which finds a shared object in two loads whatever the ABI.

use crate::Abi;
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::rc::Rc;

const SLOT_BITS: u32 = 8;

/// Handles, each with the address of its object, which the cache does not own.
pub struct Recent<T> {
    slots: [Cell<(i64, *const ())>; 1 << SLOT_BITS],
    object: PhantomData<T>,
}

/// A value may be a handle in Fortran and garbage in C, so each language looks for it in a slot of its own.
#[inline(always)]
const fn slot(handle: i64, is_fortran: bool) -> usize {
    ((handle as u32).wrapping_mul(0x9e37_79b9) >> (32 - SLOT_BITS)) as usize ^ is_fortran as usize
}

/// What an unused slot holds: a value that is never looked for there.
const fn unused(index: usize) -> (i64, *const ()) {
    const { assert!(slot(0, false) < 2 && slot(1, false) >= 2) };
    ((index < 2) as i64, std::ptr::null())
}

impl<T> Recent<T> {
    pub const fn new() -> Self {
        let mut slots = [const { Cell::new(unused(2)) }; 1 << SLOT_BITS];
        (slots[0], slots[1]) = (Cell::new(unused(0)), Cell::new(unused(1)));
        Self { slots, object: PhantomData }
    }

    pub fn forget(&self, handle: i64) {
        [slot(handle, false), slot(handle, true)].into_iter().for_each(|index| self.slots[index].set(unused(index)));
    }

    pub fn forget_all(&self) {
        self.slots.iter().enumerate().for_each(|(index, slot)| slot.set(unused(index)));
    }
}

impl<T> Recent<Rc<T>> {
    /// # Safety
    /// The handle must be forgotten before its object is dropped.
    pub unsafe fn remember(&self, abi: &Abi, handle: i64, object: &Rc<T>) {
        self.slots[slot(handle, abi.is_fortran)].set((handle, Rc::as_ptr(object).cast()));
    }

    /// Lends the object to `visit`.
    ///
    /// # Safety
    /// `visit` must not free a handle or let go of the lock.
    #[inline(always)]
    pub unsafe fn with<R>(&self, abi: &Abi, handle: i64, visit: impl FnOnce(&Rc<T>) -> R) -> Option<R> {
        let (known, object) = self.slots[slot(handle, abi.is_fortran)].get();
        if known != handle {
            std::hint::cold_path();
            return None;
        }
        // SAFETY: the address is that of a live `Rc<T>`, which outlasts `visit`, and this copy is never dropped.
        Some(visit(&ManuallyDrop::new(unsafe { Rc::from_raw(object.cast()) })))
    }
}
