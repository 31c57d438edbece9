//! Copies between this process's memory and another's, by the kernel.

use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// Copies `len` bytes between `local` and the address `remote` in process `pid`.
///
/// # Safety
/// `local` must be valid for that, and for a write the other process must have lent the range.
pub unsafe fn copy(direction: Direction, pid: u32, local: *mut u8, remote: u64, len: usize) -> io::Result<()> {
    let call = match direction {
        Direction::Read => libc::process_vm_readv,
        Direction::Write => libc::process_vm_writev,
    };
    // One call moves 2 GiB at most.
    let mut done = 0;
    while done < len {
        let here = libc::iovec { iov_base: local.wrapping_add(done).cast(), iov_len: len - done };
        let there = libc::iovec { iov_base: (remote as usize + done) as *mut _, iov_len: len - done };
        // SAFETY: the caller vouches for both ranges.
        match unsafe { call(pid as libc::pid_t, &here, 1, &there, 1, 0) } {
            ..=0 => return Err(io::Error::last_os_error()),
            moved => done += moved as usize,
        }
    }
    Ok(())
}

/// Lets the descendants of `ancestor` copy to and from this process where Yama would forbid it.
pub fn admit_descendants_of(ancestor: u32) {
    use rustix::process::{PTracer, Pid, set_ptracer};
    if let Some(pid) = Pid::from_raw(ancestor as i32) {
        // Without Yama the call fails, and is not needed.
        let _ = set_ptracer(PTracer::ProcessID(pid));
    }
}
