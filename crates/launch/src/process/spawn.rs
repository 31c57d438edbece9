//! Starts a rank without copying the agent's memory, as `posix_spawn` would if it could also bind.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::fd::BorrowedFd;
use std::{io, ptr};

use rampion_os::affinity::Cpus;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::signals::set_of;

pub struct Spawn<'a> {
    pub program: &'a CStr,
    pub arguments: &'a [CString],
    pub environment: [&'a [CString]; 2],
    pub directory: Option<&'a CStr>,
    /// `None` leaves the agent's own.
    pub input: Option<BorrowedFd<'a>>,
    pub output: BorrowedFd<'a>,
    pub errors: BorrowedFd<'a>,
    pub cpus: Option<&'a Cpus>,
    pub file_limit: Rlimit,
}

struct Shared<'a> {
    spawn: &'a Spawn<'a>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    failure: Option<io::Error>,
}

fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.into_iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

impl Spawn<'_> {
    /// Returns once the program has replaced the child, which leads a new process group and dies with this process.
    pub fn start(&self) -> io::Result<Pid> {
        let environment = pointers(self.environment.into_iter().flatten());
        let mut shared = Shared { spawn: self, arguments: pointers(self.arguments), environment, failure: None };
        // To run a script that has no `#!`, `execvpe` copies the arguments' pointers to the stack.
        let mut stack = Vec::<u128>::with_capacity(4096 + self.arguments.len());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this process sleeps until the child execs or exits, so the child has `shared` and the aligned stack
        // to itself. It allocates nothing, and the agent has no signal handler that could run in it.
        let pid = unsafe { libc::clone(child, top.cast(), flags, (&raw mut shared).cast()) };
        match shared.failure {
            Some(failure) => Err(failure),
            None => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
        }
    }

    fn prepare(&self) -> io::Result<()> {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        process::setpgid(None, None)?;
        self.input.map(dup2_stdin).transpose()?;
        dup2_stdout(self.output)?;
        dup2_stderr(self.errors)?;
        self.directory.map(process::chdir).transpose()?;
        process::setrlimit(Resource::Nofile, self.file_limit)?;
        self.cpus.map_or(Ok(()), Cpus::bind)
    }
}

extern "C" fn child(shared: *mut c_void) -> c_int {
    // SAFETY: `start` passed its `Shared`, and does not run until this process is done with it.
    let shared = unsafe { &mut *shared.cast::<Shared<'_>>() };
    shared.failure = Some(shared.spawn.prepare().err().unwrap_or_else(|| {
        // SAFETY: both lists end in null, and point to strings that the sleeping parent keeps alive.
        unsafe {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, &set_of([]), ptr::null_mut());
            libc::execvpe(shared.spawn.program.as_ptr(), shared.arguments.as_ptr(), shared.environment.as_ptr());
        }
        io::Error::last_os_error()
    }));
    127
}
