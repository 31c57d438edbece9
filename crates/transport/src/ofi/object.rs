//! libfabric's objects, owned.

use super::sys::*;
use crate::fabric::bindings::string;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

/// One of the `fid_` structures, which all start with a `fid`. Dropping it closes it.
pub struct Object<T>(pub *mut T);

impl<T> Object<T> {
    /// # Safety
    /// If `open` returns zero, it has stored a new object.
    pub unsafe fn open(library: &Library, call: &str, open: impl FnOnce(*mut *mut T) -> c_int) -> Result<Self, String> {
        let mut object = null_mut();
        library.check(call, open(&mut object) as isize).map(|()| Self(object))
    }

    pub fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    pub fn bind<U>(&self, other: &Object<U>, flags: u64) -> isize {
        // SAFETY: both are open.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) as isize }
    }

    /// # Safety
    /// The argument is what the command takes.
    pub unsafe fn control(&self, command: c_int, argument: *mut c_void) -> isize {
        // SAFETY: the object is open, and the rest is the caller's promise.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), command, argument) as isize }
    }

    pub fn enable(&self) -> isize {
        // SAFETY: the command takes no argument.
        unsafe { self.control(FI_ENABLE, null_mut()) }
    }
}

impl<T> std::ops::Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the object is open, and its public part does not change.
        unsafe { &*self.0 }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open, and is not used again.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

impl Library {
    pub fn check(&self, call: &str, code: isize) -> Result<(), String> {
        if code < 0 { Err(format!("{call}: {}", self.describe(-code as c_int))) } else { Ok(()) }
    }

    pub fn describe(&self, error: c_int) -> String {
        // SAFETY: every number has a static description.
        unsafe { string((self.fi_strerror)(error)) }
    }
}
