//! Copies between this process's memory and another's, by the kernel.

use libc::{c_ulong, iovec};
use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

type Call = unsafe extern "C" fn(libc::pid_t, *const iovec, c_ulong, *const iovec, c_ulong, c_ulong) -> isize;

impl Direction {
    fn call(self) -> Call {
        match self {
            Self::Read => libc::process_vm_readv,
            Self::Write => libc::process_vm_writev,
        }
    }
}

/// Copies `len` bytes between `local` and the address `remote` in process `pid`.
///
/// # Safety
/// `local` must be valid for that, and for a write the other process must have lent the range.
pub unsafe fn copy(direction: Direction, pid: u32, local: *mut u8, remote: u64, len: usize) -> io::Result<()> {
    let call = direction.call();
    // One call moves 2 GiB at most.
    let mut done = 0;
    while done < len {
        let here = iovec { iov_base: local.wrapping_add(done).cast(), iov_len: len - done };
        let there = iovec { iov_base: (remote as usize + done) as *mut _, iov_len: len - done };
        // SAFETY: the caller vouches for both ranges.
        match unsafe { call(pid as libc::pid_t, &here, 1, &there, 1, 0) } {
            ..=0 => return Err(io::Error::last_os_error()),
            moved => done += moved as usize,
        }
    }
    Ok(())
}

/// As [`copy`], where the other process's side is `runs` of addresses and lengths.
///
/// # Safety
/// As for [`copy`].
pub unsafe fn copy_runs(
    direction: Direction,
    pid: u32,
    mut local: *mut u8,
    runs: impl Iterator<Item = (*mut u8, usize)>,
) -> io::Result<()> {
    let (mut runs, mut batch) = (runs.map(|(start, len)| iovec { iov_base: start.cast(), iov_len: len }), Vec::new());
    loop {
        batch.clear();
        batch.extend(runs.by_ref().take(libc::UIO_MAXIOV as usize));
        if batch.is_empty() {
            return Ok(());
        }
        let here = iovec { iov_base: local.cast(), iov_len: batch.iter().map(|run| run.iov_len).sum() };
        // SAFETY: the caller vouches for both sides.
        let moved =
            unsafe { direction.call()(pid as libc::pid_t, &here, 1, batch.as_ptr(), batch.len() as c_ulong, 0) };
        let mut moved = usize::try_from(moved).map_err(|_| io::Error::last_os_error())?;
        for run in &batch {
            let done = moved.min(run.iov_len);
            // SAFETY: this is what the call left of one run, which is usually nothing.
            unsafe { copy(direction, pid, local.add(done), (run.iov_base.addr() + done) as u64, run.iov_len - done) }?;
            (local, moved) = (local.wrapping_add(run.iov_len), moved - done);
        }
    }
}

/// Lets the descendants of `ancestor` copy to and from this process where Yama would forbid it.
pub fn admit_descendants_of(ancestor: u32) {
    use rustix::process::{PTracer, Pid, set_ptracer};
    if let Some(pid) = Pid::from_raw(ancestor as i32) {
        // Without Yama the call fails, and is not needed.
        let _ = set_ptracer(PTracer::ProcessID(pid));
    }
}
