//! The tool interface, `MPI_T`. It starts, ends and answers look-ups, but has no variables, events or categories yet.

use crate::prelude::*;
use crate::with_code;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Starts that have not been ended.
static STARTS: AtomicUsize = AtomicUsize::new(0);

fn refuse<T>(abi: &Abi, held: &Held, code: Constant) -> Result<T> {
    Err(with_code(held, error!(Other, "{}", code.name()), abi.value(code) as i32))
}

fn started(abi: &Abi, held: &Held) -> Result {
    if STARTS.load(Relaxed) > 0 { Ok(()) } else { refuse(abi, held, Constant::T_ERR_NOT_INITIALIZED) }
}

pub fn t_init_thread(required: i32) -> i32 {
    STARTS.fetch_add(1, Relaxed);
    required
}

pub fn t_finalize(abi: &Abi, held: &Held) -> Result {
    started(abi, held)?;
    STARTS.fetch_sub(1, Relaxed);
    Ok(())
}

fn count(abi: &Abi, held: &Held) -> Result<usize> {
    started(abi, held).map(|()| 0)
}

fn look_up(abi: &Abi, held: &Held) -> Result<usize> {
    started(abi, held)?;
    refuse(abi, held, Constant::T_ERR_INVALID_NAME)
}

pub fn t_cvar_get_num(abi: &Abi, held: &Held) -> Result<usize> {
    count(abi, held)
}

pub fn t_cvar_get_index(abi: &Abi, held: &Held) -> Result<usize> {
    look_up(abi, held)
}

pub fn t_pvar_get_num(abi: &Abi, held: &Held) -> Result<usize> {
    count(abi, held)
}

pub fn t_pvar_get_index(abi: &Abi, held: &Held) -> Result<usize> {
    look_up(abi, held)
}

pub fn t_category_get_num(abi: &Abi, held: &Held) -> Result<usize> {
    count(abi, held)
}

pub fn t_category_get_index(abi: &Abi, held: &Held) -> Result<usize> {
    look_up(abi, held)
}

pub fn t_event_get_num(abi: &Abi, held: &Held) -> Result<usize> {
    count(abi, held)
}

pub fn t_event_get_index(abi: &Abi, held: &Held) -> Result<usize> {
    look_up(abi, held)
}

pub fn t_source_get_num(abi: &Abi, held: &Held) -> Result<usize> {
    count(abi, held)
}
