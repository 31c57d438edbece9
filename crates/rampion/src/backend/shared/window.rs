//! Windows.

use super::ffi::*;
use super::{Buffer, Comm, Datatype, op_of, rank_of};
use crate::Result;
use crate::address::narrow;
use rampion_datatype::Operator;
use rampion_mpi::Rank;
use rampion_mpi::window::LockKind;
use std::ptr::null_mut;
use std::rc::Rc;

/// Only `abandon` frees the handle.
pub struct Win {
    pub handle: MPI_Win,
    base: *mut u8,
}

/// The target's side of an operation. The origin has as many of the same type.
pub struct Site<'a> {
    pub rank: i32,
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

impl Site<'_> {
    fn arguments(&self) -> (i32, i64, i64, MPI_Datatype) {
        // As in a `Buffer`, a type of no bytes has no address, and so no elements.
        let count = if self.datatype.size == 0 { 0 } else { wide(self.count) };
        (self.rank, self.displacement as i64, count, self.datatype.handle)
    }
}

pub fn window(comm: &Comm, bytes: usize, unit: usize) -> Result<Rc<Win>> {
    let mut base = null_mut::<u8>();
    let (bytes, unit, place) = (wide(bytes), wide(unit), (&raw mut base).cast());
    let handle = fetch!(MPI_WIN_NULL, MPI_Win_allocate_c(bytes, unit, MPI_INFO_NULL, comm.handle, place))?;
    Ok(Rc::new(Win { handle, base }))
}

pub fn base_of(win: &Win) -> *mut u8 {
    win.base
}

/// A rank in the form that the window's calls take. The library checks it.
pub fn target(_: &Win, rank: usize) -> Result<i32> {
    Ok(narrow(rank))
}

fn unless(is_so: bool, assertion: i32) -> i32 {
    if is_so { 0 } else { assertion }
}

impl Win {
    pub fn abandon(&self, farewell: &Comm) {
        let _ = call!(MPIX_Rust_win_abandon(&mut { self.handle }, farewell.handle));
    }

    pub fn fence(&self, closes: bool, opens: bool) -> Result {
        call!(MPI_Win_fence(unless(closes, MPI_MODE_NOPRECEDE) | unless(opens, MPI_MODE_NOSUCCEED), self.handle))
    }

    pub fn lock(&self, rank: i32, kind: LockKind, checks: bool) -> Result {
        let kind = if matches!(kind, LockKind::Shared) { MPI_LOCK_SHARED } else { MPI_LOCK_EXCLUSIVE };
        call!(MPI_Win_lock(kind, rank, unless(checks, MPI_MODE_NOCHECK), self.handle))
    }

    pub fn unlock(&self, rank: usize) -> Result {
        call!(MPI_Win_unlock(narrow(rank), self.handle))
    }

    pub fn lock_all(&self, checks: bool) -> Result {
        call!(MPI_Win_lock_all(unless(checks, MPI_MODE_NOCHECK), self.handle))
    }

    pub fn unlock_all(&self) -> Result {
        call!(MPI_Win_unlock_all(self.handle))
    }

    pub fn flush(&self, rank: i32) -> Result {
        call!(MPI_Win_flush(rank, self.handle))
    }

    pub fn release_buffers(&self, rank: Rank) -> Result {
        call!(MPIX_Rust_win_release_buffers(rank_of(rank), self.handle))
    }

    pub fn put(&self, data: &Buffer, site: Site) -> Result {
        let (rank, at, count, datatype) = site.arguments();
        call!(MPI_Put_c(data.start, count, datatype, rank, at, count, datatype, self.handle))
    }

    pub fn get(&self, room: &Buffer, site: Site) -> Result {
        let (rank, at, count, datatype) = site.arguments();
        call!(MPI_Get_c(room.start, count, datatype, rank, at, count, datatype, self.handle))
    }

    pub fn accumulate(&self, data: &Buffer, old: Option<&Buffer>, site: Site, operator: Operator) -> Result {
        let ((rank, at, count, of), op, win) = (site.arguments(), op_of(operator), self.handle);
        match old {
            None => call!(MPI_Accumulate_c(data.start, count, of, rank, at, count, of, op, win)),
            Some(old) => {
                call!(MPI_Get_accumulate_c(data.start, count, of, old.start, count, of, rank, at, count, of, op, win))
            }
        }
    }

    pub fn compare_and_swap(&self, new: &Buffer, expected: &Buffer, old: &Buffer, site: Site) -> Result {
        let (rank, at, _, datatype) = site.arguments();
        call!(MPI_Compare_and_swap(new.start, expected.start, old.start, datatype, rank, at, self.handle))
    }
}
