//! Numbered marks on a shared file, which last as long as the process that set them.
//!
//! They are POSIX read locks on single bytes. So they leave the contents alone, mean the same in every process
//! namespace, and are not inherited. Closing any descriptor of the file takes all of the process's marks off it.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

pub fn set(file: impl AsFd, mark: u32) -> io::Result<()> {
    control(file, libc::F_SETLK, libc::F_RDLCK, mark).map(drop)
}

pub fn is_set_by_another(file: impl AsFd, mark: u32) -> io::Result<bool> {
    control(file, libc::F_GETLK, libc::F_WRLCK, mark).map(|found| found != libc::F_UNLCK)
}

fn control(file: impl AsFd, command: i32, kind: i32, byte: u32) -> io::Result<i32> {
    let mut lock =
        libc::flock { l_type: kind as i16, l_whence: libc::SEEK_SET as i16, l_start: byte.into(), l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and both commands take a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_fd().as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock.l_type.into()),
        _ => Err(io::Error::last_os_error()),
    }
}
