//! Starting, signalling and ending processes. All of the launcher's `unsafe` is here.

mod signals;
mod spawn;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rampion_base::{ErrorClass, OrFail, Result};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
pub use signals::{Signals, die_of, signal_name};
pub use spawn::Spawn;

/// Forks, and returns the child's id to the parent. The process must have one thread.
///
/// The child gets a process group of its own, out of reach of the terminal and of whoever kills the parent's group.
/// The parent inherits what the child leaves behind.
pub fn fork_agent() -> Result<Option<Pid>> {
    adopt_orphans();
    // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
    match unsafe { libc::fork() } {
        -1 => Err(std::io::Error::last_os_error()).or_fail(ErrorClass::Spawn, "cannot start an agent"),
        0 => {
            process::setpgid(None, None).or_fail(ErrorClass::Spawn, "cannot make a process group")?;
            adopt_orphans();
            Ok(None)
        }
        child => Ok(Pid::from_raw(child)),
    }
}

fn adopt_orphans() {
    // Emulators lack this, and then only a rank's process group is ended with it.
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// This process's group, or 0 if its leader is outside the PID namespace.
pub fn own_group() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::getpgrp() }
}

pub fn end_with_parent(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// Sends a signal to a process, or with a negative id to a group. One that has gone needs none.
pub fn kill(id: i32, signal: i32) {
    // SAFETY: it has no preconditions.
    unsafe { libc::kill(id, signal) };
}

/// The next child that has ended.
pub fn reap() -> Option<(Pid, WaitStatus)> {
    process::wait(WaitOptions::NOHANG).ok().flatten()
}

/// Kills every descendant outside this process's group, which may hold a `tee` that the user's shell started.
pub fn kill_descendants() {
    // A process stuck in the kernel must not hold up the end.
    let deadline = Instant::now() + Duration::from_secs(10);
    while Instant::now() < deadline {
        match process::wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return,
            Ok(Some(_)) => continue,
            _ => {}
        }
        // The children of those killed here become this process's own, for the next turn.
        let children = children_in_other_groups();
        if children.is_empty() {
            return;
        }
        children.into_iter().for_each(|child| kill(child, libc::SIGKILL));
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn children_in_other_groups() -> Vec<i32> {
    let (me, group) = (std::process::id().to_string(), own_group().to_string());
    let child = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // After the name, which may hold anything, come the state, the parent and the group.
        let mut fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().skip(1);
        (fields.next()? == me && fields.next()? != group).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

/// Says how a process ended, to follow its name.
pub fn describe(status: WaitStatus) -> String {
    match status.terminating_signal() {
        Some(signal) => format!("was killed by {}", signal_name(signal)),
        None => format!("exited with status {}", shell_status(status)),
    }
}

pub fn shell_status(status: WaitStatus) -> u8 {
    status.terminating_signal().map(|signal| 128 + signal).or(status.exit_status()).unwrap_or(1) as u8
}
