//! The calls that led to here.

/// An address inside each call on this thread's stack, from the innermost.
pub fn callers() -> Vec<u64> {
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: it writes at most as many pointers as it is told there is room for.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as libc::c_int) };
    frames.iter().take(count as usize).map(|returns_to| (returns_to.addr() as u64).saturating_sub(1)).collect()
}
