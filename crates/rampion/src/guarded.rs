//! Holding the core's objects, which belong to the process lock, in values that any thread may have.

use rampion_base::{Error, Result, error};
use rampion_os::lock::{self, Held};
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Changed only under the lock.
pub static IS_FINALIZED: AtomicBool = AtomicBool::new(false);

/// Takes the lock, for a call that needs MPI to be running.
#[inline(always)]
pub fn enter() -> Result<Held> {
    let held = lock::hold();
    if IS_FINALIZED.load(Relaxed) { Err(too_late()) } else { Ok(held) }
}

#[cold]
pub fn too_late() -> Error {
    error!(Other, "MPI has been finalized: finish all communication before `finalize`, or before `run` returns")
}

/// One of the core's objects. Dropping this takes the lock, so it must not be dropped under the lock.
pub struct Guarded<T>(ManuallyDrop<T>);

// SAFETY: the value is reached only with a `Held` and dropped only under the lock, and this crate wraps whatever it
// clones out of one in another `Guarded`.
unsafe impl<T> Send for Guarded<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, _: &'a Held) -> &'a T {
        &self.0
    }
}

impl<T: Clone> Clone for Guarded<T> {
    fn clone(&self) -> Self {
        Self::new(self.get(&lock::hold()).clone())
    }
}

impl<T> Drop for Guarded<T> {
    #[inline]
    fn drop(&mut self) {
        let _held = lock::hold();
        // SAFETY: the value is not used again.
        unsafe { ManuallyDrop::drop(&mut self.0) };
    }
}
