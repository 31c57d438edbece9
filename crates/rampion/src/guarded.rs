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
    enter_for(|| "other calls")
}

/// The same, for a call that has its own name in a profile.
#[inline(always)]
pub fn enter_for(name: fn() -> &'static str) -> Result<Held> {
    let held = lock::hold_for(name);
    if IS_FINALIZED.load(Relaxed) { Err(too_late()) } else { Ok(held) }
}

/// The name of the method in which a closure was written, from one such as `a::B<T>::send<U>::{{closure}}`.
pub fn method_of<Closure>() -> &'static str {
    let (mut depth, mut method) = (0, "");
    for word in std::any::type_name::<Closure>().split_inclusive(['<', '>', ':']) {
        let name = word.trim_end_matches(['<', '>', ':']);
        if depth == 0 && name.starts_with(char::is_alphabetic) {
            method = name;
        }
        depth += i32::from(word.ends_with('<')) - i32::from(word.ends_with('>') && !word.ends_with("->"));
    }
    method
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

impl<T: Send> Guarded<T> {
    /// A value that any thread may have needs the lock only while it is shared.
    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.0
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

#[cfg(test)]
mod tests {
    fn name<F>(_: F) -> &'static str {
        super::method_of::<F>()
    }

    impl<T> super::Guarded<T> {
        fn allreduce<U>(_: Option<U>) -> &'static str {
            name(|| ())
        }
    }

    #[test]
    fn a_closure_is_named_for_its_method() {
        assert_eq!(super::Guarded::<Vec<u8>>::allreduce::<fn(u8) -> Option<u8>>(None), "allreduce");
    }
}
