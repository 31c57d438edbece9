//! Sending memory on a socket without copying it: the kernel is given the pages themselves, by way of a pipe.

use rustix::io::Result;
use rustix::pipe::{IoSliceRaw, PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice, vmsplice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

/// Small enough that a host's ranks stay within what Linux lets one user's pipes hold.
const PIPE_BYTES: usize = 256 << 10;

pub struct Splicer {
    reader: OwnedFd,
    writer: OwnedFd,
    held: usize,
}

impl Splicer {
    pub fn new() -> Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        fcntl_setpipe_size(&writer, PIPE_BYTES)?;
        Ok(Self { reader, writer, held: 0 })
    }

    /// Takes hold of the start of `bytes`, unless it still holds some. The peer gets what they are when it reads them.
    pub fn load(&mut self, bytes: &[u8]) -> Result<()> {
        if self.held == 0 {
            // SAFETY: the descriptor is a pipe's writing end, so the kernel only reads the bytes.
            self.held = unsafe { vmsplice(&self.writer, &[IoSliceRaw::from_slice(bytes)], SpliceFlags::NONBLOCK) }?;
        }
        Ok(())
    }

    /// Sends some of what it holds, and returns how much.
    pub fn send(&mut self, socket: impl AsFd) -> Result<usize> {
        let sent = without_sigpipe(|| splice(&self.reader, None, socket, None, self.held, SpliceFlags::NONBLOCK))?;
        self.held -= sent;
        Ok(sent)
    }

    pub fn is_empty(&self) -> bool {
        self.held == 0
    }
}

/// `splice` has no flag that says not to raise it.
fn without_sigpipe<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let (mut pipe, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is initialised by a call before the ones that read it.
    unsafe {
        libc::sigemptyset(pipe.as_mut_ptr());
        libc::sigaddset(pipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, pipe.as_ptr(), before.as_mut_ptr());
        let result = call();
        // A call that has sent a part succeeds, and may have raised it all the same.
        if libc::sigismember(before.as_ptr(), libc::SIGPIPE) == 0 {
            libc::sigtimedwait(pipe.as_ptr(), std::ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        }
        result
    }
}
