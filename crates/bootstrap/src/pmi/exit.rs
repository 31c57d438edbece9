//! Runs code when the process exits, after the program's own exit handlers and destructors, which may call MPI.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

static HOOKS: Mutex<Vec<Box<dyn FnOnce() + Send>>> = Mutex::new(Vec::new());
/// A forked child's exit is not the rank's.
static RANK_PID: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = run_hooks;

extern "C" fn run_hooks() {
    if RANK_PID.load(Relaxed) == std::process::id() {
        HOOKS.lock().unwrap_or_else(PoisonError::into_inner).drain(..).for_each(|hook| hook());
    }
}

pub fn at_exit(hook: impl FnOnce() + Send + 'static) {
    RANK_PID.store(std::process::id(), Relaxed);
    HOOKS.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(hook));
}
