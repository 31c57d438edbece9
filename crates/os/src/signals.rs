//! Keeps the program's signal handlers from libraries that install their own as they load.

use std::ptr::{null, null_mut};

/// The handlers as they were. Dropping it puts back any that has changed.
pub struct Handlers(Vec<(libc::c_int, libc::sigaction)>);

fn action(signal: libc::c_int) -> Option<libc::sigaction> {
    // SAFETY: zeroes are a valid action, and the call only writes to it.
    unsafe {
        let mut action = std::mem::zeroed();
        (libc::sigaction(signal, null(), &mut action) == 0).then_some(action)
    }
}

impl Handlers {
    pub fn save() -> Self {
        Self((1..=libc::SIGRTMAX()).filter_map(|signal| Some((signal, action(signal)?))).collect())
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        for (signal, saved) in &self.0 {
            if action(*signal).is_some_and(|now| now.sa_sigaction != saved.sa_sigaction) {
                // SAFETY: the action is one that the program had.
                unsafe { libc::sigaction(*signal, saved, null_mut()) };
            }
        }
    }
}
