//! Signals, taken as events from a descriptor.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};
use rampion_base::{ErrorClass, OrFail, Result};

pub struct Signals(OwnedFd);

pub(super) fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: the set is a live local, and zeroes are a valid value of it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, the call only writes the old one into a live local.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

impl Signals {
    /// Blocks the signals that concern a job. After a fork, each process reads its own from the descriptor.
    pub fn take_over() -> Result<Self> {
        // What `nohup` or a shell's `&` has turned off stays off.
        let optional = [SIGHUP, SIGINT, SIGQUIT].into_iter().filter(|signal| !is_ignored(*signal));
        let set = set_of(optional.chain([SIGCHLD, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGTTIN]));
        // SAFETY: the set outlives the calls, and a descriptor from `signalfd` has no other owner.
        unsafe {
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()).or_fail(ErrorClass::Other, "cannot watch for signals"),
                descriptor => Ok(Self(OwnedFd::from_raw_fd(descriptor))),
            }
        }
    }

    pub fn next(&self) -> Option<i32> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut record).ok()?;
        record.first_chunk().map(|number| i32::from_ne_bytes(*number))
    }

    pub fn asks_to_end(signal: i32) -> bool {
        matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Lets a blocked signal take its course, so that a shell's loop stops as it does for any other command.
pub fn die_of(signal: i32) {
    // SAFETY: the set outlives the call.
    unsafe {
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([signal]), ptr::null_mut());
    }
}

/// Such as `SIGSEGV (Segmentation fault)`.
pub fn signal_name(signal: i32) -> String {
    macro_rules! name_among {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name),)*
                _ => return format!("signal {signal}"),
            }
        };
    }
    let name = name_among!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
        SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGSYS);
    // SAFETY: for a known signal, `strsignal` returns a constant string.
    format!("{name} ({})", unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy())
}
