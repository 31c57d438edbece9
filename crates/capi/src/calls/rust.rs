//! What the `rampion` crate needs of a shared library and MPI lacks. None of it is in `mpi.h`.
//!
//! The crate passes its functions as addresses, with the types that are written here.

use crate::prelude::*;
use rampion_mpi::file::File;
use rampion_mpi::request::State;
use rampion_mpi::{HasAttributes, Process};
use rampion_os::lock::unlocked;
use std::mem::transmute;
use std::sync::OnceLock;

/// Takes an error's place in `ErrorClass::ALL` and its text, and says whether the call was the crate's.
type Catcher = unsafe extern "C" fn(usize, *const u8, usize) -> bool;
type Condition = unsafe extern "C" fn(usize) -> bool;
type Combine = unsafe extern "C" fn(usize, *const u8, *mut u8, usize);

static CATCHER: OnceLock<Catcher> = OnceLock::new();

/// The crate's errors are `Result`s, while those of C code on the same communicator still go to its handler.
pub fn rust_catch_errors(_held: &Held, catcher: usize) -> Result {
    // SAFETY: the crate passes a function of this type.
    let catcher = unsafe { transmute::<usize, Catcher>(catcher) };
    let is_first = CATCHER.set(catcher).is_ok();
    ensure!(is_first, Other, "this process has two copies of the rampion crate: link its Rust code as one library");
    Ok(())
}

pub(crate) fn is_caught(error: &Error) -> bool {
    CATCHER.get().is_some_and(|catcher| {
        let text = error.to_string();
        // SAFETY: the text is UTF-8, and outlives the call.
        unsafe { catcher(error.class() as usize, text.as_ptr(), text.len()) }
    })
}

pub fn rust_waive_audit(held: &Held) -> Result {
    Process::get(held).map(Process::waive_audit)
}

pub fn rust_abort(held: &Held, status: i32, message: &str) -> Result {
    rampion_mpi::abort(held, status, message)
}

pub fn rust_progress(held: &Held) -> Result {
    let engine = Process::get(held)?.engine();
    engine.flush();
    engine.test_for(|| None::<()>);
    Ok(())
}

pub fn rust_stir(held: &Held) -> Result {
    Process::get(held).map(|process| process.engine().stir())
}

/// Waits as any blocking call does. The condition may call MPI.
pub fn rust_wait_until(held: &Held, condition: usize, extra_state: usize) -> Result {
    // SAFETY: the crate passes a function of this type.
    let condition = unsafe { transmute::<usize, Condition>(condition) };
    let engine = Process::get(held)?.engine();
    engine.flush();
    // SAFETY: the state is the one that came with the function.
    engine.wait_until(|| unlocked(|| unsafe { condition(extra_state) }));
    Ok(())
}

/// Unlike `MPI_Request_get_status`, it makes no progress.
pub fn rust_request_is_done(request: Handle<Request>) -> Result<bool> {
    request.with(|request| request.state() != State::Pending)
}

pub fn rust_probe_later(source: Rank, tag: Tag, comm: &Comm) -> Result<Request> {
    comm.probe_later(source, tag)
}

/// The colour has 64 bits.
pub fn rust_comm_split(comm: &Rc<Comm>, color: i64, key: i32) -> Result<Option<Rc<Comm>>> {
    comm.split(Some(color as u64), key)
}

/// The function gets a state, as a closure must.
pub fn rust_op_create(function: usize, extra_state: usize, commute: bool) -> Result<Rc<Op>> {
    // SAFETY: the crate passes a function of this type.
    let function = unsafe { transmute::<usize, Combine>(function) };
    Ok(Rc::new(Op::user(commute, move |input, inout, count, _| {
        // SAFETY: the crate keeps the state alive, and uses the operation only with the type that it is for.
        unlocked(|| unsafe { function(extra_state, input, inout, count) });
    })))
}

pub fn rust_win_release_buffers(rank: Rank, win: &Win) -> Result {
    win.release_buffers(rank)
}

pub fn rust_win_abandon(win: Handle<Rc<Win>>, farewell: &Comm) -> Result {
    let deleted = win.get()?.delete_attributes();
    win.take()?.abandon(farewell);
    deleted
}

/// Closes the file on this rank alone.
pub fn rust_file_abandon(fh: Handle<Rc<File>>) -> Result {
    fh.take().map(drop)
}
