//! The library's declarations, and how a call to it becomes a `Result`.

use crate::{Error, ErrorClass, Result};
use rampion_base::error;
use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

pub use generated::*;

#[allow(dead_code, non_camel_case_types, clippy::all)]
mod generated {
    use std::ffi::{c_char, c_void};

    /// As large as any ABI's.
    #[derive(Default)]
    #[repr(C, align(8))]
    pub struct MPI_Status(pub [i32; 8]);

    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

/// Calls a function that neither waits, makes progress nor calls the program, and keeps our lock meanwhile.
macro_rules! brief_call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: by the invariants of `backend::shared`, handles are live and buffers are vouched for. Other pointers
        // are to the caller's own variables.
        $crate::backend::ffi::catching(|| unsafe { $function($($argument),*) })
    };
}

/// Calls any function. Other threads may use the crate meanwhile.
macro_rules! call {
    ($($call:tt)*) => { rampion_os::lock::unlocked(|| brief_call!($($call)*)) };
}

/// Gives what a call writes to its last parameter, which is left out and starts as `$blank`.
macro_rules! fetch {
    ($blank:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let mut value = $blank;
        call!($function($($argument,)* &mut value)).map(|()| value)
    }};
}

thread_local! {
    /// Where the error of this thread's call goes. It is null unless the call is ours.
    static NET: Cell<*mut Option<Error>> = const { Cell::new(null_mut()) };
}

unsafe extern "C" fn catch(class: usize, text: *const u8, len: usize) -> bool {
    // SAFETY: the net is on this thread's stack while it is set.
    let Some(caught) = (unsafe { NET.get().as_mut() }) else { return false };
    // SAFETY: the library passes so many bytes.
    let text = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text, len) });
    *caught = Some(Error::new(ErrorClass::ALL.get(class).copied().unwrap_or(ErrorClass::Unknown), text));
    true
}

/// The error bypasses MPI's error handlers, so those stay as C code expects them.
#[inline]
pub fn catching(call: impl FnOnce() -> i32) -> Result {
    // SAFETY: `catch` has the type that the library expects.
    static REGISTERED: LazyLock<i32> = LazyLock::new(|| unsafe { MPIX_Rust_catch_errors(catch as *mut c_void) });
    LazyLock::force(&REGISTERED);
    let mut caught = None;
    let outer = NET.replace(&raw mut caught);
    let code = call();
    NET.set(outer);
    if code == MPI_SUCCESS { Ok(()) } else { Err(caught.unwrap_or_else(|| error!(Unknown, "MPI gave error {code}"))) }
}

/// Whether dropping an object frees its handle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Owned,
    Borrowed,
}

/// A number that is too large stays so, and the library refuses it.
pub fn wide(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Text that is only shown.
pub fn printable(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no NUL is left")
}
