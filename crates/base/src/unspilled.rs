//! Keeps hot values in registers.

use std::mem::ManuallyDrop;

/// An optional value that is dropped by moving it to an out-of-line function.
///
/// An ordinary destructor takes an address, which pins the whole enclosing value to the stack, if only for unwinding.
/// Moving it from there is a wide load of narrow stores, and that stalls until every earlier store has landed,
/// including the one to another core's cache line that a send has just made.
#[derive(Debug)]
pub struct Unspilled<T>(ManuallyDrop<Option<T>>);

impl<T> Unspilled<T> {
    pub const NONE: Self = Self::new(None);

    #[inline(always)]
    pub const fn new(value: Option<T>) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T: Clone> Clone for Unspilled<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self::new((*self.0).clone())
    }
}

impl<T> std::ops::Deref for Unspilled<T> {
    type Target = Option<T>;

    #[inline(always)]
    fn deref(&self) -> &Option<T> {
        &self.0
    }
}

impl<T> std::ops::DerefMut for Unspilled<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Option<T> {
        &mut self.0
    }
}

impl<T> Drop for Unspilled<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn dispose<T>(_: T) {}
        if let Some(value) = self.0.take() {
            dispose(value);
        }
    }
}
