//! The installed library, through its C interface.
//!
//! Invariants:
//! - The library has a lock of its own. A thread may take it while holding ours, and never the other way round: the
//!   library lets go of it before it calls us.
//! - A handle is live until its owner here is dropped. A `Buffer`'s maker vouches for its memory, as in the core.
//! - Where C has one count for two buffers, their lengths are compared here.
//! - The library is Rampion, so freeing a communicator waits for nobody, arrays of counts are copied before a call
//!   returns, and any thread may call whatever the thread level.

#[macro_use]
pub mod ffi;

mod collective;
mod comm;
mod data;
mod file;
mod message;
mod window;

pub use collective::*;
pub use comm::*;
pub use data::*;
pub use file::*;
pub use message::*;
pub use window::*;

use crate::Result;
use ffi::*;
use rampion_os::lock::{self, Held};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

pub fn init(_: &Held) -> Result<Rc<Comm>> {
    call!(MPI_Init_thread(null_mut(), null_mut(), MPI_THREAD_MULTIPLE, &mut 0))?;
    Comm::new(MPI_COMM_WORLD, Ownership::Borrowed)
}

pub fn finalize(_: &Held) -> Result {
    call!(MPI_Finalize())
}

pub fn abort(_: &Held, status: i32, message: &str) -> ! {
    let failure = call!(MPIX_Rust_abort(status, printable(message).as_ptr()));
    eprintln!("rampion: {message} (and the job could not be ended: {failure:?})");
    std::process::exit(status)
}

pub fn processor_name(_: &Held) -> String {
    let (mut name, mut len) = ([0u8; MPI_MAX_PROCESSOR_NAME as usize], 0);
    call!(MPI_Get_processor_name(name.as_mut_ptr().cast(), &mut len)).expect("a host has a name");
    String::from_utf8_lossy(&name[..len as usize]).into_owned()
}

pub fn waive_audit(_: &Comm) {
    call!(MPIX_Rust_waive_audit()).expect("MPI has been started");
}

pub fn allocate(_: &Held, bytes: usize) -> Result<*mut u8> {
    let mut start = null_mut::<u8>();
    call!(MPI_Alloc_mem(wide(bytes), MPI_INFO_NULL, (&raw mut start).cast())).map(|()| start)
}

/// # Safety
/// Nothing uses the memory any more.
pub unsafe fn free(_: &Held, start: *mut u8) -> Result {
    call!(MPI_Free_mem(start.cast()))
}

/// The library's engine.
pub struct Engine;

pub fn engine(_: &Held) -> &'static Engine {
    &Engine
}

impl Engine {
    /// The library does it whenever it is asked to wait or to make progress.
    pub fn flush(&self) {}

    pub fn progress(&self) {
        call!(MPIX_Rust_progress()).expect("MPI has been started");
    }

    pub fn stir(&self) {
        brief_call!(MPIX_Rust_stir()).expect("MPI has been started");
    }

    pub fn test_for<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        ready().or_else(|| {
            self.progress();
            ready()
        })
    }

    pub fn wait_for<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        let mut value = None;
        self.wait_until(|| {
            value = ready();
            value.is_some()
        });
        value.expect("the wait is over")
    }

    pub fn wait_until<F: FnMut() -> bool>(&self, mut holds: F) {
        unsafe extern "C" fn ask<F: FnMut() -> bool>(holds: *mut c_void) -> bool {
            let _held = lock::hold();
            // SAFETY: the library passes back the closure below, on this thread and before the wait returns.
            unsafe { (*holds.cast::<F>())() }
        }
        call!(MPIX_Rust_wait_until(ask::<F> as *mut c_void, (&raw mut holds).cast())).expect("MPI has been started");
    }
}
